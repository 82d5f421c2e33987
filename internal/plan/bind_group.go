package plan

import (
	"reflect"
	"slices"

	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// grouping says what may be read from the output of an Aggregate.
type grouping struct {
	rows       *block               // the block before grouping
	keys       map[string]expr.Expr // by the text of the expression over rows
	aggregates map[*sql.Call]expr.Expr
}

// find returns the value of e if e is an aggregate or is grouped by, else nil.
func (g *grouping) find(e sql.Expr) expr.Expr {
	if call, ok := e.(*sql.Call); ok && isAggregate(call) {
		return g.aggregates[call]
	}
	if _, literal := e.(*sql.Literal); literal || len(g.keys) == 0 {
		return nil
	}
	// What cannot be bound over rows is not a key, and any real error in it
	// comes up again when its parts are bound.
	if overRows, err := g.rows.bind(e); err == nil {
		return g.keys[overRows.String()]
	}
	return nil
}

func notGrouped(pos sql.Pos, name string) error {
	return sql.Errorf(pos, "%s is neither grouped nor aggregated", name).WithHint("add it to GROUP BY, or use an aggregate such as MAX")
}

func aggregateNames() []string { return []string{"COUNT", "SUM", "AVG", "MIN", "MAX"} }

func isAggregate(call *sql.Call) bool {
	return call.Over == nil && slices.Contains(aggregateNames(), call.Name)
}

func isUnsupportedAggregate(name string) bool {
	switch name {
	case "ANY_VALUE", "APPROX_COUNT_DISTINCT", "ARRAY_AGG", "BOOL_AND", "BOOL_OR", "BOOLAND_AGG", "BOOLOR_AGG", "CORR",
		"COUNT_IF", "GROUPING", "LISTAGG", "MAX_BY", "MEDIAN", "MIN_BY", "MODE", "OBJECT_AGG", "PERCENTILE_CONT",
		"PERCENTILE_DISC", "STDDEV", "STDDEV_POP", "STDDEV_SAMP", "STRING_AGG", "VARIANCE", "VAR_POP", "VAR_SAMP":
		return true
	}
	return false
}

// group returns the block over the groups, or k if the query has none.
func (k *block) group(s *sql.SelectBody, order []sql.OrderItem) (*block, error) {
	var written []sql.Expr
	for _, it := range k.items {
		written = append(written, it.expr)
	}
	calls := aggregatesIn(nil, slices.Concat(written, []sql.Expr{s.Having, s.Qualify}, orderExprs(order)))
	if len(calls) == 0 && len(s.GroupBy) == 0 && !s.GroupByAll && s.Having == nil {
		return k, nil
	}
	keys, err := k.groupKeys(s, len(calls) > 0)
	if err != nil {
		return nil, err
	}
	a := &aggregation{rows: k, node: &Aggregate{}}
	g := &grouping{rows: k, keys: map[string]expr.Expr{}, aggregates: map[*sql.Call]expr.Expr{}}
	for _, key := range keys {
		if g.keys[key.String()] == nil {
			g.keys[key.String()] = a.addKey(key)
		}
	}
	k.clause = "another aggregate"
	for _, call := range calls {
		if g.aggregates[call], err = a.bind(call); err != nil {
			return nil, sql.At(call.Pos, err)
		}
	}
	groups := k.newBlock(a.finish(), k.scope)
	groups.items, groups.groups = k.items, g
	for it, column := range k.drawn {
		groups.drawn[it] = g.keys[column.String()]
	}
	return groups, nil
}

// aggregatesIn appends the outermost aggregates within exprs to calls.
func aggregatesIn(calls []*sql.Call, exprs []sql.Expr) []*sql.Call {
	for _, e := range exprs {
		switch e := e.(type) {
		case *sql.Cast:
			calls = aggregatesIn(calls, []sql.Expr{e.Value})
		case *sql.Case:
			calls = aggregatesIn(calls, slices.Concat([]sql.Expr{e.Operand}, e.When, e.Then, []sql.Expr{e.Else}))
		case *sql.Call:
			switch {
			case isAggregate(e), e.Over == nil && isUnsupportedAggregate(e.Name):
				calls = append(calls, e)
			case e.Over != nil:
				calls = aggregatesIn(calls, slices.Concat(e.Args, e.Over.PartitionBy, orderExprs(e.Over.OrderBy)))
			default:
				calls = aggregatesIn(calls, e.Args)
			}
		}
	}
	return calls
}

func orderExprs(order []sql.OrderItem) []sql.Expr {
	exprs := make([]sql.Expr, len(order))
	for i, by := range order {
		exprs[i] = by.Expr
	}
	return exprs
}

func (k *block) groupKeys(s *sql.SelectBody, hasAggregates bool) ([]expr.Expr, error) {
	k.clause = "GROUP BY"
	var keys []expr.Expr
	if s.GroupByAll {
		for _, it := range k.items {
			// An item that fails here has an aggregate or a window, or else an
			// error that the select list will report.
			if key, err := k.bindItem(it); err == nil && (!hasAggregates || len(expr.Columns(key)) > 0) {
				keys = append(keys, key)
			}
		}
	}
	for _, written := range s.GroupBy {
		position, isOrdinal, err := k.ordinal(written)
		if err != nil {
			return nil, err
		}
		var key expr.Expr
		if isOrdinal {
			key, err = k.bindItem(k.items[position])
		} else {
			key, err = k.bind(written)
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// aggregation builds an Aggregate, keys first. Until finish, the node's column
// numbers are positions in inputs.
type aggregation struct {
	rows   *block
	node   *Aggregate
	inputs []expr.Expr
}

func (a *aggregation) input(e expr.Expr) int {
	text := e.String()
	i := slices.IndexFunc(a.inputs, func(other expr.Expr) bool { return other.String() == text })
	if i < 0 || isRandom(e) {
		i, a.inputs = len(a.inputs), append(a.inputs, e)
	}
	return i
}

func (a *aggregation) addKey(key expr.Expr) expr.Expr {
	a.node.GroupBy = append(a.node.GroupBy, a.input(key))
	a.node.Schema = append(a.node.Schema, project(a.rows.node, []expr.Expr{key}).Schema[0])
	return reference(a.node, width(a.node)-1)
}

// addCall returns the column that holds a call, which is computed only once.
func (a *aggregation) addCall(call Call, t types.Type) expr.Expr {
	i := slices.IndexFunc(a.node.Calls, func(other Call) bool { return reflect.DeepEqual(other, call) })
	if i < 0 {
		i, a.node.Calls = len(a.node.Calls), append(a.node.Calls, call)
		a.node.Schema = append(a.node.Schema, types.Column{Name: string(call.Func), Type: t})
	}
	return reference(a.node, len(a.node.GroupBy)+i)
}

func (a *aggregation) bind(call *sql.Call) (expr.Expr, error) {
	if !isAggregate(call) {
		return nil, sql.Unsupported(call.Pos, "the aggregate "+call.Name)
	}
	countType := types.Decimal(18, 0)
	if len(call.Args) != 1 {
		if call.Name == "COUNT" && len(call.Args) > 1 {
			return nil, sql.Unsupported(call.Pos, "COUNT of several values")
		}
		return nil, sql.Errorf(call.Pos, "%s takes one argument", call.Name)
	}
	if star, ok := call.Args[0].(*sql.Star); ok && call.Name == "COUNT" && star.Table == nil {
		return a.addCall(Call{Func: CountRows}, countType), nil
	}
	arg, err := a.rows.bind(call.Args[0])
	if err != nil {
		return nil, err
	}
	switch call.Name {
	case "COUNT":
		return a.addCall(Call{Func: Count, Arg: a.input(arg), Distinct: call.Distinct}, countType), nil
	case "MIN", "MAX":
		return a.addCall(Call{Func: AggregateFunc(call.Name), Arg: a.input(arg)}, arg.Type()), requireOrder(call.Pos, arg.Type())
	}
	if arg, err = summand(call, arg); err != nil {
		return nil, err
	}
	input, sumType := a.input(arg), arg.Type()
	if sumType.Kind == types.Number {
		sumType.Precision = min(sumType.Precision+12, types.MaxPrecision)
	}
	sum := a.addCall(Call{Func: Sum, Arg: input, Distinct: call.Distinct}, sumType)
	if call.Name == "SUM" {
		return sum, nil
	}
	return expr.Call("/", sum, a.addCall(Call{Func: Count, Arg: input, Distinct: call.Distinct}, countType))
}

// summand makes the argument of SUM or AVG a NUMBER or a FLOAT.
func summand(call *sql.Call, arg expr.Expr) (expr.Expr, error) {
	switch arg.Type().Kind {
	case types.Number, types.Float:
		return arg, nil
	case types.Null:
		return expr.Cast(arg, types.Integer())
	case types.Varchar, types.Variant:
		return expr.Cast(arg, types.Of(types.Float))
	}
	return nil, sql.Errorf(call.Pos, "%s needs numbers, not %s", call.Name, arg.Type())
}

func (a *aggregation) finish() Node {
	input, columns := extend(a.rows.node, a.inputs)
	a.node.Input, a.node.GroupBy = input, elements(columns, a.node.GroupBy)
	for i, call := range a.node.Calls {
		if call.Func != CountRows {
			a.node.Calls[i].Arg = columns[call.Arg]
		}
	}
	return a.node
}
