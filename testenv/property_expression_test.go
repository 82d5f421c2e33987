//go:build cgo

package testenv_test

import (
	"fmt"
	"slices"
	"strings"
)

// twoDecimals keeps all decimals at one scale: where two meet at 38 digits, DuckDB
// rounds to the coarser.
const twoDecimals = "::DECIMAL(24,2)"

// orderedKind returns the kind of some column in scope, or another if that has no order.
func (g *queryGenerator) orderedKind() valueKind {
	if kind := pick(g.dice, g.scope).kind; kind != variantKind {
		return kind
	}
	return integerKind
}

func ofKind(columns []typedColumn, kind valueKind) []typedColumn {
	return slices.DeleteFunc(slices.Clone(columns), func(c typedColumn) bool { return c.kind != kind })
}

// leaf returns a column of a kind, or now and then an outer one or a literal.
func (g *queryGenerator) leaf(kind valueKind) string {
	defer g.enter("leaf")()
	matching, choice := ofKind(g.scope, kind), g.IntN(12)
	if outer := ofKind(g.outer, kind); choice == 10 && len(outer) > 0 {
		matching = outer
	}
	if len(matching) == 0 || choice == 11 {
		return kind.literal(g.value(kind))
	}
	return pick(g.dice, matching).name
}

// forms lists expressions by their result. A letter in braces is an operand: {x} has
// the result's kind, {i} is an integer, {t} text, {d} a date, {v} a variant and {c} a condition.
var forms = [valueKinds][]string{
	integerKind: {
		"({x} + {x})", "({x} - {x})", "({x} % 7 * ({x} % 5))", "ABS({x})", "LENGTH({t})", "YEAR({d})",
		"CASE {t} WHEN {t} THEN {x} END", "(-{x})", "SIGN({x})::INT", "MONTH({d})", "DATEDIFF('day', {d}, {d})", dialects("NVL2({t}, 1, 0)", "({=} IS NOT NULL)::INT"),
		"(" + dialects("{v}:a[0]::INT", "elements({=})[1]") + ")",
	},
	textKind:      {"({x} || {x})", "UPPER({x})", "LEFT({x}, 2)", "({i})::VARCHAR"},
	decimalKind:   {"({x} + {x})", "({x} * 3)", "ROUND({x}, 1)" + twoDecimals},
	wideKind:      {"({x} + {x})", "({x} - {i})"},
	floatKind:     {"({x} + {x})", "({x} * 2)"},
	booleanKind:   {"({c})", "({c} IS NOT TRUE)", "({c} IS FALSE)", "(NOT {c})", "({c} = {c})"},
	dateKind:      {"DATE_TRUNC('month', {x})::DATE", "LAST_DAY({x})", "({x} + 40)"},
	timestampKind: {"({d})::TIMESTAMP"},
}

func (g *queryGenerator) expression(kind valueKind, depth int) string {
	defer g.enter("expression")()
	switch {
	case kind != variantKind && g.nest(16):
		return g.scalar(kind)
	case depth == 0 || !g.oneIn(2) && kind != booleanKind:
		return g.leaf(kind)
	case kind == booleanKind && g.oneIn(2):
		return g.condition(depth)
	}
	form := pick(g.dice, append([]string{"COALESCE({x}, {x})", "CASE WHEN {c} THEN {x} ELSE {x} END", "NULLIF({x}, {x})"}, forms[kind]...))
	operands := map[byte]valueKind{'x': kind, 'i': integerKind, 't': textKind, 'd': dateKind, 'v': variantKind}
	parts, operand := strings.Split(form, "{"), ""
	for i, part := range parts[1:] {
		if part[0] == 'c' {
			operand = g.condition(depth - 1)
		} else if part[0] != '=' { // which repeats the last operand
			operand = g.expression(operands[part[0]], g.IntN(depth))
		}
		parts[i+1] = operand + part[2:]
	}
	return strings.Join(parts, "")
}

func (g *queryGenerator) comparison() string { return g.oneOf("<>", "<", "<=", ">", ">=", ">=", "<>") }

func (g *queryGenerator) condition(depth int) string {
	defer g.enter("condition")()
	kind := g.orderedKind()
	switch choice := g.IntN(10); {
	case g.nest(3):
		return "(" + g.subqueryTest(kind) + ")"
	case choice > 6 && depth > 0:
		return "(" + g.condition(depth-1) + g.oneOf(" OR ", " AND ", " OR NOT ") + g.condition(depth-1) + ")"
	case choice == 0:
		return "(" + g.leaf(kind) + g.oneOf(" IS NOT NULL)", " IS NOT NULL)", " IS NULL)")
	case choice == 1:
		return fmt.Sprintf("(%s %s (%s, %s))", g.leaf(kind), g.oneOf("IN", "NOT IN"), kind.literal(g.value(kind)), g.leaf(kind))
	case choice == 2 && kind == textKind:
		return "(" + g.leaf(kind) + g.oneOf(" LIKE '_%')", " ILIKE 'a%')", " NOT LIKE '%1')")
	case choice == 4 && g.oneIn(2):
		return fmt.Sprintf("(%s %s %s AND %s)", g.leaf(kind), g.oneOf("BETWEEN", "NOT BETWEEN"), g.leaf(kind), g.expression(kind, 0))
	case choice == 3:
		return fmt.Sprintf("(%s IS DISTINCT FROM %s)", g.leaf(kind), g.leaf(kind))
	}
	left, right := g.expression(kind, min(depth, 1)), g.leaf(kind)
	if left == right {
		right = kind.literal(g.value(kind))
	}
	return fmt.Sprintf("(%s %s %s)", left, g.comparison(), right)
}

func (g *queryGenerator) subqueryTest(kind valueKind) string {
	choice, left := g.IntN(9), g.leaf(kind)
	if choice < 2 {
		_, text := g.subquery([]valueKind{integerKind}, !g.oneIn(6))
		return g.oneOf("EXISTS ", "NOT EXISTS ") + text
	}
	if choice < 4 {
		return fmt.Sprintf("%s %s %s", left, g.oneOf(">", "<", ">=", "<=", "=", "<>"), g.scalar(kind))
	}
	if second := g.leaf(integerKind); choice == 8 && !strings.Contains(left+second, "(") {
		// DuckDB does not compare rows with NULLs as the standard does, so it is spelled out.
		not := g.oneOf("", "NOT ")
		_, text := g.subquery([]valueKind{kind, integerKind}, g.oneIn(3))
		exists := fmt.Sprintf("EXISTS (SELECT 1 FROM %s r WHERE (%s = r.c0 AND %s = r.c1)", text, left, second)
		return dialects(fmt.Sprintf("(%s, %s) %sIN %s", left, second, not, text),
			fmt.Sprintf("%sCASE WHEN %s) THEN TRUE WHEN %[2]s IS NULL) THEN NULL ELSE FALSE END", not, exists))
	}
	_, text := g.subquery([]valueKind{kind}, g.oneIn(2))
	if choice < 6 {
		return left + g.oneOf(" IN ", " NOT IN ") + text
	}
	return fmt.Sprintf("%s %s %s %s", left, g.oneOf(">", "<", ">=", "<=", "=", "<>"), g.oneOf("ANY", "ALL"), text)
}
