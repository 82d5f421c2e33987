package engine

import (
	"context"
	"slices"
	"sync"

	"freshet/internal/catalog"
)

// claim is the names that a statement needs to itself, and those that it needs
// to stay as they are. A name stands for all that lies inside it.
type claim struct {
	changes, uses []catalog.Path
	released      chan struct{}
}

// disturbs reports whether c changes something that other needs.
func (c *claim) disturbs(other *claim) bool {
	for _, changed := range c.changes {
		if slices.ContainsFunc(other.changes, changed.Contains) || slices.ContainsFunc(other.uses, changed.Contains) {
			return true
		}
	}
	return false
}

func (c *claim) change(objects ...*catalog.Object) {
	for _, object := range objects {
		c.changes = append(c.changes, object.Path)
	}
}

func (c *claim) use(objects ...*catalog.Object) {
	for _, object := range objects {
		c.uses = append(c.uses, object.Path)
	}
}

// claims keeps statements that would disturb each other apart, and lets all
// others run at once, however long they take. A statement holds one claim at
// most, and none while it waits, so there are no deadlocks.
type claims struct {
	mu   sync.Mutex
	held []*claim
}

// acquire calls decide, which reads the current catalog and fills in a claim,
// until that claim can be granted. What decide last saw of the claimed names
// then holds until release. It must be quick.
func (cs *claims) acquire(ctx context.Context, decide func(*claim) error) (release func(), err error) {
	for {
		c := &claim{released: make(chan struct{})}
		rival, err := cs.try(c, decide)
		if err != nil {
			return nil, err
		}
		if rival == nil {
			return func() { cs.release(c) }, nil
		}
		select {
		case <-rival.released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (cs *claims) try(c *claim, decide func(*claim) error) (rival *claim, err error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if err := decide(c); err != nil {
		return nil, err
	}
	for _, held := range cs.held {
		if held.disturbs(c) || c.disturbs(held) {
			return held, nil
		}
	}
	cs.held = append(cs.held, c)
	return nil, nil
}

func (cs *claims) release(c *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.held = slices.DeleteFunc(cs.held, func(held *claim) bool { return held == c })
	close(c.released)
}
