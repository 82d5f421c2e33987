package sink

import (
	"context"
	"errors"
	"sync"
)

// order is something to do to a worker while it is not publishing.
type order struct {
	change func(*checkpoint)
	done   chan<- error
}

// SetSuspended durably stops a sink's publishing, or lets it go on, even if it was
// halted or fenced. A suspended sink keeps the version that it last published, and Flush does not
// wait for it.
func (m *Manager) SetSuspended(ctx context.Context, id uint64, suspended bool) error {
	return m.command(ctx, id, func(point *checkpoint) { point.Suspended, point.Fenced = suspended, point.Fenced && suspended })
}

// Republish durably has a sink give up accounting for its topic, and publish the whole
// table after whatever that holds: see worker.republish. It is the way out of a halt.
func (m *Manager) Republish(ctx context.Context, id uint64) error {
	return m.command(ctx, id, func(point *checkpoint) { point.Republish, point.Fenced = true, false })
}

func (m *Manager) command(ctx context.Context, id uint64, change func(*checkpoint)) error {
	errGone := errors.New("the sink has been dropped or replaced")
	m.mu.Lock()
	w := m.sinks[id]
	m.mu.Unlock()
	if w == nil {
		return errGone
	}
	done := make(chan error, 1)
	select {
	case w.orders <- order{change, done}:
		return <-done
	case <-w.done:
		return errGone
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// serve publishes, unless the sink is suspended, until ctx ends or it has obeyed an order.
// An order cuts a publication short as a crash would, and so needs no other recovery.
func (w *worker) serve(ctx context.Context) {
	stint, stop := context.WithCancel(ctx)
	var publishing sync.WaitGroup
	if !w.point.Suspended {
		publishing.Go(func() { w.keepPublishing(stint) })
	}
	var o order
	select {
	case <-ctx.Done():
	case o = <-w.orders:
	}
	stop()
	publishing.Wait()
	if o.change != nil {
		o.done <- w.obey(o)
	}
}

func (w *worker) obey(o order) error {
	if w.producer != nil {
		w.producer.close()
		w.producer = nil
	}
	before := w.point
	o.change(&w.point)
	if err := w.save(); err != nil {
		w.point = before
		return err
	}
	if before.Fenced && !w.point.Fenced {
		w.claim, w.accounted = claim{}, false
	}
	w.progress.ordered(w.point.Suspended)
	return nil
}
