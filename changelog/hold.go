package changelog

import "errors"

// mostHeld lets an int32 number the rows that are held.
const mostHeld = 1 << 30

// ErrNoRoom says that a stream does not fit in memory.
var ErrNoRoom = errors.New("the rows do not fit in the memory budget")

// Hold reads a whole stream into one batch, which is nil if there are no rows,
// and reserves memory to hash it until release is called.
func Hold(m *Memory, in Stream) (held *Batch, release func(), err error) {
	share := overflow{memory: m}
	var batches []*Batch
	rows := 0
	err = in(Serial(func(b *Batch) error {
		if b.Len() == 0 {
			return nil
		}
		batches, rows = append(batches, b), rows+b.Len()
		if rows > mostHeld || !share.reserve(2*b.Size()+GroupBytes*b.Len()) {
			return ErrNoRoom
		}
		return nil
	}))
	if err != nil {
		share.close()
		return nil, nil, err
	}
	if rows > 0 {
		held = Concat(batches)
	}
	return held, share.close, nil
}
