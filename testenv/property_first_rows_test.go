//go:build cgo

package testenv_test

import (
	"fmt"
	"slices"
)

// firstRows wraps a query in one that keeps some of its rows, by their order.
func (g *queryGenerator) firstRows(r relation, text string) string {
	defer g.enter("first rows")()
	defer func(scope []typedColumn) { g.scope = scope }(g.scope)
	g.scope = r.columns
	all, order, from := list(namesOf(r.columns)), g.order(r.columns), "("+text+") "+g.name("t")
	switch g.IntN(6) {
	case 0:
		on := pick(g.dice, r.columns).name
		return fmt.Sprintf("SELECT DISTINCT ON (%s) %s FROM %s ORDER BY %[1]s, %[4]s", on, all, from, order)
	case 1:
		return fmt.Sprintf("SELECT %s FROM (SELECT *, ROW_NUMBER() OVER (%sORDER BY %s) AS n FROM %s) %s WHERE %s AND %s",
			all, g.partition(), order, from, g.name("t"), g.oneOf("n = 1", "3 > n", "n = 2"), g.local())
	case 2:
		return fmt.Sprintf("SELECT %s FROM %s ORDER BY %s, %s %s", all, from, g.argument(g.orderedKind()), order, g.oneOf("LIMIT 2", "OFFSET 2", "LIMIT 0"))
	case 3:
		// The limit follows the order of a subquery, which DuckDB does not promise.
		where, limit := " WHERE "+g.local(), g.oneOf(" LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1")
		inner := fmt.Sprintf("SELECT %s FROM (SELECT * FROM %s ORDER BY %s%s) %s", all, from, order, g.oneOf("", " LIMIT 5"), g.name("t"))
		return inner + where + dialects("", " ORDER BY "+order) + limit
	}
	return g.readTwice(r, from)
}

// local returns a condition on the scope alone.
func (g *queryGenerator) local() string {
	defer func(outer []typedColumn, blocks int) { g.outer, g.blocks = outer, blocks }(g.outer, g.blocks)
	g.outer, g.blocks = nil, 0
	return g.condition(1)
}

// readTwice returns the rows of from. Freshet gets them by way of a WITH query that may
// choose any rows, and adds a wrong one if two readers of that differ.
func (g *queryGenerator) readTwice(r relation, from string) string {
	name, key := g.name("chosen"), pick(g.dice, r.columns).name
	chosen := g.oneOf(
		"SELECT * FROM "+from+" LIMIT 3",
		"SELECT * FROM "+from+" ORDER BY "+key+" LIMIT 2",
		"SELECT DISTINCT ON ("+key+") * FROM "+from,
		"SELECT * FROM "+from+" QUALIFY ROW_NUMBER() OVER (PARTITION BY "+key+" ORDER BY "+key+") <= 2")
	last := r.columns[len(r.columns)-1].name
	differs := fmt.Sprintf("SELECT * FROM %s one WHERE NOT EXISTS (SELECT 1 FROM %[1]s other WHERE one.%s IS NOT DISTINCT FROM other.%[2]s)", name, last)
	plain := "SELECT * FROM " + from
	return dialects(fmt.Sprintf("SELECT * FROM (WITH %s AS (%s) %s UNION ALL %s) %s", name, chosen, differs, plain, g.name("t")), plain)
}

// canOrder reports whether all of a relation's columns have an order.
func canOrder(r relation) bool { return !slices.Contains(kindsOf(r.columns), variantKind) }
