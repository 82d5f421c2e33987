package sql

import (
	"slices"
	"strings"

	"freshet/internal/types"
)

// kind parses the kind of object that follows CREATE, DROP or ALTER.
func (p *parser) kind(verb string) Kind {
	if p.accept("DYNAMIC") {
		p.expect("TABLE")
		return DynamicTable
	}
	kind := Kind(p.acceptAny("DATABASE", "SCHEMA", "WAREHOUSE", "TABLE", "VIEW", "SINK"))
	if kind == "" {
		if p.token.is("MATERIALIZED") {
			p.fail(Unsupported(p.token.Pos, verb+" MATERIALIZED VIEW").WithHint("use a DYNAMIC TABLE"))
		}
		p.refuse(verb+" %s", "RECURSIVE", "SECURE", "INDEX", "SEQUENCE", "FUNCTION", "PROCEDURE",
			"STREAM", "TASK", "STAGE", "PIPE", "ROLE", "USER", "SESSION", "ACCOUNT", "SYSTEM")
		p.expected("DATABASE, SCHEMA, WAREHOUSE, TABLE, DYNAMIC TABLE, VIEW or SINK")
	}
	return kind
}

func (p *parser) objectName(kind Kind) Name {
	parts := 3
	switch kind {
	case Database, Warehouse, Role:
		parts = 1
	case Schema:
		parts = 2
	}
	return p.name("a "+strings.ToLower(string(kind))+" name", parts)
}

func (p *parser) create() Statement {
	var c Create
	if p.accept("OR") {
		if c.OrAlter = p.accept("ALTER"); !c.OrAlter {
			p.expect("REPLACE")
			c.OrReplace = true
		}
	}
	kind := p.lifetimeAndKind(&c)
	if pos := p.token.Pos; p.accept("IF") {
		p.expect("NOT", "EXISTS")
		if c.IfNotExists = true; c.OrReplace {
			p.fail(Errorf(pos, "OR REPLACE and IF NOT EXISTS cannot be combined"))
		} else if c.OrAlter {
			p.fail(Errorf(pos, "OR ALTER and IF NOT EXISTS cannot be combined"))
		}
	}
	c.Name = p.objectName(kind)
	if p.at("CLONE") {
		return p.clone(kind, c)
	}
	switch kind {
	case Table:
		return p.createTable(c)
	case DynamicTable:
		return p.createDynamicTable(c)
	case View:
		return p.createView(c)
	case Sink:
		p.expect("FROM")
		s := &CreateSink{Create: c, From: p.tableName()}
		p.expect("WITH")
		s.With = p.withList()
		s.Properties = p.properties(nil)
		return s
	case Warehouse:
		p.accept("WITH")
		c.Properties = p.properties(nil)
		return &CreateWarehouse{Create: c}
	}
	c.Properties = p.properties(nil)
	if kind == Schema {
		return &CreateSchema{Create: c}
	}
	return &CreateDatabase{Create: c}
}

// lifetimeAndKind parses what CREATE makes, and for how long.
func (p *parser) lifetimeAndKind(c *Create) Kind {
	pos := p.token.Pos
	if p.token.is("LOCAL", "GLOBAL") && p.peek(1).is("TEMPORARY", "TEMP") {
		p.advance()
	}
	if c.Temporary = p.acceptAny("TEMPORARY", "TEMP", "VOLATILE") != ""; !c.Temporary {
		p.accept("TRANSIENT")
	}
	kind := p.kind("CREATE")
	if c.Temporary && kind != Table && kind != View {
		p.fail(Errorf(pos, "only a table or a view can be temporary"))
	}
	return kind
}

func (p *parser) createTable(c Create) Statement {
	s := &CreateTable{Create: c}
	var list columnList
	if p.token.is("CLUSTER") {
		s.Properties = p.clusterBy(nil)
	}
	if p.accept("LIKE") {
		s.Like = new(p.tableName())
	} else if p.at("(") {
		list = p.columnList()
		s.Columns, s.PrimaryKey, s.KeyTraits = list.columns, p.primaryKey(list), list.traits
	}
	s.Properties = p.properties(s.Properties)
	if p.accept("WITH") {
		s.With = p.withList()
		s.Properties = p.properties(s.Properties)
	}
	switch {
	case s.Like != nil:
	case p.accept("AS"):
		s.Query = p.query()
	case s.Columns == nil:
		p.expected("a list of columns or AS")
	case list.untyped != nil:
		p.fail(Errorf(list.untyped.Pos, "column %s needs a type", Quote(list.untyped.Name)))
	}
	return s
}

func (p *parser) createDynamicTable(c Create) Statement {
	s := &CreateDynamicTable{Create: c}
	if p.at("(") {
		list := p.columnList()
		if s.Columns = list.columns; list.constraint != nil {
			p.fail(Errorf(*list.constraint, "a dynamic table cannot declare defaults or constraints").
				WithHint("its key is derived from its query"))
		}
	}
	s.Properties = p.properties(nil)
	p.expect("AS")
	start := p.token.Pos
	s.Query = p.query()
	s.QueryText = p.textFrom(start)
	return s
}

func (p *parser) createView(c Create) Statement {
	s := &CreateView{Create: c}
	if p.at("(") {
		list := p.columnList()
		s.Columns = list.columns
		typed := slices.ContainsFunc(s.Columns, func(c ColumnDef) bool { return c.Type.Kind != types.Null })
		if typed || list.constraint != nil {
			p.fail(Errorf(c.Name.Pos, "a view can only name its columns").WithHint("cast them in its query"))
		}
	}
	s.Properties = p.properties(nil)
	p.expect("AS")
	start := p.token.Pos
	s.Query = p.query()
	s.QueryText = p.textFrom(start)
	return s
}

func (p *parser) drop() Statement {
	s := &Drop{Kind: p.kind("DROP"), IfExists: p.accept("IF", "EXISTS")}
	s.Name = p.objectName(s.Kind)
	behavior := p.acceptAny("CASCADE", "RESTRICT")
	s.Cascade, s.Restrict = behavior == "CASCADE", behavior == "RESTRICT"
	return s
}

func (p *parser) alter() Statement {
	pos := p.previous.Pos
	if p.accept("SOURCE") {
		ifExists := p.accept("IF", "EXISTS")
		return p.alterSource(p.tableName(), ifExists)
	}
	kind := p.kind("ALTER")
	ifExists := p.accept("IF", "EXISTS")
	if s := p.rename(kind, ifExists); s != nil {
		return s
	}
	if s := p.annotation(kind, ifExists); s != nil {
		return s
	}
	if (kind == Table || kind == DynamicTable) && p.atClustering() {
		return p.alterClustering(kind, ifExists)
	}
	if p.atProperties(kind) {
		return p.alterProperties(kind, ifExists)
	}
	switch kind {
	case Warehouse:
		s := &AlterWarehouse{IfExists: ifExists, Name: p.objectName(kind)}
		p.refuse("ALTER WAREHOUSE ... %s", "SUSPEND", "RESUME", "RENAME", "UNSET")
		p.expect("SET")
		if s.Properties = p.properties(nil); s.Properties == nil {
			p.expected("a property")
		}
		return s
	case Table:
		name := p.tableName()
		if p.atSourceOperation() {
			return p.alterSource(name, ifExists)
		}
		return p.alterTable(&AlterTable{IfExists: ifExists, Name: name})
	case Sink:
		return p.alterSink(p.objectName(kind), ifExists)
	case DynamicTable:
		s := &Refresh{IfExists: ifExists, Tables: commaList(p, p.tableName)}
		if len(s.Tables) == 1 {
			if control := p.controlDynamicTable(s.Tables[0], ifExists); control != nil {
				return control
			}
		}
		p.refuse("ALTER DYNAMIC TABLE ... %s", "RENAME", "SWAP", "DROP", "ADD")
		p.expect("REFRESH")
		s.Full = p.accept("FULL")
		return s
	}
	p.fail(Unsupported(pos, "ALTER "+string(kind)))
	return nil
}

// properties appends NAME = value pairs, parted by blanks or commas, to list.
func (p *parser) properties(list []Property) []Property {
	for p.token.isName() && p.token.kind == wordToken {
		if p.token.is("CLUSTER") {
			list = p.clusterBy(list)
			p.accept(",")
			continue
		}
		if p.atImmutableWhere() {
			list = p.immutableWhere(list)
			p.accept(",")
			continue
		}
		if !p.peek(1).is("=") {
			p.refuse("BACKFILL FROM", "BACKFILL")
			p.refuse("COPY GRANTS", "COPY")
			p.refuse("REFRESH USING", "REFRESH")
			if p.peek(1).is("(", "SELECT") {
				break
			}
		}
		list = p.property(list)
		p.accept(",")
	}
	return list
}

func (p *parser) withList() []Property {
	p.expect("(")
	list := p.property(nil)
	for p.accept(",") && !p.at(")") {
		list = p.property(list)
	}
	p.closeList()
	return list
}

func (p *parser) property(list []Property) []Property {
	name := p.word()
	property := Property{Pos: name.Pos, Name: strings.ToUpper(name.Name)}
	if slices.ContainsFunc(list, func(other Property) bool { return other.Name == property.Name }) {
		p.fail(Errorf(name.Pos, "%s is given twice", property.Name))
	}
	p.expect("=")
	switch {
	case p.accept("(", ")"):
		property.Kind = ListValue
	case p.at("("):
		property.Kind, property.List = ListValue, parenList(p, p.scalarText)
	default:
		property.Kind, property.Text = p.scalar()
	}
	return append(list, property)
}

func (p *parser) scalar() (ValueKind, string) {
	p.substituteLiteral()
	switch {
	case p.token.kind == stringToken:
		return StringValue, p.advance().text
	case p.token.kind == numberToken:
		return NumberValue, p.advance().text
	case p.token.is("-") && p.peek(1).kind == numberToken:
		p.advance()
		return NumberValue, "-" + p.advance().text
	case p.token.kind != wordToken && p.token.kind != quotedToken, p.token.is("AS"):
		p.expected("a value")
	}
	word := p.word()
	if p.token.is(".", "-") {
		p.fail(Errorf(word.Pos, "this value must be in single quotes"))
	}
	return WordValue, word.Name
}

func (p *parser) scalarText() string {
	_, text := p.scalar()
	return text
}
