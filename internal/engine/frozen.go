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
