package changelog

import "sync"

// Gatherer joins small batches into large ones. It is safe for concurrent use.
type Gatherer struct {
	Emit Emit

	mu          sync.Mutex
	held        []*Batch
	rows, bytes int
}

// Small reports whether a batch of this size is worth joining to others.
func Small(rows, bytes int) bool { return rows < BatchRows/4 && bytes < BatchBytes/4 }

// Add passes b on, now or as part of a later batch.
func (g *Gatherer) Add(b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	if !Small(b.Len(), b.Size()) {
		return g.Emit(b)
	}
	g.mu.Lock()
	g.held, g.rows, g.bytes = append(g.held, b), g.rows+b.Len(), g.bytes+b.Size()
	full := g.rows >= BatchRows*3/4 || g.bytes >= BatchBytes*3/4
	g.mu.Unlock()
	if full {
		return g.Flush()
	}
	return nil
}

// Flush passes on what is held.
func (g *Gatherer) Flush() error {
	g.mu.Lock()
	held := g.held
	g.held, g.rows, g.bytes = nil, 0, 0
	g.mu.Unlock()
	if len(held) == 0 {
		return nil
	}
	return g.Emit(Concat(held))
}
