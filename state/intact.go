package state

import "bytes"

// Intact reports whether the store still holds the seal that the space was opened
// with. It is for a reader that runs beside the space's writer: if so, and the table
// has had no commit since, the cursors made so far saw no unfinished change.
func (sp *Space) Intact() (bool, error) {
	seal, _, err := sp.store.Get(TableKey(sp.table, areaSeal, nil))
	return bytes.Equal(seal, sp.seal), err
}
