package sink

import (
	"fmt"

	"freshet/changelog"
	"freshet/internal/table"
	"freshet/internal/types"
)

// contents is a pinned version of a table. It also keeps the table stored after
// Retire, since a checkpoint that names it must be usable after a crash.
type contents struct {
	*table.Pin
	at      position
	table   *table.Table
	manager *Manager
}

// hold wraps a pin of t. It requires m.mu.
func (m *Manager) hold(t *table.Table, pin *table.Pin) *contents {
	m.holds[t.ID()]++
	return &contents{Pin: pin, at: position{t.ID(), pin.Version()}, table: t, manager: m}
}

// newest pins the published version of the table that a sink now reads.
func (m *Manager) newest(w *worker) *contents {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hold(w.current, m.Tables.Pin(w.current)[0])
}

// restore pins a position that a stored checkpoint names. If its table has been
// replaced, nobody else loads it, and it has the columns of its successor.
func (m *Manager) restore(w *worker, at position) (*contents, error) {
	t, err := m.Tables.Table(at.Table, table.Spec{Columns: w.Table.Columns()})
	if err != nil {
		return nil, fmt.Errorf("load the table that it last published: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if t != w.Table {
		m.retired[t.ID()] = true
	}
	return m.hold(t, t.Pin(at.Version)), nil
}

// release must be called once.
func (c *contents) release() {
	c.Release()
	m, id := c.manager, c.at.Table
	m.mu.Lock()
	m.holds[id]--
	unused := m.holds[id] == 0 && m.retired[id]
	if m.holds[id] == 0 {
		delete(m.holds, id)
		delete(m.retired, id)
	}
	m.mu.Unlock()
	if !unused {
		return
	}
	if err := m.Retire(c.table); err != nil {
		m.Logger.Warn("a replaced table's data stays until the next start", "error", err)
	}
}

// Retire drops a table that no sink reads any more: at once, or when the last
// sink that still has to compare it with its replacement has done so.
func (m *Manager) Retire(t *table.Table) error {
	m.mu.Lock()
	held := m.holds[t.ID()] > 0
	if held {
		m.retired[t.ID()] = true
	}
	m.mu.Unlock()
	if held {
		return nil
	}
	txn := m.State.Begin()
	m.Tables.Drop(txn, t)
	return txn.Commit()
}

// difference returns the change to some columns. A nil from is the empty table.
func difference(memory *changelog.Memory, from, to *contents, columns []int) changelog.Stream {
	switch {
	case from == nil:
		return to.Scan(columns)
	case from.table == to.table:
		return to.Changes(from.Pin, columns)
	}
	schema := make([]types.Type, len(columns))
	for i, column := range columns {
		schema[i] = to.table.Columns()[column].Type
	}
	return changelog.Cancel(memory, schema, to.Scan(columns), from.Scan(columns).Negated())
}
