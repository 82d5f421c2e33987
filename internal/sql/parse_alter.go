package sql

// alterTable parses what follows ALTER TABLE name: a list of edits, in which one
// that has no verb takes that of the one before.
func (p *parser) alterTable(s *AlterTable) Statement {
	p.refuse("ALTER TABLE ... %s", "SET", "UNSET", "SWAP")
	var verb string
	for more := true; more; more = p.accept(",") {
		if next := p.acceptAny("ADD", "DROP", "RENAME", "ALTER", "MODIFY"); next != "" {
			verb = next
		}
		switch verb {
		case "ADD":
			s.Edits = append(s.Edits, p.addColumn())
		case "DROP":
			p.refuse("changing a table's constraints", "CONSTRAINT", "PRIMARY")
			p.accept("COLUMN")
			optional := p.accept("IF", "EXISTS")
			s.Edits = append(s.Edits, ColumnEdit{Action: DropColumn, Optional: optional, Column: p.editedColumn()})
		case "RENAME":
			p.refuse("ALTER TABLE ... RENAME %s", "TO", "CONSTRAINT")
			p.expect("COLUMN")
			edit := ColumnEdit{Action: RenameColumn, Column: p.editedColumn()}
			p.expect("TO")
			edit.NewName = p.columnName()
			s.Edits = append(s.Edits, edit)
		case "ALTER", "MODIFY":
			if p.at("(") {
				s.Edits = append(s.Edits, parenList(p, p.alterColumn)...)
			} else {
				s.Edits = append(s.Edits, p.alterColumn())
			}
		default:
			p.expected("ADD, DROP, RENAME or ALTER")
		}
	}
	return s
}

func (p *parser) editedColumn() (column ColumnDef) {
	name := p.columnName()
	column.Pos, column.Name = name.Pos, name.Name
	return column
}

func (p *parser) addColumn() ColumnEdit {
	p.refuse("changing a table's constraints", "CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN")
	p.accept("COLUMN")
	optional := p.accept("IF", "NOT", "EXISTS")
	var list columnList
	p.column(&list)
	switch column := list.columns[0]; {
	case list.untyped != nil:
		p.fail(Errorf(column.Pos, "column %s needs a type", Quote(column.Name)))
	case list.key != nil:
		p.fail(Unsupported(column.Pos, "changing a table's constraints"))
	}
	return ColumnEdit{Action: AddColumn, Optional: optional, Column: list.columns[0]}
}

func (p *parser) alterColumn() ColumnEdit {
	p.accept("COLUMN")
	edit := ColumnEdit{Action: SetType, Column: p.editedColumn()}
	switch {
	case p.accept("DROP", "NOT", "NULL"):
		edit.Action = DropNotNull
		return edit
	case p.accept("SET", "DATA", "TYPE"), p.accept("TYPE"):
	case p.token.is("SET", "DROP", "UNSET", "NOT", "COMMENT"):
		p.fail(Unsupported(p.token.Pos, "this change to a column").WithHint("there are SET DATA TYPE and DROP NOT NULL"))
	}
	edit.Column.Type = p.dataType()
	return edit
}
