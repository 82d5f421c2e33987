package engine

import (
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/sql"
)

// flush brings everything up to the present. One object that is failing does not
// keep the others from it.
func (c *call) flush() error {
	var ids []uint64
	for _, object := range c.catalog.View().Within(nil, sql.Table) {
		ids = append(ids, object.ID)
	}
	err := c.sources.CatchUp(c.ctx, ids...)
	err = firstError(err, c.refreshes.RefreshAll(c.ctx))
	return notReady(firstError(err, c.sinks.Flush(c.ctx)))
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
	var ids []uint64
	for _, object := range view.Upstream(tables...) {
		ids = append(ids, object.ID)
	}
	if err := c.sources.CatchUp(c.ctx, ids...); err != nil {
		return notReady(err)
	}
	for _, object := range tables {
		if _, err := c.refreshes.Refresh(c.ctx, object.ID, s.Full); err != nil {
			return notReady(err)
		}
	}
	return nil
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
