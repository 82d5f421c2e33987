package plan

import (
	"slices"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// query binds a query. Firsts are the names of its columns that its reader
// requires to be 1, which makes a Dedup of a ROW_NUMBER under such a name.
func (b *binder) query(q *sql.Query, with *commonTables, firsts []string) (Node, error) {
	for i, table := range q.With {
		if slices.ContainsFunc(q.With[:i], func(other sql.CommonTable) bool { return other.Alias.Name == table.Alias.Name }) {
			return nil, sql.Errorf(table.Alias.Pos, "WITH defines %s twice", sql.Quote(table.Alias.Name))
		}
		with = &commonTables{table, with}
	}
	if q.Limit != nil || q.Offset != nil {
		firsts = nil
	}
	if body, ok := q.Body.(*sql.SelectBody); ok {
		return b.selectBody(body, q, with, firsts)
	}
	node, err := b.body(q.Body, with)
	if err != nil {
		return nil, err
	}
	columns, err := newScope(node, nil, sql.Alias{})
	if err != nil {
		return nil, err
	}
	k := b.newBlock(node, columns)
	if err := k.listItems([]sql.SelectItem{{Expr: &sql.Star{Pos: q.Pos}}}); err != nil {
		return nil, err
	}
	return k.output(q, false)
}

func (b *binder) body(body sql.Body, with *commonTables) (Node, error) {
	switch body := body.(type) {
	case *sql.Query:
		return b.query(body, with, nil)
	case *sql.SetOperation:
		return b.union(body, with)
	case *sql.Values:
		return b.values(body)
	}
	return b.query(&sql.Query{Pos: body.Position(), Body: body}, with, nil)
}

func (b *binder) union(u *sql.SetOperation, with *commonTables) (Node, error) {
	node := &UnionAll{}
	for _, body := range u.Branches {
		branch, err := b.body(body, with)
		if err != nil {
			return nil, err
		}
		if node.Branches = append(node.Branches, branch); node.Schema == nil {
			node.Schema = slices.Clone(branch.Columns())
		}
		if width(branch) != width(node) {
			return nil, sql.Errorf(body.Position(), "this branch of UNION has %s but the first has %d", count(width(branch), "column"), width(node))
		}
		for i, column := range branch.Columns() {
			if node.Schema[i].Type, err = expr.CommonType(node.Schema[i].Type, column.Type); err != nil {
				return nil, sql.Errorf(body.Position(), "column %s of UNION: %w", sql.Quote(node.Schema[i].Name), err)
			}
		}
	}
	for i, branch := range node.Branches {
		exprs := references(branch)
		for j, column := range node.Schema {
			var err error
			if exprs[j], err = expr.Cast(exprs[j], column.Type); err != nil {
				return nil, sql.At(u.Branches[i].Position(), err)
			}
		}
		node.Branches[i] = project(branch, exprs)
	}
	if u.All {
		return node, nil
	}
	return distinct(node), nil
}

// selectBody binds one SELECT in the order that its clauses take effect.
func (b *binder) selectBody(s *sql.SelectBody, q *sql.Query, with *commonTables, firsts []string) (Node, error) {
	k := b.newBlock(oneRow(), nil)
	var err error
	if s.From != nil {
		if k.node, k.scope, err = b.source(s.From, with, firstNames(s.Where)); err != nil {
			return nil, err
		}
		k.generated = isGenerator(s.From)
	}
	if err := k.listItems(s.Items); err != nil {
		return nil, err
	}
	if err := k.restrict("WHERE", conjuncts(s.Where)); err != nil {
		return nil, err
	}
	if k, err = k.group(s, q.OrderBy); err != nil {
		return nil, err
	}
	if err := k.restrict("HAVING", conjuncts(s.Having)); err != nil {
		return nil, err
	}
	if err := k.qualify(s.Qualify, firsts); err != nil {
		return nil, err
	}
	return k.output(q, s.Distinct)
}

// output computes the select list and applies DISTINCT, ORDER BY and LIMIT.
func (k *block) output(q *sql.Query, unique bool) (Node, error) {
	k.clause = selectList
	exprs := make([]expr.Expr, len(k.items))
	for i, item := range k.items {
		var err error
		if exprs[i], err = k.bindItem(item); err != nil {
			return nil, err
		}
	}
	k.clause = "ORDER BY"
	order := make([]changelog.Field, len(q.OrderBy))
	for i, by := range q.OrderBy {
		e, err := k.orderKey(by.Expr, exprs)
		if err != nil {
			return nil, err
		}
		text := e.String()
		column := slices.IndexFunc(exprs, func(other expr.Expr) bool { return other.String() == text })
		if column < 0 && unique {
			return nil, sql.Errorf(by.Expr.Position(), "with DISTINCT, ORDER BY may use only what is in the select list")
		}
		if column < 0 {
			column, exprs = len(exprs), append(exprs, e)
		}
		if order[i], err = orderField(by, column, e.Type()); err != nil {
			return nil, err
		}
	}
	projected := project(k.node, exprs)
	for i, item := range k.items {
		projected.Schema[i].Name = item.name
	}
	var node Node = projected
	if unique {
		node = distinct(node)
	}
	node, err := k.sort(node, order, q)
	if err != nil {
		return nil, err
	}
	return pick(node, sequence(len(k.items))), nil
}

// orderKey binds an entry of ORDER BY, where a position or a bare name means a
// column of the output before it means anything else.
func (k *block) orderKey(e sql.Expr, outputs []expr.Expr) (expr.Expr, error) {
	if position, ok, err := k.ordinal(e); ok || err != nil {
		return outputs[position], err
	}
	var found expr.Expr
	if name, ok := e.(*sql.ColumnName); ok && len(name.Parts) == 1 {
		for i, item := range k.items {
			if item.name != name.Last() {
				continue
			}
			if found != nil && found.String() != outputs[i].String() {
				return nil, sql.Errorf(name.Pos, "the select list has two columns named %s", name).WithHint("order by a position")
			}
			found = outputs[i]
		}
	}
	if found != nil {
		return found, nil
	}
	return k.bind(e)
}

func orderField(by sql.OrderItem, column int, t types.Type) (changelog.Field, error) {
	field := changelog.Field{Column: column, Descending: by.Descending, NullsLow: by.NullsFirst != by.Descending}
	return field, requireOrder(by.Expr.Position(), t)
}

func requireOrder(pos sql.Pos, t types.Type) error {
	if t.Kind == types.Variant {
		return sql.Errorf(pos, "VARIANT values have no order").WithHint("cast them, as in v:price::NUMBER")
	}
	return nil
}

func (b *binder) sort(input Node, order []changelog.Field, q *sql.Query) (Node, error) {
	node := &Sort{Output: Output{input.Columns()}, Input: input, OrderBy: order}
	var err error
	if node.Limit, err = b.rowCount("LIMIT", q.Limit, -1); err != nil {
		return nil, err
	}
	if node.Offset, err = b.rowCount("OFFSET", q.Offset, 0); err != nil {
		return nil, err
	}
	if node.Limit < 0 && node.Offset == 0 && (len(order) == 0 || b.Dynamic) {
		return input, nil
	}
	if b.Dynamic && len(order) == 0 {
		// Every refresh, and VERIFY, must choose the same rows.
		node.OrderBy = changelog.Ascending(sequence(width(input))...)
	}
	return node, nil
}
