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
	granted       bool
	altered       chan struct{} // closed when it is decided anew or released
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
// others run at once, however long they take. Rivals go in the order in which
// they came, so a stream of writes cannot starve a DROP. A statement holds one
// claim at most, and waits only for those granted or ahead of it, so there are no
// deadlocks.
type claims struct {
	mu    sync.Mutex
	queue []*claim // granted and waiting, in order of arrival
}

// acquire calls decide, which reads the current catalog and fills in a claim,
// until that claim can be granted. What decide last saw of the claimed names
// then holds until release. It must be quick.
func (cs *claims) acquire(ctx context.Context, decide func(*claim) error) (release func(), err error) {
	c := &claim{altered: make(chan struct{})}
	defer func() {
		if release == nil {
			cs.release(c)
		}
	}()
	for {
		rival, err := cs.try(c, decide)
		if err != nil {
			return nil, err
		}
		if rival == nil {
			return func() { cs.release(c) }, nil
		}
		select {
		case <-rival:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// try decides c anew, keeping its place. Unless it grants c, it returns a channel
// to wait on before the next try.
func (cs *claims) try(c *claim, decide func(*claim) error) (rival <-chan struct{}, err error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	place := slices.Index(cs.queue, c)
	if place < 0 {
		place, cs.queue = len(cs.queue), append(cs.queue, c)
	}
	close(c.altered)
	*c = claim{altered: make(chan struct{})}
	if err := decide(c); err != nil {
		return nil, err
	}
	for i, other := range cs.queue {
		if (i < place || other.granted) && (other.disturbs(c) || c.disturbs(other)) {
			return other.altered, nil
		}
	}
	c.granted = true
	return nil, nil
}

func (cs *claims) release(c *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.queue = slices.DeleteFunc(cs.queue, func(other *claim) bool { return other == c })
	close(c.altered)
}
