package table

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"freshet/changelog"
)

// Check fails if the pinned rows have a NULL in a column that is NOT NULL, or repeat a
// key. An empty key is not checked.
func (p *Pin) Check(ctx context.Context, key []int) error {
	t := p.table
	sorter := changelog.NewSorter(t.store.memory)
	defer sorter.Close()
	err := p.Scan(changelog.AllColumns(len(t.schema))).Until(ctx)(func(b *changelog.Batch) error {
		for i, column := range t.Columns() {
			for row := 0; column.NotNull && b.Columns[i].HasNulls() && row < b.Len(); row++ {
				if b.Columns[i].IsNull(row) {
					return fmt.Errorf("column %s has a NULL", column.Name)
				}
			}
		}
		if len(key) == 0 {
			return nil
		}
		return sorter.Add(changelog.Ascending(key...).Encode(b))
	})
	if err != nil {
		return err
	}
	return sorter.Drain(func(entries *changelog.Entries) error {
		if slices.ContainsFunc(entries.Weights, func(count int64) bool { return count > 1 }) {
			return errors.New("two rows have the same key")
		}
		return ctx.Err()
	})
}
