package changelog

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Parallel calls work for 0 to n-1 on every core, until a call fails or panics.
func Parallel(n int, work func(i int) error) error {
	if n == 1 {
		return Contain(func() error { return work(0) })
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
