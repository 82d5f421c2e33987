package state

import "encoding/binary"

// Cursor reads an index forward, as it was when the cursor was made. A read
// that fails looks like the end of the index, so nothing learned from a cursor
// may be committed until Close has returned nil.
type Cursor struct {
	pages pages
	// Key and Value are the current entry's. They are valid until the next move.
	Key, Value []byte
	after      []byte // the page's entries after the current one
}

// Cursor returns a cursor before the first entry, which the caller closes.
// Make it before the Editor, or after that is closed and settled. Several may
// be in use at once.
func (x *Index) Cursor() *Cursor {
	c := &Cursor{}
	if x != nil {
		c.pages.open(x, x.written.batch)
	}
	return c
}

// Seek moves to the first entry that is not below key, and reports whether
// there is one. It never moves back.
func (c *Cursor) Seek(key []byte) bool {
	if !c.pages.covers(key) {
		c.pages.seek(key)
	}
	c.pages.skip(key)
	return c.land()
}

// Next moves on from an entry, and reports whether there is another.
func (c *Cursor) Next() bool {
	c.pages.rest = c.after
	return c.land()
}

// Count returns the current value in an index that is edited by Add.
func (c *Cursor) Count() int64 { return decodeCount(c.Value) }

// Close returns the first error that the cursor met.
func (c *Cursor) Close() error { return c.pages.close() }

func (c *Cursor) land() bool {
	for len(c.pages.rest) == 0 {
		if c.pages.onLast() {
			c.Key, c.Value, c.after = nil, nil, nil
			return false
		}
		c.pages.load(c.pages.it.Next())
	}
	c.Key, c.Value, c.after = splitEntry(c.pages.rest)
	return true
}

// A count is a uvarint, except that the usual count of one takes no bytes.
func decodeCount(value []byte) int64 {
	if len(value) == 0 {
		return 1
	}
	count, _ := binary.Uvarint(value)
	return int64(count)
}

func appendCount(value []byte, count int64) []byte {
	if count == 1 {
		return value
	}
	return binary.AppendUvarint(value, uint64(count))
}
