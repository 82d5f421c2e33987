//go:build cgo

package testenv_test

import (
	"fmt"
	"slices"
	"strings"
)

// maxQuerySize bounds relation.size, so that joins of joins stay small.
const maxQuerySize = 16

// twoDecimals keeps all decimals at one scale: where two meet at 38 digits, DuckDB
// rounds to the coarser.
const twoDecimals = "::DECIMAL(24,2)"

// queryGenerator writes random queries that mean the same in Freshet and DuckDB.
type queryGenerator struct {
	dice
	inputs []relation
	scope  []typedColumn // what expressions may read
}

// query returns a query and its result. If kinds is not nil, the columns have those kinds.
func (g *queryGenerator) query(depth int, kinds []valueKind) (relation, string) {
	if depth > 0 && g.oneIn(6) {
		result, first := g.query(depth-1, kinds)
		kinds = nil
		for _, c := range result.columns {
			kinds = append(kinds, c.kind)
		}
		other, second := g.query(depth-1, kinds)
		result.size += other.size
		return result, first + " UNION ALL " + second
	}
	from, size := g.from(depth)
	if g.oneIn(3) {
		from += " WHERE " + g.condition(2)
	}
	var items []typedColumn // named by their expressions
	var distinct, tail string
	switch shape := g.IntN(6); {
	case kinds != nil:
		for _, kind := range kinds {
			items = append(items, typedColumn{g.expression(kind, 1), kind})
		}
	case shape < 2:
		items, tail = g.grouping()
		size = 1
	case shape == 2:
		items, tail = g.dedup()
		size = 1
	case shape == 3:
		items, distinct = g.items(1+g.IntN(3), valueKinds), "DISTINCT "
	default:
		items = g.items(2+g.IntN(4), valueKinds)
	}
	result, list := relation{size: size}, make([]string, len(items))
	for i, item := range items {
		result.columns = append(result.columns, typedColumn{fmt.Sprint("c", i), item.kind})
		list[i] = fmt.Sprintf("%s AS c%d", item.name, i)
	}
	return result, "SELECT " + distinct + strings.Join(list, ", ") + " FROM " + from + tail
}

// from joins up to three sources and makes their columns the scope.
func (g *queryGenerator) from(depth int) (text string, size int) {
	var scope []typedColumn
	for i := range 1 + g.IntN(3) {
		source := pick(g.dice, g.inputs)
		if depth > 0 && g.oneIn(3) {
			var inner string
			source, inner = g.query(depth-1, nil)
			source.name = "(" + inner + ")"
		}
		var columns []typedColumn
		for _, c := range source.columns {
			columns = append(columns, typedColumn{fmt.Sprintf("t%d.%s", i, c.name), c.kind})
		}
		if i == 0 {
			text, size, scope = source.name+" t0", source.size, columns
			continue
		}
		keys := g.joinKeys(scope, columns)
		if keys == "" || 3*size*source.size > maxQuerySize {
			continue
		}
		size, scope = 3*size*source.size, append(scope, columns...)
		if g.scope = scope; g.oneIn(4) {
			keys += " AND " + g.condition(1)
		}
		text += fmt.Sprintf(" JOIN %s t%d ON %s", source.name, i, keys)
	}
	g.scope = scope
	return text, size
}

// joinKeys returns one or two equalities, or nothing if no columns pair up.
func (g *queryGenerator) joinKeys(left, right []typedColumn) string {
	var pairs []string
	for _, a := range left {
		for _, b := range right {
			if a.kind == b.kind && a.kind != booleanKind || a.kind == decimalKind && b.kind == integerKind && g.oneIn(4) {
				pairs = append(pairs, a.name+" = "+b.name)
			}
		}
	}
	switch {
	case len(pairs) == 0:
		return ""
	case g.oneIn(6):
		return pick(g.dice, pairs) + " AND " + pick(g.dice, pairs)
	}
	return pick(g.dice, pairs)
}

// kindBelow returns the kind of some column in scope, if that is below limit.
func (g *queryGenerator) kindBelow(limit valueKind) valueKind {
	if kind := pick(g.dice, g.scope).kind; kind < limit {
		return kind
	}
	return integerKind
}

func (g *queryGenerator) items(count int, limit valueKind) []typedColumn {
	items := make([]typedColumn, count)
	for i := range items {
		kind := g.kindBelow(limit)
		items[i] = typedColumn{g.expression(kind, g.IntN(3)), kind}
	}
	return items
}

func (g *queryGenerator) grouping() (items []typedColumn, tail string) {
	items = g.items(g.IntN(3), valueKinds)
	tail = []string{"", " GROUP BY 1", " GROUP BY 1, 2"}[len(items)]
	for range 1 + g.IntN(4) {
		items = append(items, g.aggregate())
	}
	if g.oneIn(3) {
		test := g.aggregate()
		tail += fmt.Sprintf(" HAVING %s %s %s", test.name, g.comparison(), test.kind.literal(g.value(test.kind)))
	}
	return items, tail
}

func (g *queryGenerator) aggregate() typedColumn {
	kind, distinct := g.kindBelow(variantKind), pick(g.dice, []string{"", "", "DISTINCT "})
	argument := g.expression(kind, g.IntN(2))
	switch choice := g.IntN(8); {
	case choice == 0:
		return typedColumn{"COUNT(*)", integerKind}
	case choice == 1:
		return typedColumn{"COUNT(" + distinct + argument + ")", integerKind}
	case choice == 2 && kind == integerKind:
		return typedColumn{"AVG(" + argument + ")" + twoDecimals, decimalKind}
	case choice < 6 && slices.Contains([]valueKind{integerKind, decimalKind, wideKind, floatKind}, kind):
		return typedColumn{"SUM(" + distinct + argument + ")", kind}
	}
	return typedColumn{pick(g.dice, []string{"MIN(", "MAX("}) + argument + ")", kind}
}

// dedup orders by every column that it selects, so that ties cannot show.
func (g *queryGenerator) dedup() (items []typedColumn, tail string) {
	var partition, order []string
	for _, at := range g.Perm(len(g.scope)) {
		switch c := g.scope[at]; {
		case len(partition) == 0 || len(partition) == 1 && len(order) > 0 && g.oneIn(4):
			items, partition = append(items, c), append(partition, c.name)
		case c.kind != variantKind && len(order) < 3:
			direction := pick(g.dice, []string{"", " DESC"}) + pick(g.dice, []string{"", " NULLS FIRST", " NULLS LAST"})
			items, order = append(items, c), append(order, c.name+direction)
		}
	}
	if len(order) == 0 {
		return items, ""
	}
	return items, fmt.Sprintf(" QUALIFY ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s) = 1", strings.Join(partition, ", "), strings.Join(order, ", "))
}

// leaf returns a column of a kind, or now and then a literal.
func (g *queryGenerator) leaf(kind valueKind) string {
	matching := slices.DeleteFunc(slices.Clone(g.scope), func(c typedColumn) bool { return c.kind != kind })
	if len(matching) == 0 || g.oneIn(10) {
		return kind.literal(g.value(kind))
	}
	return pick(g.dice, matching).name
}

// forms lists expressions by their result. A letter in braces is an operand:
// {x} has the result's kind, {i} is an integer, {t} text, {d} a date and {c} a condition.
var forms = [valueKinds][]string{
	integerKind:   {"({x} + {x})", "({x} - {x})", "({x} % 7 * ({x} % 5))", "ABS({x})", "LENGTH({t})", "YEAR({d})"},
	textKind:      {"({x} || {x})", "UPPER({x})", "LEFT({x}, 2)", "({i})::VARCHAR"},
	decimalKind:   {"({x} + {x})", "({x} * 3)", "ROUND({x}, 1)" + twoDecimals},
	wideKind:      {"({x} + {x})", "({x} - {i})"},
	floatKind:     {"({x} + {x})", "({x} * 2)"},
	booleanKind:   {"({c})"},
	timestampKind: {"({d})::TIMESTAMP"},
}

func (g *queryGenerator) expression(kind valueKind, depth int) string {
	if depth == 0 {
		return g.leaf(kind)
	}
	form := pick(g.dice, append([]string{"COALESCE({x}, {x})", "CASE WHEN {c} THEN {x} ELSE {x} END", "NULLIF({x}, {x})"}, forms[kind]...))
	operands := map[byte]valueKind{'x': kind, 'i': integerKind, 't': textKind, 'd': dateKind}
	parts := strings.Split(form, "{")
	for i, part := range parts[1:] {
		if part[0] == 'c' {
			parts[i+1] = g.condition(depth-1) + part[2:]
		} else {
			parts[i+1] = g.expression(operands[part[0]], g.IntN(depth)) + part[2:]
		}
	}
	return strings.Join(parts, "")
}

func (g *queryGenerator) comparison() string {
	return pick(g.dice, []string{"<>", "<", "<=", ">", ">=", ">=", "IS DISTINCT FROM"})
}

func (g *queryGenerator) condition(depth int) string {
	kind := g.kindBelow(variantKind)
	switch choice := g.IntN(10); {
	case choice < 3 && depth > 0:
		return "(" + g.condition(depth-1) + pick(g.dice, []string{" AND ", " OR ", " OR NOT "}) + g.condition(depth-1) + ")"
	case choice == 3:
		return "(" + g.leaf(kind) + pick(g.dice, []string{" IS NULL)", " IS NOT NULL)", " IS NOT NULL)"})
	case choice == 4:
		return fmt.Sprintf("(%s %s (%s, %s))", g.leaf(kind), pick(g.dice, []string{"IN", "NOT IN", "NOT IN"}), kind.literal(g.value(kind)), g.leaf(kind))
	case choice == 5 && kind == textKind:
		return "(" + g.leaf(kind) + pick(g.dice, []string{" LIKE '_%')", " ILIKE 'a%')", " NOT LIKE '%1')"})
	}
	return fmt.Sprintf("(%s %s %s)", g.expression(kind, min(depth, 1)), g.comparison(), g.leaf(kind))
}
