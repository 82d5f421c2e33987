package sql

func (p *parser) atQuery() bool { return p.at("SELECT") || p.at("WITH") || p.at("VALUES") }

func (p *parser) query() *Query {
	defer p.ascend(p.descend())
	q := &Query{Pos: p.token.Pos}
	if p.accept("WITH") {
		if p.peek(1).isName() {
			p.refuse("WITH RECURSIVE", "RECURSIVE")
		}
		q.With = commaList(p, p.commonTable)
	}
	q.Body = p.body()
	p.finishQuery(q)
	return q
}

func (p *parser) commonTable() CommonTable {
	table := CommonTable{Alias: Alias{Ident: p.ident("a name for the WITH query")}}
	if p.at("(") {
		table.Alias.Columns = parenList(p, p.columnName)
	}
	p.expect("AS", "(")
	table.Query = p.query()
	p.expect(")")
	return table
}

// finishQuery parses what follows the first branch of q's body.
func (p *parser) finishQuery(q *Query) {
	var union *Union
	for p.at("UNION") {
		pos := p.advance().Pos
		all := p.acceptAny("ALL", "DISTINCT") == "ALL"
		p.refuse("UNION BY NAME", "BY")
		if union == nil || union.All != all {
			p.grow()
			union = &Union{Pos: pos, All: all, Branches: []Body{q.Body}}
			q.Body = union
		}
		union.Branches = append(union.Branches, p.body())
	}
	p.refuse("%s", "INTERSECT", "EXCEPT", "MINUS")
	q.OrderBy = p.orderBy()
	p.limit(q)
	if p.accept("OFFSET") {
		q.Offset = p.expr()
		p.acceptAny("ROW", "ROWS")
		p.limit(q)
	}
	p.refuse("FOR UPDATE", "FOR")
}

func (p *parser) limit(q *Query) {
	switch {
	case q.Limit != nil:
	case p.accept("LIMIT"):
		if !p.accept("ALL") {
			q.Limit = p.expr()
		}
	case p.accept("FETCH"):
		p.acceptAny("FIRST", "NEXT")
		q.Limit = &Literal{Pos: p.token.Pos, Kind: NumberLiteral, Text: "1"}
		if !p.token.is("ROW", "ROWS") {
			q.Limit = p.expr()
		}
		p.acceptAny("ROW", "ROWS")
		p.refuse("WITH TIES", "WITH")
		p.accept("ONLY")
	}
}

func (p *parser) orderBy() []OrderItem {
	if !p.accept("ORDER") {
		return nil
	}
	p.expect("BY")
	p.refuse("ORDER BY ALL", "ALL")
	return commaList(p, func() OrderItem {
		item := OrderItem{Expr: p.expr()}
		item.Descending = p.acceptAny("ASC", "DESC") == "DESC"
		item.NullsFirst = item.Descending
		if p.accept("NULLS") {
			if item.NullsFirst = p.accept("FIRST"); !item.NullsFirst {
				p.expect("LAST")
			}
		}
		return item
	})
}

func (p *parser) body() Body {
	switch {
	case p.accept("("):
		q := p.query()
		p.expect(")")
		return q
	case p.at("VALUES"):
		return p.values()
	}
	return p.selectBody()
}

func (p *parser) values() *Values {
	v := &Values{Pos: p.advance().Pos}
	for {
		pos := p.token.Pos
		row := parenList(p, p.valueOrDefault)
		if len(v.Rows) > 0 && len(row) != len(v.Rows[0]) {
			p.fail(Errorf(pos, "the rows of VALUES differ in length: this has %d and the first has %d", len(row), len(v.Rows[0])))
		}
		v.Rows = append(v.Rows, row)
		if !p.accept(",") {
			return v
		}
	}
}

func (p *parser) valueOrDefault() Expr {
	if p.token.is("DEFAULT") {
		return &Default{Pos: p.advance().Pos}
	}
	return p.expr()
}

func (p *parser) selectBody() *SelectBody {
	s := &SelectBody{Pos: p.token.Pos}
	p.expect("SELECT")
	if s.Distinct = p.acceptAny("DISTINCT", "ALL") == "DISTINCT"; p.token.is("ON") {
		p.fail(Unsupported(p.token.Pos, "DISTINCT ON").WithHint("use QUALIFY ROW_NUMBER() OVER (...) = 1"))
	}
	if p.token.is("TOP") && p.peek(1).kind == numberToken {
		p.fail(Unsupported(p.token.Pos, "TOP").WithHint("use LIMIT"))
	}
	s.Items = []SelectItem{p.selectItem()}
	for p.accept(",") && p.token.kind != endToken && !p.token.is("FROM", ")", ";", "UNION") {
		s.Items = append(s.Items, p.selectItem())
	}
	p.refuse("SELECT INTO", "INTO")
	if p.accept("FROM") {
		s.From = p.from()
	}
	s.Where = p.clause("WHERE")
	p.refuse("CONNECT BY", "CONNECT")
	if p.accept("GROUP") {
		p.expect("BY")
		if s.GroupByAll = p.accept("ALL"); !s.GroupByAll {
			s.GroupBy = commaList(p, p.groupItem)
		}
	}
	s.Having = p.clause("HAVING")
	p.refuse("a named window", "WINDOW")
	s.Qualify = p.clause("QUALIFY")
	return s
}

// clause parses an optional keyword and its condition.
func (p *parser) clause(keyword string) Expr {
	if p.accept(keyword) {
		return p.expr()
	}
	return nil
}

func (p *parser) groupItem() Expr {
	if p.at("ROLLUP", "(") || p.at("CUBE", "(") {
		p.refuse("%s", "ROLLUP", "CUBE")
	}
	if p.at("GROUPING", "SETS") {
		p.refuse("GROUPING SETS", "GROUPING")
	}
	return p.expr()
}

func (p *parser) selectItem() SelectItem {
	var item SelectItem
	start := p.token.Pos
	if p.accept("*") {
		item.Expr = &Star{Pos: start}
	} else {
		item.Expr = p.expr()
	}
	item.Text = p.textFrom(start)
	if _, star := item.Expr.(*Star); star {
		p.refuse("* %s", "EXCLUDE", "RENAME", "REPLACE", "ILIKE")
		return item
	}
	if p.accept("AS") {
		item.Alias = p.ident("an alias").Name
	} else if p.atBareAlias() {
		p.tried = append(p.tried, "FROM") // for the hint, should the alias be a slip
		item.Alias = p.word().Name
	}
	return item
}

func (p *parser) atBareAlias() bool {
	return p.token.kind == quotedToken || p.token.isName() && !opensClause(p.token.text)
}

func (p *parser) from() Source {
	defer p.ascend(p.descend())
	left := p.joins()
	for p.at(",") {
		p.grow()
		pos := p.advance().Pos
		left = &Join{Pos: pos, Left: left, Right: p.joins()}
	}
	return left
}

func (p *parser) joins() Source {
	left := p.source()
	for {
		join := &Join{Pos: p.token.Pos, Left: left}
		kind := p.acceptAny("NATURAL", "CROSS")
		p.refuse("%s JOIN", "LEFT", "RIGHT", "FULL", "OUTER", "ASOF", "SEMI", "ANTI")
		if inner := kind != "CROSS" && p.accept("INNER"); !inner && kind == "" && !p.at("JOIN") {
			return left
		}
		p.expect("JOIN")
		p.grow()
		join.Right, join.Natural = p.source(), kind == "NATURAL"
		switch {
		case kind != "":
		case p.accept("USING"):
			join.Using = parenList(p, p.columnName)
		default:
			join.On = p.clause("ON")
		}
		left = join
	}
}

func (p *parser) source() Source {
	pos := p.token.Pos
	p.refuse("LATERAL", "LATERAL")
	switch {
	case p.accept("("):
		return p.parenSource(pos)
	case p.at("VALUES"):
		query := &Query{Pos: pos, Body: p.values()}
		return &Subquery{Pos: pos, Query: query, Alias: p.alias()}
	case p.accept("TABLE"):
		p.expect("(")
		function := p.tableFunction(p.name("a table function", 3))
		p.expect(")")
		function.Alias = p.alias()
		return function
	}
	name := p.tableName()
	if p.token.is("(") {
		p.fail(Errorf(pos, "a table function must be inside TABLE(...)").WithHint("write TABLE(" + name.String() + "(...))"))
	}
	return &TableName{Name: name, Alias: p.alias()}
}

// parenSource parses a subquery or a join, from after its opening parenthesis.
func (p *parser) parenSource(pos Pos) Source {
	sub := &Subquery{Pos: pos}
	if p.atQuery() {
		sub.Query = p.query()
	} else {
		inner := p.from()
		first, ok := inner.(*Subquery)
		if !ok || first.Alias.Name != "" {
			p.expect(")")
			return inner
		}
		sub.Query = &Query{Pos: first.Pos, Body: first.Query}
		p.finishQuery(sub.Query)
	}
	p.expect(")")
	sub.Alias = p.alias()
	return sub
}

func (p *parser) tableFunction(name Name) *TableFunction {
	function := &TableFunction{Name: name}
	if name.Last() == "FLATTEN" {
		p.fail(Unsupported(name.Pos, "FLATTEN"))
	}
	if !p.accept("(", ")") {
		function.Args = parenList(p, func() Argument {
			arg := Argument{Pos: p.token.Pos}
			if p.peek(1).is("=>") {
				arg.Name = p.word().Name
				p.advance()
			}
			arg.Value = p.expr()
			return arg
		})
	}
	return function
}

func (p *parser) alias() Alias {
	if p.at("AT", "(") || p.at("BEFORE", "(") || p.at("CHANGES", "(") {
		p.refuse("time travel with %s", "AT", "BEFORE", "CHANGES")
	}
	alias := Alias{Ident: p.tableAlias()}
	if alias.Name != "" && p.token.is("(") {
		alias.Columns = parenList(p, p.columnName)
	}
	p.refuse("%s", "SAMPLE", "TABLESAMPLE", "PIVOT", "UNPIVOT", "MATCH_RECOGNIZE")
	return alias
}

func (p *parser) tableAlias() Ident {
	if p.accept("AS") || p.atBareAlias() {
		p.tried = append(p.tried, "WHERE", "JOIN", "INNER", "GROUP", "ORDER", "LIMIT", "HAVING", "QUALIFY", "UNION")
		return p.ident("an alias")
	}
	return Ident{}
}
