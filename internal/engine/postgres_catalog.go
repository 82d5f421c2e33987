package engine

import (
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/pgcatalog"
	"freshet/internal/plan"
	"freshet/internal/sql"
)

// Translate returns a client's script as the parser should see it: with strings respelled
// if standard_conforming_strings is on, and with queries of pg_catalog put into the dialect.
func (s *Session) Translate(script string) string {
	if s.Setting(StandardStrings) == "on" {
		script = sql.EscapeBackslashes(script)
	}
	return pgcatalog.Translate(script, func(name string) bool {
		object, _ := s.engine.catalog.View().For(s.id).Find(sql.Table, append(slices.Clone(s.scope), name))
		return object != nil
	})
}

// inPostgresCatalog reports whether a name is to be looked up in pg_catalog, as a bare one
// is if it finds nothing else.
func (r *resolver) inPostgresCatalog(name sql.Name, path catalog.Path) bool {
	if len(name.Parts) > 1 || !pgcatalog.Has(name.Last()) {
		return path[1] == postgresCatalog
	}
	object, _ := r.view.Find(sql.Table, path)
	return object == nil
}

func (r *resolver) postgresRelation(name sql.Name) (*plan.Relation, error) {
	switch {
	case !pgcatalog.Has(name.Last()):
		return nil, errorAt(name.Pos, codeNoTable, "%s has no relation %s", postgresCatalog, sql.Quote(name.Last())).
			WithHint("use SHOW, DESCRIBE or INFORMATION_SCHEMA")
	case r.postgres == nil:
		return nil, sql.Unsupported(name.Pos, "reading "+postgresCatalog+" here").WithHint("use INFORMATION_SCHEMA")
	}
	heading, rows := r.postgres.Relation(name.Last())
	l := newListing(heading)
	for _, row := range rows {
		l.add(row...)
	}
	return l.relation(sql.Quote(r.scope[0], postgresCatalog, name.Last())), nil
}
