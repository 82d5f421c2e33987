package state

import (
	"bytes"
	"sort"
)

// BackCursor reads an index's keys backward from any key, as it was when the cursor
// was made. Its errors are like a Cursor's.
type BackCursor struct {
	pages pages
	// Key is the current entry's. It is valid until the next move.
	Key []byte

	keys [][]byte // of the iterator's page
	at   int
}

// BackCursor returns a cursor, which the caller closes. Make it before the Editor.
func (x *Index) BackCursor() *BackCursor {
	c := &BackCursor{}
	c.pages.open(x, nil)
	return c
}

// SeekBelow moves to the last entry that is below key, and reports whether
// there is one.
func (c *BackCursor) SeekBelow(key []byte) bool {
	if c.pages.it == nil {
		return false
	}
	if len(c.keys) == 0 || bytes.Compare(key, c.keys[0]) <= 0 || !c.pages.covers(key) {
		c.pages.seek(key)
		c.split()
	}
	c.at = sort.Search(len(c.keys), func(i int) bool { return bytes.Compare(c.keys[i], key) >= 0 })
	return c.Prev()
}

// Prev moves back from an entry, and reports whether there is another.
func (c *BackCursor) Prev() bool {
	if c.at == 0 {
		c.pages.load(c.pages.err == nil && c.pages.it.Prev())
		c.split()
		if c.at = len(c.keys); c.at == 0 {
			return false
		}
	}
	c.at--
	c.Key = c.keys[c.at]
	return true
}

// Close returns the first error that the cursor met.
func (c *BackCursor) Close() error { return c.pages.close() }

func (c *BackCursor) split() {
	c.keys = c.keys[:0]
	for rest := c.pages.rest; len(rest) > 0; {
		var key []byte
		key, _, rest = splitEntry(rest)
		c.keys = append(c.keys, key)
	}
}
