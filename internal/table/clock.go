package table

import (
	"sync"
	"time"
)

// clock dates commits, in microseconds. It never goes back, even if the machine's does.
type clock struct {
	now func() time.Time

	mu   sync.Mutex
	last int64
}

// next returns a time later than any that it has returned or passed.
func (c *clock) next() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, c.now().UnixMicro())
	return c.last
}

func (c *clock) pass(time int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last, time)
}
