package changelog

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Batches returns a stream of the given batches, one at a time and in order.
func Batches(batches ...*Batch) Stream {
	return func(emit Emit) error {
		for _, b := range batches {
			if err := emit(b); err != nil {
				return err
			}
		}
		return nil
	}
}

// Collect runs a stream and returns all its batches.
func Collect(s Stream) ([]*Batch, error) {
	var batches []*Batch
	err := s(Serial(func(b *Batch) error {
		batches = append(batches, b)
		return nil
	}))
	return batches, err
}

// Serial returns an Emit that makes one call to emit at a time.
func Serial(emit Emit) Emit {
	var mu sync.Mutex
	return func(b *Batch) error {
		mu.Lock()
		defer mu.Unlock()
		return emit(b)
	}
}

// Chain returns the batches of each stream in turn.
func Chain(streams ...Stream) Stream {
	return func(emit Emit) error {
		for _, s := range streams {
			if err := s(emit); err != nil {
				return err
			}
		}
		return nil
	}
}

// Negated returns the stream that undoes s.
func (s Stream) Negated() Stream {
	return func(emit Emit) error {
		return s(func(b *Batch) error { return emit(b.Negate()) })
	}
}

// Until returns a stream that fails at the first batch after ctx ends.
func (s Stream) Until(ctx context.Context) Stream {
	return func(emit Emit) error {
		return s(func(b *Batch) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return emit(b)
		})
	}
}

// Parallel calls work for 0 to n-1 on every core, until a call fails.
func Parallel(n int, work func(i int) error) error {
	if n == 1 {
		return work(0)
	}
	var group errgroup.Group
	var next atomic.Int64
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := Contain(func() error { return work(i) }); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Workers runs tasks on every core while their producer goes on.
type Workers struct {
	group  errgroup.Group
	failed atomic.Bool
}

// NewWorkers returns an idle pool, on which the caller must Wait.
func NewWorkers() *Workers {
	w := &Workers{}
	w.group.SetLimit(runtime.GOMAXPROCS(0))
	return w
}

// Go starts a task once a core is free. After a task has failed, it returns
// that error instead. Only one goroutine may call it.
func (w *Workers) Go(task func() error) error {
	if w.failed.Load() {
		return w.group.Wait()
	}
	w.group.Go(func() error {
		err := Contain(task)
		if err != nil {
			w.failed.Store(true)
		}
		return err
	})
	return nil
}

// Wait waits for every task, and returns the first error.
func (w *Workers) Wait() error { return w.group.Wait() }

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
