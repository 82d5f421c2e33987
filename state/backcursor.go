package state

import (
	"bytes"
	"sort"
)

// BackCursor reads an index backward from any key, as it was when the cursor
// was made. Its errors are like a Cursor's.
type BackCursor struct {
	pages pages
	// Key and Value are the current entry's. They are valid until the next move.
	Key, Value []byte

	entries []pageEntry // of the iterator's page
	at      int
}

type pageEntry struct{ key, value []byte }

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
	if len(c.entries) == 0 || bytes.Compare(key, c.entries[0].key) <= 0 || !c.pages.covers(key) {
		c.pages.seek(key)
		c.split()
	}
	c.at = sort.Search(len(c.entries), func(i int) bool { return bytes.Compare(c.entries[i].key, key) >= 0 })
	return c.Prev()
}

// Prev moves back from an entry, and reports whether there is another.
func (c *BackCursor) Prev() bool {
	if c.at == 0 {
		c.pages.load(c.pages.err == nil && c.pages.it.Prev())
		c.split()
		if c.at = len(c.entries); c.at == 0 {
			return false
		}
	}
	c.at--
	c.Key, c.Value = c.entries[c.at].key, c.entries[c.at].value
	return true
}

// Count returns the current value in an index that is edited by Add.
func (c *BackCursor) Count() int64 { return decodeCount(c.Value) }

// Close returns the first error that the cursor met.
func (c *BackCursor) Close() error { return c.pages.close() }

func (c *BackCursor) split() {
	c.entries = c.entries[:0]
	for rest := c.pages.rest; len(rest) > 0; {
		var e pageEntry
		e.key, e.value, rest = splitEntry(rest)
		c.entries = append(c.entries, e)
	}
}
