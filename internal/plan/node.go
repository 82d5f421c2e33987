// Package plan turns a query into a tree of operators: it binds names,
// rewrites the tree and derives keys. Every decision is made here, so that
// running a plan is straight-line code.
package plan

import (
	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/types"
)

// Plan is a query that is ready to run.
type Plan struct {
	Root Node
	// Key lists output columns on which no two rows agree, NULL equalling
	// NULL. It is meaningful only if HasKey; empty, it means at most one row.
	Key    []int
	HasKey bool
	// NotIncremental names a construct that stops the query from being
	// maintained incrementally, or is empty.
	NotIncremental string
	// Volatile says that the result can change while the inputs do not.
	Volatile bool
}

// Node is one operator of a plan. Its expressions and column numbers refer to
// the columns of its input.
type Node interface {
	Columns() []types.Column
	Inputs() []Node
}

// Output is the part that every node has.
type Output struct{ Schema []types.Column }

// Columns returns the node's output columns.
func (o *Output) Columns() []types.Column { return o.Schema }

// Scan reads some columns of a stored table, possibly none.
type Scan struct {
	Output
	Table  uint64 // the table's id
	Name   string // its qualified name
	Select []int  // the table's column behind each output column
}

// Values yields rows that were known when the query was bound.
type Values struct {
	Output
	Rows *changelog.Batch
}

// Generator yields Count rows, whose one NUMBER column counts from zero.
type Generator struct {
	Output
	Count int64
}

// Filter keeps the rows for which Condition is true.
type Filter struct {
	Output
	Input     Node
	Condition expr.Expr
}

// Project computes one expression for each output column.
type Project struct {
	Output
	Input Node
	Exprs []expr.Expr
}

// Join is an inner join on equal key columns; a NULL matches nothing. Paired
// keys have the same kind and scale. With no keys it is a cross product.
type Join struct {
	Output
	Left, Right         Node
	LeftKeys, RightKeys []int
	// Select picks the output from Left's columns followed by Right's.
	Select []int
}

// AggregateFunc is an aggregate that operators compute. AVG is planned as SUM
// over COUNT.
type AggregateFunc string

// The aggregates.
const (
	CountRows AggregateFunc = "COUNT(*)"
	Count     AggregateFunc = "COUNT"
	Sum       AggregateFunc = "SUM" // of a NUMBER, keeping its scale, or of a FLOAT
	Min       AggregateFunc = "MIN"
	Max       AggregateFunc = "MAX"
)

// Call is one aggregate of one input column.
type Call struct {
	Func     AggregateFunc
	Arg      int  // unused by CountRows
	Distinct bool // only for Count and Sum
}

// Aggregate yields the GroupBy columns and then one column for each call.
// With no GroupBy it always yields one row. DISTINCT is an Aggregate with no
// calls.
type Aggregate struct {
	Output
	Input   Node
	GroupBy []int
	Calls   []Call
}

// Dedup keeps the first row of each partition, with all its columns. Ties are
// broken by the columns that OrderBy leaves out, ascending, from the left.
type Dedup struct {
	Output
	Input       Node
	PartitionBy []int
	OrderBy     []changelog.Field
}

// UnionAll yields the rows of all its branches, which have its column types.
type UnionAll struct {
	Output
	Branches []Node
}

// Sort orders rows, breaking ties as Dedup does, and then applies Offset and
// Limit. With no OrderBy it takes whichever rows come first. Its order survives
// Project nodes above it, and nothing else.
type Sort struct {
	Output
	Input   Node
	OrderBy []changelog.Field
	Offset  int64
	Limit   int64 // negative for none
}

// Inputs implements Node.
func (*Scan) Inputs() []Node { return nil }

// Inputs implements Node.
func (*Values) Inputs() []Node { return nil }

// Inputs implements Node.
func (*Generator) Inputs() []Node { return nil }

// Inputs implements Node.
func (n *Filter) Inputs() []Node { return []Node{n.Input} }

// Inputs implements Node.
func (n *Project) Inputs() []Node { return []Node{n.Input} }

// Inputs implements Node.
func (n *Join) Inputs() []Node { return []Node{n.Left, n.Right} }

// Inputs implements Node.
func (n *Aggregate) Inputs() []Node { return []Node{n.Input} }

// Inputs implements Node.
func (n *Dedup) Inputs() []Node { return []Node{n.Input} }

// Inputs implements Node.
func (n *UnionAll) Inputs() []Node { return n.Branches }

// Inputs implements Node.
func (n *Sort) Inputs() []Node { return []Node{n.Input} }

// Walk visits n and everything below it, parents first, left to right.
func Walk(n Node, visit func(Node)) {
	visit(n)
	for _, input := range n.Inputs() {
		Walk(input, visit)
	}
}
