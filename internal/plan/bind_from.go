package plan

import (
	"slices"

	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// commonTables is a list of the WITH queries in sight, innermost first. Each
// sees only those after it.
type commonTables struct {
	sql.CommonTable
	outer *commonTables
}

// source binds a FROM clause.
func (b *binder) source(source sql.Source, with *commonTables) (Node, scope, error) {
	if b.sources++; b.sources > maxSources {
		return nil, nil, sql.Errorf(source.Position(), "the query has more than %d tables and joins", maxSources)
	}
	var node Node
	var table []string
	var alias sql.Alias
	var err error
	switch s := source.(type) {
	case *sql.Join:
		return b.join(s, with)
	case *sql.TableName:
		alias = s.Alias
		node, table, err = b.table(s, with)
	case *sql.Subquery:
		alias = s.Alias
		node, err = b.query(s.Query, with)
	case *sql.TableFunction:
		if isGenerator(s) {
			node, err = b.generator(s)
			return node, nil, err
		}
		alias, table = s.Alias, s.Parts
		node, err = b.tableFunction(s)
	}
	if err != nil {
		return nil, nil, err
	}
	columns, err := newScope(node, table, alias)
	return node, columns, err
}

// table binds a name in FROM, and returns the name that qualifies its columns.
func (b *binder) table(s *sql.TableName, with *commonTables) (Node, []string, error) {
	for ; with != nil && len(s.Parts) == 1; with = with.outer {
		if with.Alias.Name != s.Last() {
			continue
		}
		node, err := b.query(with.Query, with.outer)
		if err != nil {
			return nil, nil, err
		}
		columns, err := newScope(node, nil, with.Alias)
		renamed := project(node, references(node))
		for i, column := range columns {
			renamed.Schema[i].Name = column.name
		}
		return renamed, s.Parts, err
	}
	table, err := b.Resolver.Table(s.Name)
	if err != nil {
		return nil, nil, sql.At(s.Pos, err)
	}
	node, err := b.relation(s.Pos, table)
	return node, qualifiedName(s.Name, table), err
}

func (b *binder) relation(pos sql.Pos, table *Relation) (Node, error) {
	switch {
	case table.View != nil:
		return b.view(pos, table)
	case table.Rows == nil:
		b.tables[table.ID] = table
		return &Scan{Output: Output{table.Columns}, Table: table.ID, Name: table.Name, Select: sequence(len(table.Columns))}, nil
	case b.Dynamic:
		return nil, sql.Errorf(pos, "a dynamic table cannot read a system view")
	}
	return &Values{Output: Output{table.Columns}, Rows: table.Rows}, nil
}

func (b *binder) tableFunction(s *sql.TableFunction) (Node, error) {
	args := make([]Argument, len(s.Args))
	for i, arg := range s.Args {
		e, err := b.constants("an argument of " + s.Last()).bind(arg.Value)
		if err != nil {
			return nil, err
		}
		args[i] = Argument{Pos: arg.Pos, Name: arg.Name}
		if args[i].Value, err = b.evaluate(arg.Pos, e); err != nil {
			return nil, err
		}
	}
	table, err := b.Resolver.TableFunction(s.Name, args)
	if err != nil {
		return nil, sql.At(s.Pos, err)
	}
	return b.relation(s.Pos, table)
}

func isGenerator(source sql.Source) bool {
	function, ok := source.(*sql.TableFunction)
	return ok && slices.Equal(function.Parts, []string{"GENERATOR"})
}

// generator binds GENERATOR. Its column has no name: only SEQ4 and SEQ8 read it.
func (b *binder) generator(s *sql.TableFunction) (Node, error) {
	node := &Generator{Output: Output{[]types.Column{{Name: "SEQ", Type: types.Decimal(19, 0)}}}}
	for i, arg := range s.Args {
		if arg.Name == "TIMELIMIT" {
			return nil, sql.Unsupported(arg.Pos, "TIMELIMIT")
		}
		if arg.Name != "ROWCOUNT" || i > 0 {
			return nil, sql.Errorf(arg.Pos, "GENERATOR takes one argument").WithHint("write GENERATOR(ROWCOUNT => n)")
		}
		var err error
		if node.Count, err = b.rowCount("ROWCOUNT", arg.Value, 0); err != nil {
			return nil, err
		}
	}
	return node, nil
}

// join binds a join as a filtered cross product; orderJoins finds its keys.
func (b *binder) join(s *sql.Join, with *commonTables) (Node, scope, error) {
	left, leftScope, err := b.source(s.Left, with)
	if err != nil {
		return nil, nil, err
	}
	right, rightScope, err := b.source(s.Right, with)
	if err != nil {
		return nil, nil, err
	}
	for i, c := range rightScope {
		rightScope[i].column += width(left)
		sameTable := func(other scopeColumn) bool { return len(c.table) > 0 && slices.Equal(other.table, c.table) }
		if (i == 0 || !sameTable(rightScope[i-1])) && slices.ContainsFunc(leftScope, sameTable) {
			return nil, nil, sql.Errorf(s.Right.Position(), "%s is in FROM twice", sql.Quote(c.table...)).WithHint("give each its own alias")
		}
	}
	node := join(left, right, nil, nil)
	if s.Natural || len(s.Using) > 0 {
		return joinUsing(s, node, leftScope, rightScope)
	}
	k := b.newBlock(node, append(leftScope, rightScope...))
	err = k.restrict("ON", conjuncts(s.On))
	return k.node, k.scope, err
}

// joinUsing equates columns of the same name. The left one of each pair stands
// for both, and comes first in *.
func joinUsing(s *sql.Join, node Node, left, right scope) (Node, scope, error) {
	shared := slices.Clone(s.Using)
	for _, c := range left {
		if s.Natural && !c.hidden && len(right.find(sql.Name{Parts: []string{c.name}})) > 0 {
			shared = append(shared, sql.Ident{Pos: s.Pos, Name: c.name})
		}
	}
	var merged scope
	for _, ident := range shared {
		name := sql.Name{Pos: ident.Pos, Parts: []string{ident.Name}}
		if len(merged.find(name)) > 0 {
			return nil, nil, sql.Errorf(ident.Pos, "column %s is given twice", name)
		}
		l, err := left.resolve(name)
		if err != nil {
			return nil, nil, err
		}
		r, err := right.resolve(name)
		if err != nil {
			return nil, nil, err
		}
		equal, err := expr.Call("=", reference(node, left[l].column), reference(node, right[r].column))
		if err != nil {
			return nil, nil, sql.At(ident.Pos, err)
		}
		node, merged = filter(node, equal), append(merged, left[l])
		left, right[r].hidden = slices.Delete(left, l, l+1), true
	}
	return node, slices.Concat(merged, left, right), nil
}
