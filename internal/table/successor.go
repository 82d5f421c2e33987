package table

import (
	"slices"

	"freshet/changelog"
)

// Since returns the net change to some columns since a pin of another table, which
// this one replaces. That table must have those columns, under the same ids and types.
func (p *Pin) Since(other *Pin, columns []int) changelog.Stream {
	theirs := make([]int, len(columns))
	for i, column := range columns {
		theirs[i] = slices.Index(other.table.IDs(), p.table.IDs()[column])
	}
	return changelog.Cancel(p.table.store.memory, p.table.types(columns), p.Scan(columns), other.Scan(theirs).Negated())
}
