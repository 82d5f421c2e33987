package plan

import (
	"slices"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// qualify makes a Dedup of the ROW_NUMBER that must be 1, either by QUALIFY or
// by the conditions of the query's reader. The rest of QUALIFY filters the rows
// that win, and has no say in which do.
func (k *block) qualify(condition sql.Expr, firsts []string) error {
	conditions := conjuncts(condition)
	var window *sql.Call
	for i, c := range conditions {
		if window = k.rowNumberIn(mustBeFirst(c)); window != nil {
			conditions = slices.Delete(conditions, i, i+1)
			break
		}
	}
	for _, it := range k.items {
		if window == nil && it.aliased && slices.Contains(firsts, it.name) {
			window = k.rowNumberIn(it.expr)
		}
	}
	if window != nil {
		if err := k.dedup(window); err != nil {
			return err
		}
	}
	if err := k.restrict("QUALIFY", conditions); err != nil || window != nil || condition == nil {
		return err
	}
	return sql.Errorf(condition.Position(), "QUALIFY needs a window function").WithHint(dedupHint)
}

const dedupHint = "write QUALIFY ROW_NUMBER() OVER (PARTITION BY ... ORDER BY ...) = 1"

// rowNumberIn returns the ROW_NUMBER call that e is or is an alias of, or nil.
func (k *block) rowNumberIn(e sql.Expr) *sql.Call {
	if name, ok := e.(*sql.ColumnName); ok && len(k.scope.find(name.Name)) == 0 {
		if it, err := k.aliased(name.Name); err == nil && it != nil {
			e = it.expr
		}
	}
	if call, ok := e.(*sql.Call); ok && call.Name == "ROW_NUMBER" && call.Over != nil && len(call.Args) == 0 {
		return call
	}
	return nil
}

// mustBeFirst returns x if the condition holds for a row number x just when x
// is 1, and otherwise nil.
func mustBeFirst(condition sql.Expr) sql.Expr {
	call, ok := condition.(*sql.Call)
	if !ok || len(call.Args) != 2 {
		return nil
	}
	for i, arg := range call.Args {
		if literal, ok := arg.(*sql.Literal); ok && literal.Kind == sql.NumberLiteral {
			spelled := [2]string{literal.Text + " " + call.Name + " x", "x " + call.Name + " " + literal.Text}[i]
			switch spelled {
			case "x = 1", "x <= 1", "x < 2", "x IN 1", "1 = x", "1 >= x", "2 > x":
				return call.Args[1-i]
			}
		}
	}
	return nil
}

// firstNames returns the names that a condition, which may be nil, requires to
// be 1 if they are row numbers.
func firstNames(condition sql.Expr) []sql.Name {
	var firsts []sql.Name
	for _, c := range conjuncts(condition) {
		if name, ok := mustBeFirst(c).(*sql.ColumnName); ok {
			firsts = append(firsts, name.Name)
		}
	}
	return firsts
}

// firstsWithin returns those of the names that may mean a column of the
// subquery with the given alias. If another source has such a column too, the
// name is ambiguous, or USING has made the two equal.
func firstsWithin(firsts []sql.Name, alias sql.Alias) []string {
	var within []string
	for _, name := range firsts {
		if len(alias.Columns) == 0 && (len(name.Parts) == 1 || len(name.Parts) == 2 && name.Parts[0] == alias.Name) {
			within = append(within, name.Last())
		}
	}
	return within
}

func (k *block) dedup(call *sql.Call) error {
	k.clause = "OVER"
	partition := len(call.Over.PartitionBy)
	exprs, err := k.bindAll(slices.Concat(call.Over.PartitionBy, orderExprs(call.Over.OrderBy)))
	if err != nil {
		return err
	}
	input, columns := extend(k.node, exprs)
	node := &Dedup{Output: Output{input.Columns()}, Input: input, PartitionBy: sortedSet(columns[:partition])}
	node.OrderBy = make([]changelog.Field, len(call.Over.OrderBy))
	for i, by := range call.Over.OrderBy {
		if node.OrderBy[i], err = orderField(by, columns[partition+i], exprs[partition+i].Type()); err != nil {
			return err
		}
	}
	k.node, k.rowNumber = node, call
	return nil
}

// bindWindow binds a call with OVER. Only the one that made a Dedup has a value.
func (k *block) bindWindow(call *sql.Call) (expr.Expr, error) {
	switch {
	case k.clause != selectList && k.clause != "QUALIFY" && k.clause != "ORDER BY":
		return nil, sql.Errorf(call.Pos, "a window function is not allowed in %s", k.clause).WithHint(dedupHint)
	case k.rowNumberIn(call) == nil:
		return nil, sql.Unsupported(call.Pos, call.Name+" as a window function")
	case k.rowNumber == nil:
		return nil, sql.Unsupported(call.Pos, "ROW_NUMBER other than to keep the first row").WithHint(dedupHint)
	case call != k.rowNumber && !k.sameWindow(call.Over, k.rowNumber.Over):
		return nil, sql.Unsupported(call.Pos, "a second window in one SELECT").WithHint("put one in a subquery")
	}
	return expr.Cast(expr.Int(1), types.Decimal(18, 0))
}

func (k *block) sameWindow(a, b *sql.Window) bool {
	defer func(clause string) { k.clause = clause }(k.clause)
	k.clause = "OVER"
	same := func(a, b sql.Expr) bool {
		both, err := k.bindAll([]sql.Expr{a, b})
		return err == nil && !isRandom(both[0]) && both[0].String() == both[1].String()
	}
	return slices.EqualFunc(a.PartitionBy, b.PartitionBy, same) &&
		slices.EqualFunc(a.OrderBy, b.OrderBy, func(a, b sql.OrderItem) bool {
			return a.Descending == b.Descending && a.NullsFirst == b.NullsFirst && same(a.Expr, b.Expr)
		})
}
