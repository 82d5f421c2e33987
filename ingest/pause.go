package ingest

import (
	"context"
	"sync"
	"time"
)

// roomCheck is how often a paused source looks at the disk.
const roomCheck = 500 * time.Millisecond

// awaitRoom waits while the disk is low, or until ctx ends. It runs between sessions,
// so a paused source holds no records, and no snapshot times out.
func (s *source) awaitRoom(ctx context.Context) {
	err := s.config.State.CheckFloor()
	if err == nil {
		return
	}
	paused, resume := context.WithCancel(ctx)
	var surveyor sync.WaitGroup
	surveyor.Go(func() { _ = s.keepSurveying(paused) }) // so that its lag stays true
	defer surveyor.Wait()
	defer resume()
	for ; err != nil && ctx.Err() == nil; err = s.config.State.CheckFloor() {
		s.progress.fail(err)
		select {
		case <-ctx.Done():
		case <-s.retry:
		case <-time.After(roomCheck):
		}
	}
	s.progress.forgetFailure()
}
