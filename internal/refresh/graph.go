package refresh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"freshet/internal/table"
)

var errCycle = errors.New("its query reads the table itself, directly or through other dynamic tables")

// node is a dynamic table in the graph of who reads whom, which has no cycles.
type node struct {
	id uint64

	// Guarded by Manager.mu.
	def      *definition
	ctx      context.Context // of the jobs queued under the present plan
	cancel   context.CancelCauseFunc
	creating bool   // its first build has yet to succeed
	queue    []*job // in version order; a goroutine serves it while it is not empty
	timing
	dataTimestamp time.Time
	failure       error   // of the last job
	executing     *Record // immutable

	// Only the goroutine that serves the queue changes these. It holds
	// committing from before a commit until they describe that commit.
	committing sync.Mutex
	progress   progress
	pins       []*table.Pin // progress.Inputs at progress.Version
}

// input is a table, base or dynamic, that some dynamic table reads.
type input struct {
	table   *table.Table
	readers []*node
	unwatch func()
}

func (m *Manager) add(n *node, def *definition) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return errClosed
	}
	if m.nodes[n.id] != nil {
		return def.wrap(fmt.Errorf("id %d is in use", n.id))
	}
	if m.closesCycle(def) {
		def = def.broken(errCycle)
	}
	n.ctx, n.cancel = context.WithCancelCause(m.ctx)
	m.nodes[n.id] = n
	m.define(n, def)
	return nil
}

// halt stops a table for good: once it returns, nothing more is written for it.
func (m *Manager) halt(n *node) {
	m.mu.Lock()
	def := n.def.broken(errDropped)
	def.dropped = true
	barrier := m.interrupt(n, def)
	m.mu.Unlock()
	<-barrier.done
}

// forget removes a halted table.
func (m *Manager) forget(n *node) {
	m.mu.Lock()
	name := n.def.Name
	n.cancel(errDropped)
	if in := m.inputs[n.id]; in != nil {
		for _, reader := range slices.Clone(in.readers) {
			m.interrupt(reader, reader.def.broken(fmt.Errorf("its input %s was dropped", name)))
		}
	}
	delete(m.nodes, n.id)
	// A replacement carries on the series of the table that it replaces.
	replaced := false
	for _, other := range m.nodes {
		replaced = replaced || other.def.Name == name
	}
	if !replaced {
		m.metrics.forget(name)
	}
	m.mu.Unlock()

	n.committing.Lock()
	defer n.committing.Unlock()
	release(n.pins)
	n.pins, n.progress.Fingerprint = nil, ""
}

// The rest of this file requires m.mu.

// define gives n a definition and the edges that go with it.
func (m *Manager) define(n *node, def *definition) {
	old := n.def
	n.def = def
	for _, t := range def.Inputs {
		id := t.ID()
		if m.inputs[id] == nil {
			m.inputs[id] = &input{table: t, unwatch: t.Watch(func() { m.inbox.post(id, time.Now()) })}
		}
		if in := m.inputs[id]; !slices.Contains(in.readers, n) {
			in.readers = append(in.readers, n)
		}
	}
	if old == nil {
		return
	}
	for _, id := range old.inputIDs {
		in := m.inputs[id]
		if in == nil || slices.Contains(def.inputIDs, id) {
			continue
		}
		in.readers = slices.DeleteFunc(in.readers, func(reader *node) bool { return reader == n })
		if len(in.readers) == 0 {
			in.unwatch()
			delete(m.inputs, id)
		}
	}
}

// interrupt cancels n's jobs and gives it another plan. It returns a barrier: a
// job that ends after those.
func (m *Manager) interrupt(n *node, def *definition) *job {
	n.cancel(errInterrupted)
	n.ctx, n.cancel = context.WithCancelCause(m.ctx)
	m.define(n, def)
	now := time.Now()
	n.pending, n.retry = earliest(n.pending, now), time.Time{}
	m.walkDown(n.id, func(reader *node) { reader.pending = earliest(reader.pending, now) })
	barrier := &job{node: n, def: def, barrier: true, done: make(chan struct{})}
	m.enqueue(barrier)
	return barrier
}

func (m *Manager) closesCycle(def *definition) bool {
	found := false
	m.walkUp(def, func(t *table.Table) { found = found || t.ID() == def.Table.ID() })
	return found
}

// walkUp visits, once each, the tables that def reads, however indirectly.
func (m *Manager) walkUp(def *definition, visit func(*table.Table)) {
	seen := map[uint64]bool{}
	var walk func(*definition)
	walk = func(def *definition) {
		for _, t := range def.Inputs {
			if seen[t.ID()] {
				continue
			}
			seen[t.ID()] = true
			visit(t)
			if upstream := m.nodes[t.ID()]; upstream != nil {
				walk(upstream.def)
			}
		}
	}
	walk(def)
}

// walkDown visits, once each, the tables that read id, however indirectly.
func (m *Manager) walkDown(id uint64, visit func(*node)) {
	seen := map[*node]bool{}
	var walk func(uint64)
	walk = func(id uint64) {
		for _, reader := range m.readers(id) {
			if !seen[reader] {
				seen[reader] = true
				visit(reader)
				walk(reader.id)
			}
		}
	}
	walk(id)
}

func (m *Manager) readers(id uint64) []*node {
	if in := m.inputs[id]; in != nil {
		return in.readers
	}
	return nil
}

// changeReaders counts the consumers that must diff a table after its rebuild.
func (m *Manager) changeReaders(id uint64) int {
	count := m.sinks[id]
	for _, reader := range m.readers(id) {
		if reader.def.Mode != ModeFull {
			count++
		}
	}
	return count
}

// created returns, in id order, the tables that are neither being created nor
// being dropped.
func (m *Manager) created() []*node {
	nodes := slices.SortedFunc(maps.Values(m.nodes), func(a, b *node) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(nodes, func(n *node) bool { return n.creating || n.def.dropped })
}
