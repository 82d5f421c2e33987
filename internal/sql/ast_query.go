package sql

import "freshet/internal/types"

// Query is a body with the clauses that apply to its whole result.
type Query struct {
	Pos
	With          []CommonTable
	Body          Body
	OrderBy       []OrderItem
	Limit, Offset Expr // may be nil
}

// CommonTable is one entry of a WITH clause.
type CommonTable struct {
	Alias Alias
	Query *Query
}

// Body is *SelectBody, *Union, *Values or a parenthesized *Query.
type Body interface {
	Position() Pos
	body()
}

// SelectBody is one SELECT, up to its QUALIFY clause.
type SelectBody struct {
	Pos
	Distinct   bool
	Items      []SelectItem
	From       Source // nil without FROM
	Where      Expr   // nil when absent, as are Having and Qualify
	GroupBy    []Expr
	GroupByAll bool
	Having     Expr
	Qualify    Expr
}

// SelectItem is one entry of a select list. Its Expr may be a *Star.
type SelectItem struct {
	Expr  Expr
	Alias string // empty without one
	Text  string // the expression as written
}

// Union is UNION [ALL] of two or more branches.
type Union struct {
	Pos
	All      bool
	Branches []Body
}

// Values is a VALUES list. Its rows have equal lengths.
type Values struct {
	Pos
	Rows [][]Expr
}

func (*Query) body()      {}
func (*SelectBody) body() {}
func (*Union) body()      {}
func (*Values) body()     {}

// OrderItem is one entry of an ORDER BY clause.
type OrderItem struct {
	Expr       Expr
	Descending bool
	NullsFirst bool // if not written, the same as Descending
}

// Source is *TableName, *Subquery, *TableFunction or *Join.
type Source interface {
	Position() Pos
	source()
}

// Alias renames a source, and perhaps its columns. Name is empty without one.
type Alias struct {
	Ident
	Columns []Ident
}

// TableName reads a table, a system view or a WITH query.
type TableName struct {
	Name
	Alias Alias
}

// Subquery reads a query or a VALUES list.
type Subquery struct {
	Pos
	Query *Query
	Alias Alias
}

// TableFunction is TABLE(name(arguments)).
type TableFunction struct {
	Name
	Args  []Argument
	Alias Alias
}

// Argument is an argument of a table function: [name =>] value.
type Argument struct {
	Pos
	Name  string // empty if positional
	Value Expr
}

// Join is an inner join, or with none of On, Using and Natural a cross join.
type Join struct {
	Pos
	Left, Right Source
	On          Expr
	Using       []Ident
	Natural     bool
}

func (*TableName) source()     {}
func (*Subquery) source()      {}
func (*TableFunction) source() {}
func (*Join) source()          {}

// Expr is a pointer to one of the structs below.
type Expr interface {
	Position() Pos
	expr()
}

// LiteralKind says what a Literal's text is.
type LiteralKind uint8

// The kinds of literal.
const (
	NullLiteral LiteralKind = iota
	BoolLiteral             // TRUE or FALSE
	NumberLiteral
	StringLiteral
)

// Literal is a constant. A typed literal is a Cast of one.
type Literal struct {
	Pos
	Kind LiteralKind
	Text string
}

// Parameter is $n, counted from 1.
type Parameter struct {
	Pos
	Number int
}

// ColumnName reads a column or a select alias.
type ColumnName struct{ Name }

// Star is * or table.*, in a select list or in COUNT(*).
type Star struct {
	Pos
	Table []string
}

// Default is the word DEFAULT, as a whole value in VALUES or SET.
type Default struct{ Pos }

// Call applies a function or an operator, named as package expr names it.
// Negated and derived forms are spelled out: NOT IN is NOT of IN, and a path
// step is GET. BETWEEN has three arguments.
type Call struct {
	Pos
	Name     string
	Args     []Expr
	Distinct bool
	Over     *Window // nil without OVER
}

// Window is an OVER clause.
type Window struct {
	PartitionBy []Expr
	OrderBy     []OrderItem
}

// Cast is CAST, TRY_CAST or ::.
type Cast struct {
	Pos
	Value Expr
	Type  types.Type
	Try   bool
}

// Case is a CASE expression.
type Case struct {
	Pos
	Operand    Expr // nil in a searched CASE
	When, Then []Expr
	Else       Expr // may be nil
}

// Interval is INTERVAL '1 day, 2 hours' or INTERVAL '1' DAY.
type Interval struct {
	Pos
	Steps []IntervalStep
}

// IntervalStep is a whole number of one date part.
type IntervalStep struct {
	Count int64
	Part  string // upper case, not yet checked
}

func (*Literal) expr()    {}
func (*Parameter) expr()  {}
func (*ColumnName) expr() {}
func (*Star) expr()       {}
func (*Default) expr()    {}
func (*Call) expr()       {}
func (*Cast) expr()       {}
func (*Case) expr()       {}
func (*Interval) expr()   {}
