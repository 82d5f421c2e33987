package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"freshet/changelog"
	"freshet/internal/catalog"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// Script is the text of a file of statements.
type Script struct{ Name, Text string }

// ApplyPipeline runs scripts of definitions in such a way that running them again
// changes nothing: a CREATE is skipped if the very same statement made the object
// that has its name, and statements that cannot be repeated are refused before
// any has run. Each script starts in FRESHET.PUBLIC.
func (e *Engine) ApplyPipeline(ctx context.Context, scripts []Script) error {
	parsed := make([][]sql.Statement, len(scripts))
	for i, script := range scripts {
		statements, err := sql.Parse(script.Text)
		for _, statement := range statements {
			err = cmp.Or(err, checkRepeatable(statement))
		}
		if err != nil {
			return fmt.Errorf("%s:%w", script.Name, err)
		}
		parsed[i] = statements
	}
	for i, script := range scripts {
		session := e.NewSession("", defaultDatabase)
		out := logOutput{e.log.With("pipeline", script.Name)}
		for _, statement := range parsed[i] {
			if err := session.apply(ctx, statement, out); err != nil {
				return fmt.Errorf("%s:%w", script.Name, sql.At(statement.Source().Pos, err))
			}
		}
	}
	return nil
}

func checkRepeatable(statement sql.Statement) error {
	switch s := statement.(type) {
	case *sql.AlterTable:
		for _, edit := range s.Edits {
			if !edit.Optional && edit.Action != sql.SetType && edit.Action != sql.DropNotNull {
				return sql.Errorf(edit.Column.Pos, "a pipeline is applied at every start, so this change would be made twice").
					WithHint("write ADD COLUMN IF NOT EXISTS or DROP COLUMN IF EXISTS, or run this once with freshet sql")
			}
		}
	case *sql.Insert, *sql.Update, *sql.Delete, *sql.Merge, *sql.Truncate, *sql.Drop:
		return sql.Errorf(statement.Source().Pos, "a pipeline is applied at every start, so it cannot change rows or drop objects").
			WithHint("fill a table with CREATE TABLE AS, or run this once with freshet sql")
	}
	return nil
}

func (s *Session) apply(ctx context.Context, statement sql.Statement, out Output) error {
	var existing *catalog.Object
	kind, create := creates(statement)
	if kind != "" {
		existing, _ = findIn(s.engine.catalog.View(), s.scope, kind, create.Name) // Execute reports a bad name
	}
	if existing != nil && existing.Kind == kind {
		container := kind == sql.Database || kind == sql.Schema
		unchanged := existing.Text == statement.Source().Text && (existing.Select() == nil || slices.Equal(existing.Select().Scope, s.scope))
		switch {
		case container:
			s.enter(existing) // never replaced: that would drop all that it holds
			return nil
		case unchanged:
			return nil
		case !create.OrReplace && !create.IfNotExists:
			return errorAt(create.Name.Pos, codeDuplicateObject, "%s already exists with another definition", existing).
				WithHint("write OR REPLACE to replace it, or IF NOT EXISTS to keep it")
		}
	}
	_, err := s.Execute(ctx, statement, nil, out)
	return err
}

// creates returns what a statement creates. The kind is empty if it is no CREATE.
func creates(statement sql.Statement) (sql.Kind, sql.Create) {
	switch s := statement.(type) {
	case *sql.CreateDatabase:
		return sql.Database, s.Create
	case *sql.CreateSchema:
		return sql.Schema, s.Create
	case *sql.CreateWarehouse:
		return sql.Warehouse, s.Create
	case *sql.CreateTable:
		return sql.Table, s.Create
	case *sql.CreateDynamicTable:
		return sql.DynamicTable, s.Create
	case *sql.CreateView:
		return sql.View, s.Create
	case *sql.CreateSink:
		return sql.Sink, s.Create
	}
	return "", sql.Create{}
}

// logOutput logs notices and drops rows.
type logOutput struct{ log *slog.Logger }

func (logOutput) Columns([]types.Column) error { return nil }
func (logOutput) Rows(*changelog.Batch) error  { return nil }
func (o logOutput) Notice(text string)         { o.log.Info(text) }
