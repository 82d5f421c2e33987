package plan

import (
	"slices"

	"freshet/internal/expr"
)

// deriveKey returns a minimal set of root's columns on which no two rows agree.
// Of columns that could stand in for each other it keeps the leftmost.
func deriveKey(root Node, tables map[uint64]*Relation) (key []int, ok bool) {
	d := &dependencies{tables: tables}
	out := d.of(root)
	key = sequence(width(root))
	if !d.determine(out.columns, out.row) {
		return nil, false
	}
	for i := len(key) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(key), i, i+1); d.determine(elements(out.columns, fewer), out.row) {
			key = fewer
		}
	}
	return key, true
}

// dependencies gathers the functional dependencies of a plan. An attribute is a
// value that some node computes, or the identity of some node's rows. A key is
// a set of columns that determines the identity.
type dependencies struct {
	tables map[uint64]*Relation
	count  int // of attributes
	rules  []dependency
}

// dependency says that rows that agree on from, NULL equalling NULL, agree on to.
type dependency struct{ from, to []int }

// attributes describes one node's output.
type attributes struct {
	row     int
	columns []int
}

// fresh returns the attributes of rows about which nothing is known.
func (d *dependencies) fresh(width int) attributes {
	out := attributes{row: d.attribute(), columns: make([]int, width)}
	for i := range out.columns {
		out.columns[i] = d.attribute()
	}
	d.add([]int{out.row}, out.columns...)
	return out
}

func (d *dependencies) attribute() int {
	d.count++
	return d.count - 1
}

func (d *dependencies) add(from []int, to ...int) { d.rules = append(d.rules, dependency{from, to}) }

// equate says that two sets of attributes determine each other.
func (d *dependencies) equate(a []int, b ...int) {
	d.add(a, b...)
	d.add(b, a...)
}

func (d *dependencies) of(n Node) attributes {
	switch n := n.(type) {
	case *Scan:
		table := d.tables[n.Table]
		out := d.fresh(len(table.Columns))
		if table.HasKey {
			d.add(elements(out.columns, table.Key), out.row)
		}
		return attributes{out.row, elements(out.columns, n.Select)}
	case *Generator:
		out := d.fresh(1)
		d.add(out.columns, out.row)
		return out
	case *Filter:
		return d.ofFilter(n)
	case *Project:
		return d.ofProject(n)
	case *Join:
		left, right, row := d.of(n.Left), d.of(n.Right), d.attribute()
		d.equate([]int{left.row, right.row}, row)
		for i, column := range n.LeftKeys {
			d.equate([]int{left.columns[column]}, right.columns[n.RightKeys[i]])
		}
		return attributes{row, elements(slices.Concat(left.columns, right.columns), n.Select)}
	case *Aggregate:
		groups, calls := elements(d.of(n.Input).columns, n.GroupBy), d.fresh(len(n.Calls))
		d.equate(groups, calls.row)
		return attributes{calls.row, slices.Concat(groups, calls.columns)}
	case *Dedup:
		in := d.of(n.Input)
		d.add(elements(in.columns, n.PartitionBy), in.row)
		return in
	case *Sort:
		return d.of(n.Input)
	}
	return d.fresh(width(n))
}

func (d *dependencies) ofFilter(n *Filter) attributes {
	in := d.of(n.Input)
	for _, condition := range expr.Conjuncts(n.Condition) {
		if left, right, ok := expr.Equality(condition); ok {
			a, leftIsColumn := expr.AsColumn(left)
			b, rightIsColumn := expr.AsColumn(right)
			if leftIsColumn && rightIsColumn {
				d.equate([]int{in.columns[a]}, in.columns[b])
			}
		}
	}
	return in
}

func (d *dependencies) ofProject(n *Project) attributes {
	in := d.of(n.Input)
	out := attributes{in.row, make([]int, len(n.Exprs))}
	for i, e := range n.Exprs {
		if column, ok := expr.AsColumn(e); ok {
			out.columns[i] = in.columns[column]
			continue
		}
		out.columns[i] = d.attribute()
		if expr.Volatile(e) {
			d.add([]int{in.row}, out.columns[i])
		} else {
			d.add(elements(in.columns, expr.Columns(e)), out.columns[i])
		}
	}
	return out
}

// determine reports whether rows that agree on given agree on goal.
func (d *dependencies) determine(given []int, goal int) bool {
	known := make([]bool, d.count)
	for _, attribute := range given {
		known[attribute] = true
	}
	unknown := func(attribute int) bool { return !known[attribute] }
	for grew := true; grew && !known[goal]; {
		grew = false
		for _, rule := range d.rules {
			if slices.ContainsFunc(rule.from, unknown) {
				continue
			}
			for _, attribute := range rule.to {
				grew = grew || !known[attribute]
				known[attribute] = true
			}
		}
	}
	return known[goal]
}
