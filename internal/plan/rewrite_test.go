package plan

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// TestRewritesKeepResults runs random queries as bound and as rewritten. The
// rows must be the same, no guarded division may start to fail, and a derived
// key must be unique.
func TestRewritesKeepResults(t *testing.T) {
	c := newCatalog(t, shop)
	compared := 0
	for seed := range uint64(2000) {
		g := &queryMaker{Rand: rand.New(rand.NewPCG(seed, 0)), fallibleKeys: seed%4 == 0}
		text := g.query(2)
		query, err := sql.ParseQuery(text)
		if err != nil {
			t.Fatalf("seed %d: %s: %v", seed, text, err)
		}
		bound, err := newBinder(Options{Resolver: c}).query(query, nil)
		if err != nil {
			t.Fatalf("seed %d: %s: %v", seed, text, err)
		}
		p, err := Bind(query, Options{Resolver: c})
		if err != nil {
			t.Fatal(err)
		}
		checkTypes(t, text, p)
		naive := &interpreter{tables: g.tables(*c)}
		rewritten := &interpreter{tables: naive.tables}
		want, got := naive.run(bound), rewritten.run(p.Root)
		if naive.failed || rewritten.failed && g.fallibleKeys {
			continue
		}
		slices.SortFunc(want, slices.Compare)
		slices.SortFunc(got, slices.Compare)
		if rewritten.failed || !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: %s\n%sgot %v, failed %t\nwant %v", seed, text, Explain(p), got, rewritten.failed, want)
		}
		if p.HasKey && len(partition(got, p.Key)) != len(got) {
			t.Fatalf("seed %d: %s\n%sthe key repeats in %v", seed, text, Explain(p), got)
		}
		compared += min(len(got), 1)
	}
	if compared < 500 {
		t.Errorf("only %d queries gave rows to compare", compared)
	}
}

// queryMaker writes queries whose columns are all A, B and C.
type queryMaker struct {
	*rand.Rand
	// fallibleKeys allows join keys that can fail, for which conditions are
	// tested even if the other side turns out to be empty.
	fallibleKeys bool
}

func (g *queryMaker) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *queryMaker) query(depth int) string {
	var from string
	sources := 1 + g.IntN(3)
	for i := range sources {
		source := g.oneOf("t", "u", "v")
		if depth > 0 && g.IntN(3) == 0 {
			source = "(" + g.query(depth-1) + ")"
		}
		source += fmt.Sprintf(" s%d (a, b, c)", i)
		switch {
		case i == 0:
			from = source
		case g.IntN(3) == 0:
			from += " CROSS JOIN " + source
		default:
			from += " JOIN " + source + " ON " + g.condition(i+1)
		}
	}
	if from = " FROM " + from; g.IntN(2) == 0 {
		from += " WHERE " + g.condition(sources)
	}
	a, b, c := g.value(sources), g.value(sources), g.value(sources)
	plain := fmt.Sprintf("SELECT %s a, %s b, %s c%s", a, b, c, from)
	switch g.IntN(8) {
	case 0:
		return fmt.Sprintf("SELECT %s a, %s b, MAX(%s) c%s GROUP BY 1, 2", a, b, c, from)
	case 1:
		return fmt.Sprintf("SELECT COUNT(*) a, COUNT(%s) b, MAX(%s) c%s", b, c, from)
	case 2:
		return strings.Replace(plain, "SELECT", "SELECT DISTINCT", 1)
	case 3:
		return fmt.Sprintf("%s QUALIFY ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s DESC, %s) = 1", plain, a, b, c)
	case 4:
		return plain + g.oneOf(" UNION ALL", " UNION") + " SELECT * FROM t"
	case 5:
		return plain + " ORDER BY 2, 3 DESC, 1 LIMIT 3"
	}
	return plain
}

func (g *queryMaker) column(sources int) string {
	return fmt.Sprintf("s%d.%s", g.IntN(sources), g.oneOf("a", "a", "b", "c"))
}

func (g *queryMaker) value(sources int) string {
	column := g.column(sources)
	if g.fallibleKeys && g.IntN(3) == 0 {
		return column + " + 1"
	}
	return g.oneOf(column, column, column, "COALESCE("+column+", "+g.column(sources)+")")
}

func (g *queryMaker) condition(sources int) string {
	var parts []string
	for range 1 + g.IntN(2) {
		a, b := g.value(sources), g.value(sources)
		parts = append(parts, g.oneOf(a+" = "+b, a+" = "+b, a+" = "+b, a+" <= "+b, a+" <> 0", "6 / ("+a+") > 1", "TRUE"))
	}
	return strings.Join(parts, " AND ")
}

// null stands for NULL among the small whole numbers of the test's rows.
const null = 99

func (g *queryMaker) tables(c catalog) map[uint64][][]int64 {
	tables := map[uint64][][]int64{}
	for _, table := range c {
		var rows [][]int64
		for range 5 {
			row := make([]int64, len(table.Columns))
			for i, column := range table.Columns {
				if row[i] = g.Int64N(3); !column.NotNull && g.IntN(6) == 0 {
					row[i] = null
				}
			}
			if more := append(rows, row); !table.HasKey || len(partition(more, table.Key)) == len(more) {
				rows = more
			}
		}
		tables[table.ID] = rows
	}
	return tables
}

// interpreter runs a plan in the plainest way.
type interpreter struct {
	tables map[uint64][][]int64
	failed bool
}

func (in *interpreter) run(n Node) (out [][]int64) {
	var rows [][]int64
	if inputs := n.Inputs(); len(inputs) > 0 {
		rows = in.run(inputs[0])
	}
	switch n := n.(type) {
	case *Scan:
		for _, row := range in.tables[n.Table] {
			out = append(out, elements(row, n.Select))
		}
	case *Values:
		return make([][]int64, n.Rows.Len())
	case *Filter:
		kept, faults := expr.Select(n.Condition, &expr.Env{}, batchOf(n.Input, rows))
		in.failed = in.failed || len(faults) > 0
		for _, i := range kept {
			out = append(out, rows[i])
		}
	case *Project:
		out = make([][]int64, len(rows))
		batch := batchOf(n.Input, rows)
		for _, e := range n.Exprs {
			v, faults := e.Eval(&expr.Env{}, batch)
			in.failed = in.failed || len(faults) > 0
			for i := range out {
				if out[i] = append(out[i], int64(v.Int128(i).LowBits())); v.IsNull(i) {
					out[i][len(out[i])-1] = null
				}
			}
		}
	case *Join:
		for _, right := range in.run(n.Right) {
			for _, left := range rows {
				if key := elements(left, n.LeftKeys); !slices.Contains(key, null) && slices.Equal(key, elements(right, n.RightKeys)) {
					out = append(out, elements(slices.Concat(left, right), n.Select))
				}
			}
		}
	case *Aggregate:
		return aggregate(n, rows)
	case *Dedup:
		for _, group := range partition(rows, n.PartitionBy) {
			out = append(out, ordered(group, n.OrderBy)[0])
		}
	case *Sort:
		return ordered(rows, n.OrderBy)[:min(int(n.Limit), len(rows))]
	case *UnionAll:
		for _, branch := range n.Branches[1:] {
			rows = slices.Concat(rows, in.run(branch))
		}
		return rows
	}
	return out
}

func aggregate(n *Aggregate, rows [][]int64) (out [][]int64) {
	groups := partition(rows, n.GroupBy)
	if len(n.GroupBy) == 0 {
		groups = map[string][][]int64{"": rows}
	}
	for _, group := range groups {
		var row []int64
		if len(group) > 0 {
			row = elements(group[0], n.GroupBy)
		}
		for _, call := range n.Calls {
			var values []int64
			for _, member := range group {
				if call.Func != CountRows && member[call.Arg] != null {
					values = append(values, member[call.Arg])
				}
			}
			switch {
			case call.Func == CountRows:
				row = append(row, int64(len(group)))
			case call.Func == Count:
				row = append(row, int64(len(values)))
			case len(values) == 0:
				row = append(row, null)
			default:
				row = append(row, slices.Max(values))
			}
		}
		out = append(out, row)
	}
	return out
}

func partition(rows [][]int64, columns []int) map[string][][]int64 {
	groups := map[string][][]int64{}
	for _, row := range rows {
		key := fmt.Sprint(elements(row, columns))
		groups[key] = append(groups[key], row)
	}
	return groups
}

func ordered(rows [][]int64, order []changelog.Field) [][]int64 {
	return slices.SortedFunc(slices.Values(rows), func(a, b []int64) int {
		for _, field := range order {
			if sign := cmp.Compare(a[field.Column], b[field.Column]); sign != 0 && field.Descending {
				return -sign
			} else if sign != 0 {
				return sign
			}
		}
		return slices.Compare(a, b)
	})
}

func batchOf(n Node, rows [][]int64) *changelog.Batch {
	b := changelog.NewBatch(types.OfColumns(n.Columns()), len(rows))
	b.Weights = changelog.Weights(len(rows), 1)
	for _, row := range rows {
		for i, value := range row {
			if value == null {
				b.Columns[i].AppendNull()
			} else {
				b.Columns[i].AppendInt(value)
			}
		}
	}
	return b
}
