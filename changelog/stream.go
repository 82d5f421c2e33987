package changelog

import (
	"context"
	"sync"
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
