package operators

import (
	"bytes"
	"cmp"

	"freshet/state"
)

// merger edits an index of counts, and shows visit the keys under each edited
// prefix in order, with their counts before and after, until it returns false.
// The key is valid only during the call.
//
// Prefixes are taken in rising order, each with start, its adds, and finish.
type merger struct {
	editor *state.Editor
	old    *state.Cursor // at the first old key that has not been shown
	visit  func(key []byte, before, after int64) (more bool)

	prefix []byte
	wanted bool // visit has not had enough
	more   bool // old is under prefix
}

func newMerger(index *state.Index, visit func(key []byte, before, after int64) bool) *merger {
	return &merger{old: index.Cursor(), editor: index.Editor(), visit: visit}
}

func (m *merger) start(prefix []byte) { m.startAt(prefix, prefix) }

// startAt is start, but passes over the keys below from.
func (m *merger) startAt(prefix, from []byte) {
	m.prefix, m.wanted = prefix, true
	m.more = m.old.Seek(from) && bytes.HasPrefix(m.old.Key, prefix)
}

// add changes the count of a key under the prefix.
func (m *merger) add(key []byte, weight int64) {
	m.advance(key)
	before, after := m.editor.Add(key, weight)
	if m.wanted {
		m.wanted = m.visit(key, before, max(after, 0)) // the editor reports a count below zero
		if before > 0 {
			m.next()
		}
	}
}

// advance shows the old keys below key, and reports whether visit wants more.
func (m *merger) advance(key []byte) bool {
	for m.wanted && m.more && bytes.Compare(m.old.Key, key) < 0 {
		m.showOld()
	}
	return m.wanted
}

func (m *merger) finish() {
	for m.wanted && m.more {
		m.showOld()
	}
}

func (m *merger) showOld() {
	count := m.old.Count()
	m.wanted = m.visit(m.old.Key, count, count)
	m.next()
}

func (m *merger) next() { m.more = m.more && m.old.Next() && bytes.HasPrefix(m.old.Key, m.prefix) }

func (m *merger) close() error { return cmp.Or(m.old.Close(), m.editor.Close()) }
