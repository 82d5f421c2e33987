package engine

import (
	"cmp"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/sql"
)

// flush brings everything up to the present. One object that is failing does not
// keep the others from it.
func (c *call) flush() error {
	c.noteSuspended(c.catalog.View().Within(nil, sql.Table, sql.DynamicTable, sql.Sink))
	ids := idsOf(c.catalog.View().Within(nil, sql.Table))
	return notReady(cmp.Or(c.sources.CatchUp(c.ctx, ids...), c.refreshes.RefreshAll(c.ctx), c.sinks.Flush(c.ctx)))
}

func (c *call) refreshTables(s *sql.Refresh) error {
	view := c.catalog.View()
	var tables []*catalog.Object
	for _, name := range s.Tables {
		object, err := c.find(view, sql.DynamicTable, name)
		if err := c.forgiveAbsence(s.IfExists, err); err != nil {
			return err
		}
		if slices.Contains(tables, object) {
			return sql.Errorf(name.Pos, "%s is named twice", object)
		}
		if object != nil {
			tables = append(tables, object)
		}
	}
	c.noteSuspended(slices.DeleteFunc(view.Upstream(tables...), func(o *catalog.Object) bool { return o.Kind != sql.Table }))
	if err := c.sources.CatchUp(c.ctx, idsOf(view.Upstream(tables...))...); err != nil {
		return notReady(err)
	}
	return notReady(c.refreshes.Refresh(c.ctx, s.Full, idsOf(tables)...))
}

func newVerification() *listing { return newListing("missing_rows:int extra_rows:int") }

func (c *call) verify(s *sql.Verify) (*listing, error) {
	object, err := c.find(c.catalog.View(), sql.DynamicTable, s.Table)
	if err != nil {
		return nil, err
	}
	missing, extra, err := c.refreshes.Verify(c.ctx, object.ID)
	if err != nil {
		return nil, notReady(err)
	}
	l := newVerification()
	l.add(missing, extra)
	return l, nil
}

// notReady gives a SQLSTATE to the failure of a source, a refresh or a sink.
func notReady(err error) error {
	if err == nil || Code(err) != codeSystem {
		return err
	}
	return &Error{Code: codeNotReady, Err: err}
}
