package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/changelog"
	"freshet/internal/table"
	"freshet/state"
)

// maxSuperseded bounds the rejections for the keys that one snapshot repeats.
const maxSuperseded = 10_000

// step is what one commit does. In effect its changes come first, and then the
// truncate or the snapshot that ends it, which leaves nothing of them.
type step struct {
	changes  []*segment
	truncate bool
	apply    uint64 // the number of the snapshot to apply, or 0
	halt     error  // ends the session after the commit

	staged     map[uint64][]*changelog.Batch // rows, by snapshot number
	snapshots  map[uint64]storedSnapshot     // those that changed
	forgotten  []uint64
	rejections []Rejection
	checkpoint checkpoint
	waiting    map[int]string // the snapshot that a partition waits for

	began          time.Time
	behind         time.Time // about the time of the first record after it
	rows           int
	records        int64
	size, reserved int64
}

func newStep() *step {
	now := time.Now()
	return &step{staged: map[uint64][]*changelog.Batch{}, snapshots: map[uint64]storedSnapshot{}, began: now, behind: now}
}

func (st *step) events() []*changelog.Batch {
	var batches []*changelog.Batch
	for _, s := range st.changes {
		if s.events.Len() > 0 {
			batches = append(batches, s.events)
		}
	}
	return batches
}

func (s *source) commitSteps(ctx context.Context, steps <-chan *step) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case st := <-steps:
			if err := s.commit(ctx, st); err != nil {
				return err
			}
			s.release(st.reserved)
			s.report(st)
			s.progress.committed(st)
			if st.halt != nil {
				return st.halt
			}
		}
	}
}

func (s *source) commit(ctx context.Context, st *step) error {
	var writes []*table.Write
	defer func() {
		for _, w := range writes {
			w.Abort()
		}
	}()
	w, err := s.writeTable(ctx, st)
	if err != nil {
		return err
	}
	if w != nil {
		writes = append(writes, w)
	}
	txn := s.config.State.Begin()
	defer txn.Abort()
	for number, snapshot := range st.snapshots {
		if snapshot.State == Open && len(st.staged[number]) > 0 {
			w, err := s.stage(ctx, number, st.staged[number])
			if err != nil {
				return fmt.Errorf("stage snapshot %s: %w", snapshot.ID, err)
			}
			writes = append(writes, w)
		} else if snapshot.State != Open && s.staging[number] != nil {
			s.config.Tables.Drop(txn, s.staging[number])
			txn.OnCommit(func() { delete(s.staging, number) })
		}
	}
	if err := st.save(txn, s.definition.ID); err != nil {
		return err
	}
	if err := s.config.Tables.Commit(txn, writes...); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

func (st *step) save(txn *state.Txn, id uint64) error {
	for number, snapshot := range st.snapshots {
		if err := put(txn, sourceKey(id, tagSnapshot, number), snapshot); err != nil {
			return err
		}
	}
	for _, number := range st.forgotten {
		txn.Delete(sourceKey(id, tagSnapshot, number))
	}
	for _, r := range st.rejections {
		if err := put(txn, sourceKey(id, tagRejection, uint64(r.Partition), uint64(r.Offset)), r); err != nil {
			return err
		}
	}
	return st.checkpoint.save(txn, id)
}

// writeTable returns the step's write to the table itself, if it has one.
func (s *source) writeTable(ctx context.Context, st *step) (*table.Write, error) {
	if st.apply != 0 {
		if w, err := s.applySnapshot(ctx, st); w != nil || err != nil {
			return w, err
		}
	}
	events := st.events()
	switch {
	case st.truncate:
		w, _, err := merge(ctx, s.table, changelog.Batches(), table.MergeOptions{Overwrite: true})
		return w, err
	case len(events) == 0:
		return nil, nil
	case s.definition.counted():
		return s.mergeCounted(ctx, st)
	}
	w, _, err := merge(ctx, s.table, inParallel(events), table.MergeOptions{})
	return w, err
}

// inParallel returns a stream that emits batches on every core.
func inParallel(batches []*changelog.Batch) changelog.Stream {
	return func(emit changelog.Emit) error {
		return changelog.Parallel(len(batches), func(i int) error { return emit(batches[i]) })
	}
}

// merge begins a write and merges events into it. On an error there is no write.
func merge(ctx context.Context, t *table.Table, events changelog.Stream, o table.MergeOptions) (*table.Write, table.MergeCounts, error) {
	w, err := t.Begin(ctx)
	if err != nil {
		return nil, table.MergeCounts{}, err
	}
	counts, err := w.Merge(events, o)
	if err != nil {
		w.Abort()
		return nil, counts, fmt.Errorf("merge records into the table: %w", err)
	}
	return w, counts, nil
}

// stage returns the write that adds events to a snapshot's staging table.
func (s *source) stage(ctx context.Context, number uint64, events []*changelog.Batch) (*table.Write, error) {
	staged, err := s.stagingTable(number)
	if err != nil {
		return nil, err
	}
	// The position is both a column of the staging table and the event's own.
	position := len(s.definition.Columns)
	columns := append(changelog.AllColumns(position+1), position)
	rows := make([]*changelog.Batch, len(events))
	for i, b := range events {
		rows[i] = b.Select(columns)
	}
	w, _, err := merge(ctx, staged, inParallel(rows), table.MergeOptions{})
	return w, err
}

// applySnapshot returns the write that replaces the table with the snapshot
// that ends a step, or abandons the snapshot and returns nil.
func (s *source) applySnapshot(ctx context.Context, st *step) (*table.Write, error) {
	snapshot := st.snapshots[st.apply]
	defer func() { st.snapshots[st.apply] = snapshot }()
	miscount := fmt.Sprintf("its end records announce %d rows, but %d arrived", snapshot.Expected, snapshot.Received)
	if snapshot.Expected > snapshot.Received || (snapshot.Expected < snapshot.Received && !s.definition.keyed()) {
		snapshot.abandon(miscount)
		return nil, nil
	}
	var superseded []int64
	note := func(position int64, problem table.Problem) {
		if problem == table.Superseded && len(superseded) < maxSuperseded {
			superseded = append(superseded, position)
		}
	}
	w, counts, err := merge(ctx, s.table, s.snapshotRows(st), table.MergeOptions{Overwrite: true, Report: note})
	switch {
	case err != nil:
		return nil, err
	case counts.Rows != snapshot.Received:
		snapshot.abandon(fmt.Sprintf("%d rows arrived, but %d were found staged", snapshot.Received, counts.Rows))
	case snapshot.Expected != counts.Rows && snapshot.Expected != counts.Distinct:
		snapshot.abandon(fmt.Sprintf("%s, %d of them distinct", miscount, counts.Distinct))
	}
	if snapshot.State == Abandoned {
		w.Abort()
		return nil, nil
	}
	snapshot.State = Applied
	snapshot.Inserted, snapshot.Deleted = w.Counts()
	slices.Sort(superseded)
	for _, position := range superseded {
		r := Rejection{Reason: fmt.Sprintf("a later, different row of snapshot %s has the same key", snapshot.ID), At: time.Now()}
		r.Partition, r.Offset = splitSnapshotPosition(position)
		st.rejections = append(st.rejections, r)
	}
	return w, nil
}

// snapshotRows returns the rows of the snapshot that ends a step: those staged
// before, and the last ones, which never need to be.
func (s *source) snapshotRows(st *step) changelog.Stream {
	return func(emit changelog.Emit) error {
		if staged := s.staging[st.apply]; staged != nil {
			pin := s.config.Tables.Pin(staged)[0]
			defer pin.Release()
			if err := pin.Scan(changelog.AllColumns(len(staged.Columns())))(emit); err != nil {
				return err
			}
		}
		return inParallel(st.staged[st.apply])(emit)
	}
}

// report logs what is notable in a committed step.
func (s *source) report(st *step) {
	if len(st.rejections) > 0 {
		r := st.rejections[0]
		s.log.Warn("records rejected", "count", len(st.rejections), "first", s.locate(r.Partition, r.Offset), "reason", r.Reason)
	}
	for _, snapshot := range st.snapshots {
		switch snapshot.State {
		case Applied:
			s.log.Info("snapshot applied", "snapshot", snapshot.ID, "rows", snapshot.Received, "inserted", snapshot.Inserted, "deleted", snapshot.Deleted)
		case Abandoned:
			s.log.Warn("snapshot abandoned", "snapshot", snapshot.ID, "reason", snapshot.Reason)
		}
	}
}
