package engine

import (
	"fmt"
	"slices"

	"freshet/changelog"
	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/refresh"
	"freshet/internal/sql"
	"freshet/internal/table"
	"freshet/state"
)

// following is an alteration together with what it does to the table's readers.
//
// Each is bound again. A dynamic table whose plan comes out the same is not
// disturbed. One whose columns differ gets them at once, in the same commit, and
// is rebuilt at its next refresh; until then it is behind, and no query reads it.
type following struct {
	*alteration
	before, after *catalog.View
	put           []*catalog.Object // the table, then the views and dynamic tables that read it
	reshaped      []*catalog.Object // the table, then the dynamic tables whose columns change
	plans         map[uint64]*plan.Plan
}

// follow fails if a reader cannot follow the alteration. It changes nothing.
func (a *alteration) follow() (*following, error) {
	f := &following{alteration: a, before: a.catalog.View(), reshaped: []*catalog.Object{a.object}, plans: map[uint64]*plan.Plan{}}
	f.after = f.before
	f.keep(a.object)
	for _, reader := range f.before.Downstream(a.old) {
		if err := choose(reader.Kind == sql.Sink, f.followSink, f.followQuery)(reader); err != nil {
			return nil, errorAt(a.pos, codeInUse, "changing the columns of %s would break %s: %s", a.old, reader, plainly(err)).
				WithHint(choose(reader.Kind == sql.Sink, "drop that sink first", "replace or drop that "+catalog.Noun(reader.Kind)+" first"))
		}
	}
	return f, nil
}

func (f *following) keep(object *catalog.Object) {
	f.put, f.after = append(f.put, object), f.after.With(catalog.Change{Put: []*catalog.Object{object}})
}

func (f *following) followSink(reader *catalog.Object) error {
	d, err := f.sinkOf(f.after, reader)
	if err != nil {
		return err
	}
	was, is := f.before.ByID(reader.Inputs[0]), f.after.ByID(reader.Inputs[0])
	return d.Config.CheckChange(was.Schema(), is.Schema(), is.Keys())
}

func (f *following) followQuery(reader *catalog.Object) error {
	options := choose(reader.Kind == sql.View, f.viewOptions(), plan.Options{})
	p, _, err := f.bindStored(options, f.after, reader)
	if err != nil {
		return err
	}
	moved := *reader
	moved.Columns = plannedColumns(p.Root.Columns(), columnDefinitions(reader.Select().Declared))
	// A query can lose a column that it used and still bind, as when the name now
	// means another one. Only a * may pass the loss on.
	if was, _, err := f.bindStored(options, f.before, reader); err == nil && lostColumn(reader, &moved, changelog.AllColumns(len(reader.Columns))) == "" {
		if name := f.lostInput(was); name != "" {
			return fmt.Errorf("its result depends on the column %s", sql.Quote(name))
		}
	}
	if reader.Kind == sql.DynamicTable {
		if _, _, err := refresh.Mode(reader.Dynamic.RefreshMode).Resolve(p); err != nil {
			return err
		}
		if f.plans[reader.ID] = p; slices.Equal(moved.Schema(), reader.Schema()) {
			keepKey(&moved, p)
		} else {
			if err := checkFrozenColumns(reader, &moved); err != nil {
				return err
			}
			if err := checkClusterKey(f.pos, &moved); err != nil {
				return fmt.Errorf("its clustering key no longer fits: %s", plainly(err))
			}
			renumber(&moved, reader)
			moved.Key, moved.HasKey, f.reshaped = p.Key, p.HasKey, append(f.reshaped, &moved)
		}
	}
	f.keep(&moved)
	return nil
}

// lostInput returns the name of a column that a plan scans and its table loses, if any.
func (f *following) lostInput(p *plan.Plan) (name string) {
	plan.Walk(p.Root, func(node plan.Node) {
		if scan, ok := node.(*plan.Scan); ok && scan.Past == nil && name == "" {
			name = lostColumn(f.before.ByID(scan.Table), f.after.ByID(scan.Table), scan.Select)
		}
	})
	return name
}

// lostColumn returns the name of one of some columns that an object loses, if any.
func lostColumn(was, is *catalog.Object, columns []int) string {
	for _, i := range columns {
		// A table's column is also lost if its name has gone to another.
		at := columnIndex(is, was.Columns[i].Name)
		if at < 0 || was.Kind == sql.Table && is.IDs()[at] != was.IDs()[i] {
			return was.Columns[i].Name
		}
	}
	return ""
}

// renumber gives a dynamic table's columns their ids. Only one whose name and type
// stay keeps its own, so that readers of just those can go on incrementally.
func renumber(is, was *catalog.Object) {
	is.ColumnIDs, is.NextColumnID = nil, max(was.NextColumnID, len(was.Columns))
	for _, column := range is.Columns {
		if at := columnIndex(was, column.Name); at >= 0 && was.Columns[at].Type == column.Type {
			is.ColumnIDs = append(is.ColumnIDs, was.IDs()[at])
		} else {
			is.ColumnIDs, is.NextColumnID = append(is.ColumnIDs, is.NextColumnID), is.NextColumnID+1
		}
	}
}

// apply commits the change. Nothing may be writing to the table.
func (f *following) apply() error {
	err := f.refreshes.RedefineAll(func() (definitions []refresh.Definition, err error) {
		txn := f.state.Begin()
		defer txn.Abort()
		if err := f.catalog.Stage(txn, catalog.Change{Put: f.put}); err != nil {
			return nil, err
		}
		if err := f.reshape(txn, f.reshaped); err != nil {
			return nil, err
		}
		for _, object := range f.put {
			if p := f.plans[object.ID]; p != nil {
				definitions = append(definitions, f.dynamicTableOf(object, p))
			}
		}
		return definitions, nil
	})
	if err == nil {
		f.log.Info("altered", "table", f.object.Path.String(), "columns", len(f.object.Columns), "followed_by", len(f.reshaped)-1)
	}
	return err
}

// reshape commits txn together with the new columns of some stored tables.
func (a *alteration) reshape(txn *state.Txn, objects []*catalog.Object) error {
	defer txn.Abort()
	a.mu.Lock() // so that no query finds the catalog ahead of the tables
	defer a.mu.Unlock()
	changes := make([]table.Reshaping, len(objects))
	for i, object := range objects {
		spec, err := specOf(object)
		if err != nil {
			return err
		}
		changes[i] = table.Reshaping{Table: a.stored[object.ID], Spec: spec, Fills: choose(object == a.object, a.fills, nil), Rebuilt: object != a.object}
	}
	tables, err := a.tables.Reshape(txn, changes...)
	if err != nil {
		return err
	}
	for _, t := range tables {
		a.stored[t.ID()] = t
	}
	return nil
}

// rebuildBehind refreshes those of some tables that have no rows in their present
// columns yet.
func (c *call) rebuildBehind(ids []uint64) error {
	for _, id := range ids {
		if t := c.storage(id); t == nil || !t.Behind() {
			continue
		}
		// A table that was dropped meanwhile is no failure: the query binds again.
		if err := c.refreshes.Refresh(c.ctx, false, id); err != nil && c.catalog.View().ByID(id) != nil {
			return notReady(fmt.Errorf("a table's columns have changed, and it cannot be read until it is rebuilt: %w", err))
		}
	}
	return nil
}
