package plan

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"freshet/changelog"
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
		return fmt.Sprintf("Scan %s id %d [%s]", n.Name, n.Table, list(sequence(len(n.Select)), func(i int) string {
			return fmt.Sprintf("%d:%s", n.Select[i], typedName(n.Schema[i]))
		}))
	case *Values:
		return fmt.Sprintf("Values %d rows [%s]%s", n.Rows.Len(), list(n.Schema, typedName), digest(n.Rows))
	case *Generator:
		return fmt.Sprintf("Generator %d rows", n.Count)
	case *Filter:
		return "Filter " + n.Condition.String()
	case *Project:
		return "Project [" + list(sequence(len(n.Exprs)), func(i int) string { return n.Exprs[i].String() }) + "]"
	case *Join:
		if len(n.LeftKeys) == 0 {
			return fmt.Sprintf("Join cross keep [%s]", list(n.Select, number))
		}
		return fmt.Sprintf("Join left [%s] = right [%s] keep [%s]",
			list(n.LeftKeys, number), list(n.RightKeys, number), list(n.Select, number))
	case *Aggregate:
		return fmt.Sprintf("Aggregate by [%s] compute [%s]", list(n.GroupBy, number), list(n.Calls, describeCall))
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
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = show(item)
	}
	return strings.Join(parts, ", ")
}

func number(column int) string { return fmt.Sprint("#", column) }

func typedName(column types.Column) string {
	return sql.Quote(column.Name) + " " + column.Type.String()
}

func describeCall(call Call) string {
	switch {
	case call.Func == CountRows:
		return string(call.Func)
	case call.Distinct:
		return fmt.Sprintf("%s(DISTINCT #%d)", call.Func, call.Arg)
	}
	return fmt.Sprintf("%s(#%d)", call.Func, call.Arg)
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
