package plan

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// Explain prints a plan with one line for each node, in Walk's order, and then
// its columns and its key. In a node's line, #n is column n of its input. Two
// plans print alike only if they compute the same in the same way.
func Explain(p *Plan) string {
	var out strings.Builder
	explain(&out, p.Root, "")
	columns := p.Root.Columns()
	fmt.Fprintf(&out, "Columns: %s\n", list(columns, typedName))
	if p.HasKey {
		fmt.Fprintf(&out, "Key: (%s)\n", list(p.Key, func(column int) string { return sql.Quote(columns[column].Name) }))
	}
	return out.String()
}

func explain(out *strings.Builder, n Node, indent string) {
	out.WriteString(indent + describe(n) + "\n")
	for _, input := range n.Inputs() {
		explain(out, input, indent+"  ")
	}
}

func describe(n Node) string {
	switch n := n.(type) {
	case *Scan:
		which := fmt.Sprint("id ", n.Table)
		if n.Past != nil {
			which = n.Past.String()
		}
		return fmt.Sprintf("Scan %s %s [%s]", n.Name, which, list(sequence(len(n.Select)), func(i int) string {
			return fmt.Sprintf("%d:%s", n.Select[i], typedName(n.Schema[i]))
		}))
	case *Values:
		return fmt.Sprintf("Values %d rows [%s]%s", n.Rows.Len(), list(n.Schema, typedName), digest(n.Rows))
	case *Generator:
		return fmt.Sprintf("Generator %d rows", n.Count)
	case *Filter:
		return "Filter " + n.Condition.String()
	case *Clock:
		return "Clock"
	case *Project:
		return "Project " + describeRow(n.Exprs)
	case *Expand:
		return "Expand " + list(n.Rows, describeRow)
	case *Flatten:
		return fmt.Sprintf("Flatten #%d path %q mode %s%s%s keep [%s]", n.Column, n.Path, n.Mode,
			when(n.Outer, " outer"), when(n.Recursive, " recursive"), list(n.Select, number))
	case *Join:
		return describeJoin(n)
	case *Threshold:
		return fmt.Sprintf("Threshold %s#%d %s%s%s bound", when(n.Marked, "mark "), n.Column,
			when(n.Above, ">"), when(!n.Above, "<"), when(n.OrEqual, "="))
	case *TopN:
		return fmt.Sprintf("TopN by [%s] order [%s] %s limit %d%s%s", list(n.PartitionBy, number), list(n.OrderBy, describeField),
			n.Rank, n.Limit, when(n.Offset > 0, fmt.Sprint(" offset ", n.Offset)), when(n.Numbered, " numbered"))
	case *Window:
		return fmt.Sprintf("Window by [%s] order [%s] compute [%s]", list(n.PartitionBy, number), list(n.OrderBy, describeField),
			list(sequence(len(n.Calls)), func(i int) string { return describeWindowCall(n.Calls[i], n.Schema[width(n.Input)+i].Type) }))
	case *Aggregate:
		return fmt.Sprintf("Aggregate by [%s] compute [%s]", list(n.GroupBy, number),
			list(sequence(len(n.Calls)), func(i int) string { return describeCall(n.Calls[i], n.Schema[len(n.GroupBy)+i].Type) }))
	case *Dedup:
		return fmt.Sprintf("Dedup by [%s] order [%s]", list(n.PartitionBy, number), list(n.OrderBy, describeField))
	case *Sort:
		text := fmt.Sprintf("Sort order [%s]", list(n.OrderBy, describeField))
		if n.Limit >= 0 {
			text += fmt.Sprint(" limit ", n.Limit)
		}
		if n.Offset > 0 {
			text += fmt.Sprint(" offset ", n.Offset)
		}
		return text
	}
	return "UnionAll"
}

func list[T any](items []T, show func(T) string) string {
	return strings.Join(mapAll(items, show), ", ")
}

func number(column int) string { return fmt.Sprint("#", column) }

func typedName(column types.Column) string {
	return sql.Quote(column.Name) + " " + column.Type.String()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func describeRow(exprs []expr.Expr) string { return "[" + list(exprs, expr.Expr.String) + "]" }

func describeJoin(n *Join) string {
	text := "Join " + when(n.Kind != InnerJoin, n.Kind.String()+": ")
	if len(n.LeftKeys) == 0 {
		text += "cross"
	} else {
		text += fmt.Sprintf("left [%s] = right [%s]", list(n.LeftKeys, number), list(sequence(len(n.RightKeys)), func(i int) string {
			return number(n.RightKeys[i]) + when(n.NullSafe != nil && n.NullSafe[i], " null-safe")
		}))
	}
	if n.Condition != nil {
		text += " if " + n.Condition.String()
	}
	return text + " keep [" + list(n.Select, number) + "]"
}

// describeCall gives the result's type only where the call rounds to it.
func describeCall(call Call, result types.Type) string {
	if call.Func == CountRows {
		return string(call.Func)
	}
	return string(call.Func) + "(" + when(call.Distinct, "DISTINCT ") + number(call.Arg) +
		when(call.Func == ListAgg, fmt.Sprintf(", %q", call.Separator)) + when(call.Fraction != "", ", "+call.Fraction) +
		when(len(call.OrderBy) > 0, " order ["+list(call.OrderBy, describeField)+"]") + ")" +
		when(call.Func == VarSamp || call.Func == VarPop || call.Func == PercentileCont, "::"+result.String())
}

func describeWindowCall(call WindowCall, result types.Type) string {
	nulls := when(call.IgnoreNulls, " IGNORE NULLS")
	frame := fmt.Sprintf(" %s%s %s to %s", when(call.Frame.Range, "RANGE"), when(!call.Frame.Range, "ROWS"),
		describeBound(call.Frame, call.Frame.Start), describeBound(call.Frame, call.Frame.End))
	switch call.Func {
	case NTile:
		return fmt.Sprintf("NTILE(%d)", call.N)
	case Lag:
		return fmt.Sprintf("LAG(#%d, %d%s)%s", call.Arg, call.N, when(call.Default >= 0, ", "+number(call.Default)), nulls)
	case NthValue:
		return fmt.Sprintf("NTH_VALUE(#%d, %d)%s%s", call.Arg, call.N, nulls, frame)
	case OverFrame:
		return describeCall(call.Call, result) + frame
	}
	return string(call.Func)
}

func describeBound(frame Frame, bound FrameBound) string {
	switch {
	case bound.Unbounded:
		return "unbounded"
	case !frame.Range:
		return fmt.Sprint(bound.Offset)
	case bound.Column < 0:
		return "peers"
	}
	return number(bound.Column)
}

func describeField(field changelog.Field) string {
	text := number(field.Column)
	if field.Descending {
		text += " DESC"
	}
	switch {
	case field.NullsLow && field.Descending:
		text += " NULLS LAST"
	case field.NullsLow:
		text += " NULLS FIRST"
	}
	return text
}

// digest stands for the values of rows, of which there may be too many to print.
func digest(rows *changelog.Batch) string {
	if len(rows.Columns) == 0 {
		return ""
	}
	hash, layout := sha256.New(), changelog.Ascending(sequence(len(rows.Columns))...)
	var key []byte
	for row, weight := range rows.Weights {
		key = changelog.AppendIntKey(layout.Append(key[:0], rows.Columns, row), weight)
		hash.Write(key)
	}
	return fmt.Sprintf(" digest %x", hash.Sum(nil)[:12])
}
