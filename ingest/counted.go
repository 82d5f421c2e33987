package ingest

import (
	"cmp"
	"context"
	"slices"

	"freshet/changelog"
	"freshet/internal/table"
)

const absentReason = `the row in "before" is not in the table, which has no primary key to find it by`

// mergeCounted merges a step's changes into a table that has no key. A record
// that retracts an absent row is rejected whole: if it is an update, its new row
// is left out too, which may in turn leave later records with nothing to retract.
func (s *source) mergeCounted(ctx context.Context, st *step) (*table.Write, error) {
	w, absent, err := s.mergeNotingAbsent(ctx, st.events())
	if err != nil || len(absent) == 0 {
		return w, err
	}
	w.Abort()

	// On their own, the retractions that succeed tell which rows the table has.
	var retractions []*changelog.Batch
	for _, b := range st.events() {
		if _, part := b.Split(); part != nil {
			retractions = append(retractions, part)
		}
	}
	if w, absent, err = s.mergeNotingAbsent(ctx, retractions); err != nil {
		return nil, err
	}
	w.Abort()
	width := len(s.definition.Columns)
	rows := rowCounts{layout: changelog.Ascending(changelog.AllColumns(width)...), counts: map[string]int{}}
	for _, b := range retractions {
		for i, position := range b.Columns[width].Ints {
			if !absent[position] {
				rows.add(b, i, 1)
			}
		}
	}

	rejections := rows.replay(st.changes)
	if len(rejections) > 0 && s.definition.Options.StopOnError {
		s.refused = &rejections[0]
		return nil, errReread
	}
	st.rejections = append(st.rejections, rejections...)
	w, _, err = s.mergeNotingAbsent(ctx, st.events())
	return w, err
}

// mergeNotingAbsent also returns the positions of the retractions that found no row.
func (s *source) mergeNotingAbsent(ctx context.Context, events []*changelog.Batch) (*table.Write, map[int64]bool, error) {
	absent := map[int64]bool{}
	w, _, err := merge(ctx, s.table, inParallel(events), table.MergeOptions{Report: func(position int64, _ table.Problem) {
		absent[position] = true
	}})
	return w, absent, err
}

// rowCounts is a bag of whole rows.
type rowCounts struct {
	layout changelog.Layout
	counts map[string]int
	key    []byte
}

// add changes a row's count, unless that would make it negative.
func (r *rowCounts) add(b *changelog.Batch, row, weight int) bool {
	r.key = r.layout.Append(r.key[:0], b.Columns, row)
	if r.counts[string(r.key)]+weight < 0 {
		return false
	}
	r.counts[string(r.key)] += weight
	return true
}

// replay applies segments to the bag in order of position. It removes from them
// the events of each record that does not apply, and returns those records.
func (r *rowCounts) replay(segments []*segment) (rejections []Rejection) {
	slices.SortFunc(segments, func(a, b *segment) int { return cmp.Compare(a.arrival, b.arrival) })
	for _, s := range segments {
		var kept []int32
		rejected := int64(-1)
		for i, position := range s.events.Columns[len(r.layout)].Ints {
			switch record := position>>1 - s.arrival; {
			case record == rejected:
			case r.add(s.events, i, int(s.events.Weights[i])):
				kept = append(kept, int32(i))
			default:
				rejected = record
				rejections = append(rejections, newRejection(s.records[record], absentReason))
			}
		}
		s.events = s.events.Take(kept)
	}
	return rejections
}
