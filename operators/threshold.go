package operators

import (
	"bytes"
	"cmp"

	"freshet/changelog"
	"freshet/internal/plan"
	"freshet/internal/types"
	"freshet/state"
)

// threshold keeps the rows on one side of a bound that moves.
//
// Delta rule: the old rows between the old bound and the new enter or leave, and
// the changes are filtered by the new bound.
// State: (value, row) -> count, with the values that are kept first and without
// NULL; and bound -> count.
// Cost: one seek per changed row, and the rows that cross the bound.
func (r *run) threshold(n *plan.Threshold, number int, in, bound changelog.Stream) changelog.Stream {
	return func(emit changelog.Emit) error {
		t := &threshold{run: r, node: n, schema: schemaOf(n), index: r.index(number, 0), emit: emit}
		t.layout = changelog.Layout{{Column: n.Column, Descending: n.Above}}.Whole(len(t.schema))
		before, after, err := t.moveCut(bound, r.index(number, 1))
		if err != nil {
			return err
		}
		if err := t.cross(before, after); err != nil {
			return err
		}
		pass := func(b *changelog.Batch) error { return emit(t.below(after, b)) }
		if r.State == nil {
			return withoutNulls(in, n.Column)(pass)
		}
		return r.fill(t.index, t.layout, withoutNulls(in, n.Column), pass)
	}
}

// threshold turns a bound into a cut: the rows whose entries sort below it are
// kept. The empty cut keeps none.
type threshold struct {
	*run
	node   *plan.Threshold
	schema []types.Type
	layout changelog.Layout
	index  *state.Index
	emit   changelog.Emit
}

// moveCut applies the change in the bound, and returns the cut before and after.
func (t *threshold) moveCut(bound changelog.Stream, index *state.Index) (before, after []byte, err error) {
	sorter := changelog.NewSorter(t.Memory)
	defer sorter.Close()
	if err := sorter.AddAll(withoutNulls(bound, 0), changelog.Layout{{Descending: t.node.Above}}); err != nil {
		return nil, nil, err
	}
	l := newLeader(index)
	before = t.cut(l.start(nil))
	err = sorter.Drain(func(entries *changelog.Entries) error {
		for i, weight := range entries.Weights {
			l.add(entries.Key(i), weight)
		}
		return nil
	})
	after = t.cut(l.finish())
	return before, after, cmp.Or(l.close(), err)
}

func (t *threshold) cut(bound []byte, found bool) []byte {
	if !found {
		return nil
	}
	cut := bytes.Clone(bound)
	if t.node.OrEqual {
		cut = append(cut, 0xFF) // above the first byte of any ascending column
	}
	return cut
}

// cross emits the stored rows between two cuts.
func (t *threshold) cross(from, to []byte) error {
	sign := int64(bytes.Compare(to, from))
	if sign == 0 {
		return nil
	}
	if sign < 0 {
		from, to = to, from
	}
	cursor, out := t.index.Cursor(), changelog.NewDecoder(t.layout, t.schema, t.emit)
	var err error
	for more := cursor.Seek(from); more && err == nil && bytes.Compare(cursor.Key, to) < 0; more = cursor.Next() {
		err = out.Add(cursor.Key, nil, sign*cursor.Count())
	}
	return out.Close(cmp.Or(cursor.Close(), err))
}

// below returns the rows of b that a cut keeps.
func (t *threshold) below(cut []byte, b *changelog.Batch) *changelog.Batch {
	var value []byte
	return keep(b, func(row int) bool {
		value = t.layout[:1].Append(value[:0], b.Columns, row)
		return bytes.Compare(value, cut) < 0
	})
}

func withoutNulls(in changelog.Stream, column int) changelog.Stream {
	return func(emit changelog.Emit) error {
		return in(func(b *changelog.Batch) error {
			if v := b.Columns[column]; v.HasNulls() {
				b = keep(b, func(row int) bool { return !v.IsNull(row) })
			}
			return emit(b)
		})
	}
}
