package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"freshet/changelog"
	"freshet/internal/sql"
	"freshet/internal/table"
	"freshet/internal/types"
)

// findColumns returns the columns with some names, matched exactly or else ignoring case.
func (d Definition) findColumns(names []string) ([]int, error) {
	var found []int
	for _, name := range names {
		if name == "" {
			return nil, errors.New("a column's name is missing")
		}
		i := slices.IndexFunc(d.Columns, func(c types.Column) bool { return c.Name == name })
		if i < 0 {
			i = slices.IndexFunc(d.Columns, func(c types.Column) bool { return strings.EqualFold(c.Name, name) })
		}
		if i < 0 {
			return nil, d.noColumn(name)
		}
		if slices.Contains(found, i) {
			return nil, fmt.Errorf("the column %s is named twice", d.Columns[i].Name)
		}
		found = append(found, i)
	}
	return found, nil
}

func (d Definition) noColumn(name string) error {
	var names []string
	for _, c := range d.Columns {
		names = append(names, c.Name)
	}
	if closest := sql.Closest(strings.ToUpper(name), names); closest != "" {
		return fmt.Errorf("no column %s in %s; did you mean %s?", name, d.Name, closest)
	}
	return fmt.Errorf("no column %s in %s", name, d.Name)
}

// mergeOptions checks VERSION_COLUMN and MERGE_*_COLUMNS against the table's columns.
func (d Definition) mergeOptions() (o table.MergeOptions, err error) {
	find := func(option string, names ...string) []int {
		columns, findErr := d.findColumns(names)
		if len(names) > 0 && !d.keyed() {
			findErr = errors.New("the table needs a primary key")
		}
		if findErr != nil {
			err = fmt.Errorf("%s: %w", option, findErr)
		}
		return columns
	}
	o.Preserve = find("MERGE_EXCLUDE_COLUMNS", d.Options.MergeExcludeColumns...)
	if updated := find("MERGE_UPDATE_COLUMNS", d.Options.MergeUpdateColumns...); updated != nil {
		o.Preserve = slices.DeleteFunc(changelog.AllColumns(len(d.Columns)), func(i int) bool { return slices.Contains(updated, i) })
	}
	if d.Options.VersionColumn == "" {
		return o, err
	}
	version := find("VERSION_COLUMN", d.Options.VersionColumn)
	if err != nil {
		return o, err
	}
	o.Versioned, o.Version = true, version[0]
	if column := d.Columns[o.Version]; column.Type.Kind == types.Variant {
		return o, fmt.Errorf("VERSION_COLUMN: %s is a VARIANT, which has no order", column.Name)
	}
	// A row that kept its first version would let late ones in.
	o.Preserve = slices.DeleteFunc(o.Preserve, func(i int) bool { return i == o.Version })
	return o, nil
}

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

func (s *segment) positions() []int64 { return s.events.Columns[len(s.events.Columns)-1].Ints }

// recordNumber returns the place, in the order of arrival, of an ordinary event's record.
func recordNumber(position int64) int64 { return position >> eventBits }

// reject returns the rejection of the record with an event, which its segment has kept.
func (l changeList) reject(position int64, reason string) Rejection {
	number := recordNumber(position)
	s := l[sort.Search(len(l), func(i int) bool { return l[i].arrival > number })-1]
	return newRejection(s.records[number-s.arrival], reason)
}

// mergeChanges returns the write of a step's changes, or nil if it has none.
func (s *source) mergeChanges(ctx context.Context, st *step) (*table.Write, error) {
	changes := changeList(st.changes)
	slices.SortFunc(changes, func(a, b *segment) int { return cmp.Compare(a.arrival, b.arrival) })
	w, rejections, err := s.merge(ctx, changes)
	if err == nil && len(rejections) > 0 && s.definition.Options.StopOnError {
		// The step has gone past the record, and only the sequencer can cut one short.
		w.Abort()
		s.refused = &rejections[0]
		return nil, errReread
	}
	st.rejections = append(st.rejections, rejections...)
	return w, err
}

// merge returns the write of some changes, or nil if they have no events, and the
// records that it had to leave out.
func (s *source) merge(ctx context.Context, changes changeList) (*table.Write, []Rejection, error) {
	switch {
	case len(changes.batches()) == 0:
		return nil, nil, nil
	case s.definition.counted():
		return s.mergeCounted(ctx, changes)
	}
	return s.mergeUpserts(ctx, changes)
}

func (s *source) badMergeOptions(err error) error {
	return haltf("%w; correct the option with %s, or replace the table", err, s.statement("SET (...)"))
}

// mergeUpserts merges changes into a table that has a key, or only appends.
func (s *source) mergeUpserts(ctx context.Context, changes changeList) (*table.Write, []Rejection, error) {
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
	var rejections []Rejection
	for _, gap := range o.Gaps {
		if problem, found := problems[gap.Position]; found {
			delete(problems, gap.Position)
			rejections = append(rejections, changes.reject(gap.Position, unknownReason(s.definition.Columns[gap.Column].Name, problem)))
		}
	}
	return w, rejections, err
}
