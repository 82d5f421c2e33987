package operators

import (
	"freshet/changelog"
	"freshet/internal/plan"
	"freshet/internal/types"
)

// reduce is an aggregate's parallel half. It turns a batch into entries shaped
// like those of the index: each group's totals over the batch, which follow its
// key, and the values for each list.
func (a *aggregate) reduce(b *changelog.Batch, sorter *changelog.Sorter) error {
	groupBy := changelog.Ascending(a.node.GroupBy...)
	groups := changelog.GroupRows(b.Select(a.node.GroupBy).Columns, b.Len())
	width := len(a.node.Calls)
	rows, calls := make([]int64, len(groups.First)), make([]callTotal, len(groups.First)*width)
	for row, group := range groups.Of {
		rows[group] += b.Weights[row]
	}
	for i, call := range a.node.Calls {
		if call.Func != plan.CountRows && a.listOf[i] < 0 {
			accumulate(call, b, groups.Of, calls[i:], width)
		}
	}
	entries := changelog.NewEntries(len(rows), 0)
	var key []byte
	for group, first := range groups.First {
		partial := totals{rows: rows[group], calls: calls[group*width:]}
		key = append(groupBy.Append(key[:0], b.Columns, int(first)), totalsTag)
		key = partial.marshal(key, a.node.Calls)
		entries.Append(key, nil, 1)
	}
	for number, list := range a.lists {
		v, field := b.Columns[list.Column], changelog.Layout{list.Field}
		var best []int32
		if a.State == nil && !list.distinct {
			best = bestRows(v, groups, list.Descending) // nothing will ever retract it
		}
		for row, weight := range b.Weights {
			if !v.IsNull(row) && (best == nil || int(best[groups.Of[row]]) == row) {
				key = changelog.AppendIntKey(groupBy.Append(key[:0], b.Columns, row), int64(number))
				key = field.Append(key, b.Columns, row)
				entries.Append(key, nil, weight)
			}
		}
	}
	return sorter.Add(entries)
}

// accumulate adds each row's argument to totals[group*stride].
func accumulate(call plan.Call, b *changelog.Batch, groupOf []int32, totals []callTotal, stride int) {
	v := b.Columns[call.Arg]
	narrow := v.Wide == nil && v.Type.Kind == types.Number
	for row, weight := range b.Weights {
		if v.IsNull(row) {
			continue
		}
		total := &totals[int(groupOf[row])*stride]
		total.count += weight
		switch {
		case call.Func != plan.Sum:
		case narrow:
			total.sum.addInt(v.Ints[row], weight)
		default:
			total.sum.addValue(v, row, weight)
		}
	}
}

// bestRows returns the row with each group's lowest or highest value.
func bestRows(v *changelog.Vector, groups *changelog.Groups, highest bool) []int32 {
	best := append([]int32{}, groups.First...)
	for row, group := range groups.Of {
		if v.IsNull(row) {
			continue
		}
		if old := int(best[group]); v.IsNull(old) || (v.Compare(row, v, old) > 0) == highest {
			best[group] = int32(row)
		}
	}
	return best
}
