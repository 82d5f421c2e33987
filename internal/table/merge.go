package table

import (
	"bytes"
	"errors"
	"sync/atomic"

	"freshet/changelog"
)

// Problem is why Merge left an event out.
type Problem int

// The problems.
const (
	AbsentRow  Problem = iota // it deletes a row that a counted table does not hold
	Superseded                // in an overwrite, a different later row has its key
)

// MergeOptions configures Merge.
type MergeOptions struct {
	Overwrite bool // delete the rows that no event mentions
	// Report, unless nil, is told of problems, one at a time.
	Report func(position int64, p Problem)
}

// MergeCounts says what Merge received.
type MergeCounts struct {
	Rows     int64 // events
	Distinct int64 // in an overwrite of a keyed table, distinct rows; otherwise Rows
}

// Merge applies change events. An event has the table's columns and then its
// position: a number that is unique, and higher for the later of two events.
//
// In a keyed table weight +1 sets a key's row, and -1 deletes it whatever the
// other columns hold. In a counted table -1 deletes an equal row. Any other
// table takes only +1.
func (w *Write) Merge(events changelog.Stream, o MergeOptions) (MergeCounts, error) {
	t := w.table
	if o.Report == nil {
		o.Report = func(int64, Problem) {}
	}
	if t.indexed() {
		r := &changeEvents{MergeOptions: o, keyed: len(t.spec.Key) > 0}
		err := w.append(w.diff(events, r, o.Overwrite))
		return MergeCounts{Rows: r.events, Distinct: r.events - r.repeats}, err
	}
	var count atomic.Int64
	rows := func(emit changelog.Emit) error {
		return events(func(b *changelog.Batch) error {
			if _, retractions := b.Split(); retractions != nil {
				return errors.New("a table with no index cannot take a delete")
			}
			count.Add(int64(b.Len()))
			return emit(b.Select(AllColumns(len(t.schema))))
		})
	}
	write := w.append
	if o.Overwrite {
		write = w.Overwrite
	}
	err := write(rows)
	return MergeCounts{Rows: count.Load(), Distinct: count.Load()}, err
}

// changeEvents resolves the events of Merge.
type changeEvents struct {
	MergeOptions
	keyed           bool
	events, repeats int64
	seen            []event // the current key's, in an overwrite of a keyed table
}

func (*changeEvents) positioned() bool { return true }

func (r *changeEvents) apply(now *slot, _ slot, e event) error {
	r.events++
	switch {
	case r.keyed && e.weight > 0:
		*now = slot{rest: e.rest, count: 1}
		if r.Overwrite {
			r.seen = append(r.seen, e)
		}
	case r.keyed:
		*now = slot{}
	case now.count+e.weight < 0:
		r.Report(e.position, AbsentRow)
	default:
		now.count += e.weight
	}
	return nil
}

func (r *changeEvents) finish(now slot) {
	if len(r.seen) > 1 {
		distinct := map[string]bool{}
		for _, e := range r.seen {
			if distinct[string(e.rest)] {
				r.repeats++
			} else if !bytes.Equal(e.rest, now.rest) {
				r.Report(e.position, Superseded)
			}
			distinct[string(e.rest)] = true
		}
	}
	r.seen = r.seen[:0]
}
