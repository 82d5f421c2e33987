package table

import (
	"context"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"freshet/changelog"
)

const (
	// mergeFanIn is how many small partitions of like size are merged at once.
	mergeFanIn = 16
	// A large rewrite waits until the table has had no commit for quietSpell,
	// unless the stripe grows to twice what called for it. A burst of changes then
	// has the cores to itself, and is followed by one rewrite rather than several.
	largeRewrite = 4 * changelog.BatchRows
	quietSpell   = time.Second
	// compactionRetry is the pause after a compaction fails.
	compactionRetry = 5 * time.Second
)

// compaction replaces partitions that no reader can tell apart by their net or,
// if none can see them at all, by nothing.
type compaction struct {
	inputs []*partition // none if nothing is due now
	dead   bool
	later  bool // something will be due after a quiet spell
}

// planLocked returns the next compaction.
//
// Pinned versions and rebuilds cut the log into stripes. A stripe's net cannot
// exceed the table before it plus the table after it, so one that holds twice
// that is rewritten; for a whole table, that is when it has retracted half as
// many rows as it holds. Small partitions are merged by size, so their number
// grows with the logarithm of the number of commits.
func (t *Table) planLocked() (c compaction) {
	pinned := slices.AppendSeq([]Version{t.published, t.head}, maps.Keys(t.pins))
	slices.Sort(pinned)
	for rest := t.partitions; len(rest) > 0 && c.inputs == nil; {
		first := rest[0].version
		at, _ := slices.BinarySearch(pinned, first)
		last, until := pinned[at], Version(math.MaxUint64)
		if i := slices.IndexFunc(t.rebuilds, func(v Version) bool { return v > first }); i >= 0 {
			until = t.rebuilds[i]
		}
		stripe := t.rangeLocked(first, min(last, until-1))
		size := measure(stripe)
		before := measure(t.rangeLocked(t.floorLocked(first), first-1)).net()
		moved, most := size.Inserted+size.Deleted, 2*before+size.net()
		switch {
		case last >= until:
			c.inputs, c.dead = stripe, true
		case moved <= 2*most || moved <= 1024 && len(stripe) <= mergeFanIn:
			c.inputs = likeSized(stripe)
		case moved >= largeRewrite && moved <= 4*most && time.Since(t.committedAt) < quietSpell:
			c.inputs, c.later = likeSized(stripe), true
		default:
			c.inputs = stripe
		}
		rest = rest[len(stripe):]
	}
	c.inputs = slices.Clone(c.inputs)
	return c
}

// likeSized returns small partitions that are due to be merged, or nil.
func likeSized(stripe []*partition) []*partition {
	if len(stripe) < mergeFanIn {
		return nil
	}
	tiers := map[int][]*partition{}
	for _, p := range stripe {
		if p.small() {
			tier := bits.Len(uint(p.rows)) / 4
			tiers[tier] = append(tiers[tier], p)
		}
	}
	for _, tier := range tiers {
		if len(tier) >= mergeFanIn {
			return tier
		}
	}
	return nil
}

// maintain follows every change to the log or its pins. It starts the table's
// compactor if there is work, or frees a dropped table that nobody reads.
func (t *Table) maintain() {
	var unused []*partition
	t.mu.Lock()
	switch {
	case t.compacting:
	case t.dropped && len(t.pins) == 0:
		unused, t.partitions = t.partitions, nil
	case !t.dropped:
		c := t.planLocked()
		if len(c.inputs) > 0 {
			t.backgroundLocked(&t.compacting, func(ctx context.Context) { t.compactOrPause(ctx, c) })
		} else if c.later && !t.waiting {
			t.backgroundLocked(&t.waiting, func(ctx context.Context) { pause(ctx, quietSpell) })
		}
	}
	t.mu.Unlock()
	t.store.release(unused)
}

// backgroundLocked runs f with a flag set, and then maintains the table again.
func (t *Table) backgroundLocked(flag *bool, f func(context.Context)) {
	*flag = t.store.background(func(ctx context.Context) {
		f(ctx)
		t.mu.Lock()
		*flag = false
		t.mu.Unlock()
		t.maintain()
	})
}

func (t *Table) compactOrPause(ctx context.Context, c compaction) {
	if err := t.compact(ctx, c); err != nil && ctx.Err() == nil {
		t.store.log.Error("compaction failed and will be retried", "table_id", t.id, "error", err)
		pause(ctx, compactionRetry)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// compact needs no hold on its inputs, since only the compactor removes them.
func (t *Table) compact(ctx context.Context, c compaction) error {
	t = c.inputs[len(c.inputs)-1].shape // a later one might lack a column that an old pin reads
	out := newAppender(t)
	defer out.discard()
	if !c.dead {
		if err := out.drain(t.sum(c.inputs, nil, AllColumns(len(t.schema))).Until(ctx)); err != nil {
			return err
		}
	}
	txn := t.store.state.Begin()
	replaced := map[*partition]bool{}
	for _, p := range c.inputs {
		txn.Delete(t.partitionKey(p))
		replaced[p] = true
	}
	for _, p := range out.partitions {
		p.version = c.inputs[len(c.inputs)-1].version
		txn.Set(t.partitionKey(p), p.marshal())
	}
	if err := txn.Commit(); err != nil {
		return err
	}
	t.mu.Lock()
	t.partitions = append(slices.DeleteFunc(t.partitions, func(p *partition) bool { return replaced[p] }), out.take()...)
	t.sortLocked()
	t.mu.Unlock()
	t.store.release(c.inputs)
	return nil
}
