package table

import (
	"slices"
	"sort"

	"freshet/changelog"
)

// Filter is a predicate on rows that cannot fail, since it also sees rows that
// were retracted. It is called from several goroutines at once.
type Filter interface {
	// Columns returns the table's columns that the other methods are given.
	Columns() []int
	// MayMatch is false only if no row of a micro-partition matches.
	MayMatch(stats []ColumnStats) bool
	// Match returns the rows that match, in rising order.
	Match(b *changelog.Batch) []int32
}

// ScanWhere is Scan for the rows that match a filter. It skips micro-partitions
// by their statistics, and reads only the filter's columns of one without a match.
//
// A row and its retraction match alike, so they still cancel. That is why the
// filter must be applied to every row, and not only to micro-partitions.
func (p *Pin) ScanWhere(columns []int, f Filter) changelog.Stream {
	return func(emit changelog.Emit) error {
		t := p.table
		t.mu.Lock()
		all := retain(t.atLocked(p.version))
		t.mu.Unlock()
		defer t.store.release(all)
		inserts, retractions := bySign(slices.DeleteFunc(slices.Clone(all), func(part *partition) bool {
			return !f.MayMatch(t.stats(part, f.Columns()))
		}))
		read := func(part *partition) (*changelog.Batch, error) { return t.readWhere(part, columns, f) }
		return changelog.Cancel(t.store.memory, t.types(columns), gather(inserts, read), gather(retractions, read))(emit)
	}
}

func (t *Table) readWhere(p *partition, columns []int, f Filter) (*changelog.Batch, error) {
	b, err := t.read(p, f.Columns())
	if err != nil {
		return nil, err
	}
	rows := f.Match(b)
	if len(rows) == 0 {
		return nil, nil
	}
	if b, err = t.read(p, columns); err != nil || len(rows) == b.Len() {
		return b, err
	}
	return b.Take(rows), nil
}

// oneOf matches the rows whose values in some columns are in a list.
type oneOf struct {
	columns []int
	values  *changelog.Batch // sorted
	groups  *changelog.Groups
}

// newOneOf takes values in ascending order, NULL last. NULL matches NULL.
func newOneOf(columns []int, values *changelog.Batch) *oneOf {
	return &oneOf{columns: columns, values: values, groups: changelog.GroupRows(values.Columns, values.Len())}
}

func (f *oneOf) Columns() []int { return f.columns }

func (f *oneOf) MayMatch(stats []ColumnStats) bool {
	lead, n := f.values.Columns[0], f.values.Len()
	present := sort.Search(n, lead.IsNull)
	from, to := 0, present
	if bounds := stats[0].Bounds; !bounds.IsNull(0) {
		from = sort.Search(present, func(i int) bool { return lead.Compare(i, bounds, 0) >= 0 })
		to = sort.Search(present, func(i int) bool { return lead.Compare(i, bounds, 1) > 0 })
	}
	return f.anyWithin(from, to, stats) || f.anyWithin(present, n, stats)
}

func (f *oneOf) anyWithin(from, to int, stats []ColumnStats) bool {
	for row := from; row < to; row++ {
		within := true
		for i, v := range f.values.Columns {
			within = within && stats[i].mayHold(v, row)
		}
		if within {
			return true
		}
	}
	return false
}

func (s ColumnStats) mayHold(v *changelog.Vector, row int) bool {
	switch {
	case v.IsNull(row):
		return s.Nulls > 0
	case s.Bounds.IsNull(0):
		return s.Nulls < s.Rows
	}
	return v.Compare(row, s.Bounds, 0) >= 0 && v.Compare(row, s.Bounds, 1) <= 0
}

func (f *oneOf) Match(b *changelog.Batch) (rows []int32) {
	for row, group := range f.groups.Find(b.Columns, b.Len()) {
		if group >= 0 {
			rows = append(rows, int32(row))
		}
	}
	return rows
}
