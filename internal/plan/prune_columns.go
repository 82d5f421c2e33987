package plan

import (
	"slices"

	"freshet/changelog"
	"freshet/internal/expr"
)

// pruneColumns returns a node that yields just the needed columns of n, which
// are in ascending order, and in which nothing reads or keeps any other.
// Columns never change places, so ties are broken in the order written.
func pruneColumns(n Node, need []int) Node {
	schema := elements(n.Columns(), need)
	switch n := n.(type) {
	case *Scan:
		n.Schema, n.Select = schema, elements(n.Select, need)
	case *Values:
		n.Schema, n.Rows = schema, n.Rows.Select(need)
	case *Generator:
		return pick(n, need)
	case *Project:
		n.Schema, n.Exprs = schema, elements(n.Exprs, need)
		kept := columnsOf(n.Exprs...)
		n.Input = pruneColumns(n.Input, kept)
		for i, e := range n.Exprs {
			n.Exprs[i] = expr.Remap(e, kept.position)
		}
	case *Filter:
		kept := columnSet(sortedSet(need, expr.Columns(n.Condition)))
		return pick(filter(pruneColumns(n.Input, kept), expr.Remap(n.Condition, kept.position)), kept.positions(need))
	case *Join:
		n.Schema = schema
		pruneJoin(n, elements(n.Select, need))
	case *Aggregate:
		return pruneAggregate(n, need)
	case *Dedup:
		kept := columnSet(sortedSet(need, n.PartitionBy, fieldColumns(n.OrderBy)))
		n.Input, n.PartitionBy, n.OrderBy = pruneColumns(n.Input, kept), kept.positions(n.PartitionBy), kept.fields(n.OrderBy)
		n.Schema = n.Input.Columns()
		return pick(n, kept.positions(need))
	case *Sort:
		kept := columnSet(sortedSet(need, fieldColumns(n.OrderBy)))
		n.Input, n.OrderBy = pruneColumns(n.Input, kept), kept.fields(n.OrderBy)
		n.Schema = n.Input.Columns()
		return pick(n, kept.positions(need))
	case *UnionAll:
		n.Schema = schema
		rewriteInputs(n, func(branch Node) Node { return pruneColumns(branch, need) })
	}
	return n
}

func pruneJoin(n *Join, selected []int) {
	split := width(n.Left)
	left, right := slices.Clone(n.LeftKeys), slices.Clone(n.RightKeys)
	for _, column := range selected {
		if column < split {
			left = append(left, column)
		} else {
			right = append(right, column-split)
		}
	}
	keptLeft, keptRight := columnSet(sortedSet(left)), columnSet(sortedSet(right))
	n.Left, n.LeftKeys = pruneColumns(n.Left, keptLeft), keptLeft.positions(n.LeftKeys)
	n.Right, n.RightKeys = pruneColumns(n.Right, keptRight), keptRight.positions(n.RightKeys)
	for i, column := range selected {
		if column < split {
			selected[i] = keptLeft.position(column)
		} else {
			selected[i] = len(keptLeft) + keptRight.position(column-split)
		}
	}
	n.Select = selected
}

// pruneAggregate drops the calls that nothing reads. The groups must stay.
func pruneAggregate(n *Aggregate, need []int) Node {
	outputs := columnSet(sortedSet(sequence(len(n.GroupBy)), need))
	var calls []Call
	var args []int
	for _, column := range outputs[len(n.GroupBy):] {
		call := n.Calls[column-len(n.GroupBy)]
		if calls = append(calls, call); call.Func != CountRows {
			args = append(args, call.Arg)
		}
	}
	if len(outputs) == 0 {
		return oneRow()
	}
	kept := columnSet(sortedSet(n.GroupBy, args))
	for i, call := range calls {
		if call.Func != CountRows {
			calls[i].Arg = kept.position(call.Arg)
		}
	}
	n.Schema, n.Input = elements(n.Schema, outputs), pruneColumns(n.Input, kept)
	n.GroupBy, n.Calls = kept.positions(n.GroupBy), calls
	return pick(n, outputs.positions(need))
}

// columnSet holds, in ascending order, the columns that a node keeps.
type columnSet []int

func columnsOf(exprs ...expr.Expr) columnSet {
	var columns []int
	for _, e := range exprs {
		columns = append(columns, expr.Columns(e)...)
	}
	return sortedSet(columns)
}

func (s columnSet) position(column int) int {
	position, _ := slices.BinarySearch(s, column)
	return position
}

func (s columnSet) positions(columns []int) []int {
	out := make([]int, len(columns))
	for i, column := range columns {
		out[i] = s.position(column)
	}
	return out
}

func (s columnSet) fields(fields []changelog.Field) []changelog.Field {
	out := slices.Clone(fields)
	for i := range out {
		out[i].Column = s.position(out[i].Column)
	}
	return out
}

func fieldColumns(fields []changelog.Field) []int {
	columns := make([]int, len(fields))
	for i, field := range fields {
		columns[i] = field.Column
	}
	return columns
}
