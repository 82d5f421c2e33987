package ingest

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"freshet/changelog"
	"freshet/internal/table"
)

// changeList is a step's ordinary records, in order of position.
type changeList []*segment

func (l changeList) batches() []*changelog.Batch {
	var batches []*changelog.Batch
	for _, s := range l {
		if s.events.Len() > 0 {
			batches = append(batches, s.events)
		}
	}
	return batches
}

// reject returns the rejection of the record with an event, which its segment has kept.
func (l changeList) reject(position int64, reason string) storedRejection {
	number := recordNumber(position)
	s := l[sort.Search(len(l), func(i int) bool { return l[i].arrival > number })-1]
	return newRejection(s.records[number-s.arrival], reason)
}

// mergeChanges returns the write of a step's changes, or nil if it has none.
func (s *source) mergeChanges(ctx context.Context, st *step) (*table.Write, error) {
	changes := changeList(st.changes)
	slices.SortFunc(changes, func(a, b *segment) int { return cmp.Compare(a.arrival, b.arrival) })
	h := &history{source: s}
	changes, rejections, err := h.review(ctx, changes)
	if err != nil {
		return nil, err
	}
	w, unmerged, err := s.mergeWith(ctx, h, changes)
	if rejections = append(rejections, unmerged...); err == nil && len(rejections) > 0 && s.definition.Options.StopOnError {
		// The step has gone past the record, and only the sequencer can cut one short.
		if w != nil {
			w.Abort()
		}
		s.refused.Store(&rejections[0])
		return nil, errReread
	}
	if len(changes) > 0 {
		st.also = h.save
	}
	st.rejections = append(st.rejections, rejections...)
	return w, err
}

// merge returns the write of some changes, or nil if they have no events, and the
// records that it had to leave out.
func (s *source) merge(ctx context.Context, changes changeList) (*table.Write, []storedRejection, error) {
	return s.mergeWith(ctx, &history{source: s}, changes)
}

// mergeWith is merge with a history that the caller saves.
func (s *source) mergeWith(ctx context.Context, h *history, changes changeList) (*table.Write, []storedRejection, error) {
	switch {
	case len(changes.batches()) == 0:
		return nil, nil, nil
	case s.definition.counted():
		return s.mergeCounted(ctx, changes)
	}
	return s.mergeUpserts(ctx, h, changes)
}

func (s *source) badMergeOptions(err error) error {
	return haltf("%w; correct the option with %s, or replace the table", err, s.statement("SET (...)"))
}

// mergeUpserts merges changes into a table that has a key, or only appends.
func (s *source) mergeUpserts(ctx context.Context, h *history, changes changeList) (*table.Write, []storedRejection, error) {
	o, err := s.definition.mergeOptions()
	if err != nil {
		return nil, nil, s.badMergeOptions(err)
	}
	for _, segment := range changes {
		segment.describePartialRows(&o)
	}
	problems := map[int64]table.Problem{}
	o.Report = func(position int64, p table.Problem) { problems[position] = p }
	w, err := write(ctx, s.table, func(w *table.Write) error { return w.Merge(inParallel(changes.batches()), o) })
	h.excuseRedelivered(changes, problems)
	var rejections []storedRejection
	for _, gap := range o.Gaps {
		if problem, found := problems[gap.Position]; found {
			delete(problems, gap.Position)
			rejections = append(rejections, changes.reject(gap.Position, unknownReason(s.definition.Columns[gap.Column].Name, problem)))
		}
	}
	return w, rejections, err
}
