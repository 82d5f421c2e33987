package engine

import (
	"fmt"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/sql"
)

func setImmutableWhere(object *catalog.Object, p sql.Property) error {
	object.Dynamic.ImmutableWhere = p.Text
	return nil
}

// freeze gives a plan the frozen region of its dynamic table, if that has one.
func freeze(p *plan.Plan, object *catalog.Object, o plan.Options) error {
	if object.Dynamic == nil || object.Dynamic.ImmutableWhere == "" {
		return nil
	}
	condition, err := sql.ParseExpr(object.Dynamic.ImmutableWhere)
	if err == nil {
		err = p.Freeze(condition, o)
	}
	if err != nil { // whose position is not in the statement
		return &Error{Code: codeBadOption, Err: fmt.Errorf("%s (%s): %s", sql.ImmutableWhere, object.Dynamic.ImmutableWhere, plainly(err))}
	}
	return nil
}

// catchUpBeforeFreezing reads the topics upstream of a new table with a frozen region to
// their ends, because a row that its first build misses stays out for good. It comes before
// the statement's claims, for which a source that changes its columns would wait.
func (c *call) catchUpBeforeFreezing(s *sql.CreateDynamicTable, object catalog.Object) (err error) {
	if object.Dynamic.ImmutableWhere == "" || c.rehearsing() {
		return nil
	}
	if object.Path, err = qualify(c.session.scope, object.Kind, s.Name); err != nil {
		return err
	}
	view := c.view()
	if old := view.At(object.Path); old != nil {
		n := &creation{object: &object, old: old, orAlter: s.OrAlter || c.session.applying != nil}
		if old.Kind != object.Kind || s.IfNotExists || !n.orAlter && !s.OrReplace || n.inherits() {
			return nil
		}
	}
	object.Created = c.now
	// The creation binds the query again, and reports what is wrong with it.
	_, ids, _ := c.bindQuery(plan.Options{}, view, &object, s.Query, s.Columns)
	var inputs []*catalog.Object
	for _, id := range ids {
		inputs = append(inputs, view.ByID(id))
	}
	return sql.At(s.Name.Pos, c.catchUpTo(view, inputs))
}

func lostKeyNotice(object *catalog.Object) string {
	return fmt.Sprintf("%s has no derived key, because its %s reads other columns: a frozen row and a later one could share the key", object, sql.ImmutableWhere)
}

// keepFrozenKey takes away a key that a dynamic table would gain while it has frozen rows
// from before, which need not obey it.
func keepFrozenKey(was, is *catalog.Object) {
	implied := was.HasKey && !slices.ContainsFunc(was.Key, func(i int) bool {
		return !slices.Contains(is.Key, columnIndex(is, was.Columns[i].Name))
	})
	if was.Dynamic.ImmutableWhere != "" && !implied {
		is.Key, is.HasKey = nil, false
	}
}

// checkFrozenColumns fails if following a change of columns would blank out values of
// frozen rows, which cannot be computed again.
func checkFrozenColumns(was, is *catalog.Object) error {
	if was.Dynamic.ImmutableWhere == "" {
		return nil
	}
	gains := false
	for _, column := range is.Columns {
		gains = gains || columnIndex(was, column.Name) < 0
	}
	for _, column := range was.Columns {
		if at := columnIndex(is, column.Name); at < 0 && gains || at >= 0 && is.Columns[at].Type != column.Type {
			return fmt.Errorf("its frozen rows would lose their values of the column %s", sql.Quote(column.Name))
		}
	}
	return nil
}
