package operators

import (
	"bytes"
	"cmp"

	"freshet/changelog"
	"freshet/state"
)

// leader edits an index of counts, and finds the first key under each edited
// prefix without reading the keys behind it. Dedup, MIN and MAX all ask that.
//
// Prefixes are taken in rising order, each with start, its adds, and finish.
type leader struct {
	editor *state.Editor
	old    *state.Cursor // at the first old key under prefix that has not been removed
	more   bool          // there is one
	prefix []byte
	first  []byte
	found  bool
}

func newLeader(index *state.Index) *leader {
	return &leader{old: index.Cursor(), editor: index.Editor()}
}

// applyAll adds sorted entries, whose keys are not empty, to an index of counts.
// It returns the index's first key before and after, or nil if there is none.
func applyAll(index *state.Index, sorted *changelog.Sorter) (before, after []byte, err error) {
	l := newLeader(index)
	if first, found := l.start(nil); found {
		before = bytes.Clone(first)
	}
	err = sorted.Drain(func(entries *changelog.Entries) error {
		for i, weight := range entries.Weights {
			l.add(entries.Key(i), weight)
		}
		return nil
	})
	if first, found := l.finish(); found {
		after = first
	}
	return before, after, cmp.Or(l.close(), err)
}

// start returns the first key under prefix before any edit. It is valid until
// the next call.
func (l *leader) start(prefix []byte) (first []byte, found bool) {
	l.prefix, l.found = prefix, false
	l.more = l.old.Seek(prefix) && bytes.HasPrefix(l.old.Key, prefix)
	return l.old.Key, l.more
}

// add changes the count of a key under the prefix, and returns it before and after.
func (l *leader) add(key []byte, weight int64) (before, after int64) {
	before, after = l.editor.Add(key, weight)
	switch {
	case l.found:
	case l.more && bytes.Compare(l.old.Key, key) < 0:
		l.choose(l.old.Key)
	case after > 0:
		l.choose(key)
	case before > 0:
		l.more = l.old.Next() && bytes.HasPrefix(l.old.Key, l.prefix)
	}
	return before, after
}

// finish returns the first key under the prefix after the edits. It is valid
// until the next call.
func (l *leader) finish() (first []byte, found bool) {
	if !l.found && l.more {
		l.choose(l.old.Key)
	}
	return l.first, l.found
}

func (l *leader) choose(key []byte) { l.first, l.found = append(l.first[:0], key...), true }

func (l *leader) close() error { return cmp.Or(l.old.Close(), l.editor.Close()) }
