package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"freshet/ingest"
	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/refresh"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// createContainer creates a database, with its PUBLIC schema, or a schema. As in
// Snowflake, it becomes the session's current one.
func (c *call) createContainer(kind sql.Kind, span sql.Span, s sql.Create) error {
	object := &catalog.Object{Kind: kind, Text: span.Text}
	if err := applyProperties(object, s.Properties, containerProperties()); err != nil {
		return err
	}
	r := recipe{amend: (*creation).amendProperties}
	if kind == sql.Database {
		r.build = func(n *creation) (err error) {
			public := &catalog.Object{Kind: sql.Schema, Path: catalog.Path{object.Path.Name(), defaultSchema}, Created: c.now}
			public.ID, err = c.newID()
			n.change.Put = append(n.change.Put, public)
			return err
		}
		r.outline = r.build
	}
	if err := c.create(s, object, r); err != nil {
		return err
	}
	c.session.enter(object)
	return nil
}

func (c *call) createWarehouse(s *sql.CreateWarehouse) error {
	object := &catalog.Object{Kind: sql.Warehouse, Text: s.Text, Size: defaultSize}
	if err := applyProperties(object, s.Properties, warehouseProperties()); err != nil {
		return err
	}
	return c.create(s.Create, object, recipe{amend: (*creation).amendProperties})
}

func (c *call) alterWarehouse(s *sql.AlterWarehouse) error {
	return c.revise(s.IfExists, func(view *catalog.View, claim *claim) (*catalog.Object, error) {
		object, err := c.find(view, sql.Warehouse, s.Name)
		if err != nil {
			return nil, err
		}
		claim.changeProperties(object)
		revised := new(*object)
		return revised, applyProperties(revised, s.Properties, warehouseProperties())
	})
}

func (c *call) createTable(s *sql.CreateTable) (err error) {
	if s, err = c.spellOutLike(s); err != nil {
		return err
	}
	object := &catalog.Object{Kind: sql.Table, Text: s.Text, Columns: declaredColumns(s.Columns), Key: s.PrimaryKey, HasKey: len(s.PrimaryKey) > 0}
	object.KeyTraits = s.KeyTraits
	if len(s.Columns) > plan.MaxColumns {
		return sql.Errorf(s.Columns[plan.MaxColumns].Pos, "the table has more than %d columns", plan.MaxColumns)
	}
	if err := applyProperties(object, s.Properties, tableProperties()); err != nil {
		return err
	}
	for _, column := range s.Columns {
		if err := c.checkColumn(column, s.With != nil); err != nil {
			return err
		}
	}
	if s.With != nil {
		if s.Query != nil {
			return sql.Errorf(s.Query.Pos, "a table fed by Kafka cannot be filled by a query").WithHint("to publish a query, create a dynamic table and a sink")
		}
		if object.With, err = sourceOptions(s); err != nil {
			return err
		}
	}
	r := recipe{
		amend:   func(n *creation) (bool, error) { return n.amendTable(s) },
		outline: func(n *creation) error { return n.outlineTable(s) },
	}
	r.build = func(n *creation) error {
		if s.Query != nil {
			return n.fill(s)
		}
		if err := checkClusterKey(n.pos, object); err != nil {
			return err
		}
		if object.FedByKafka() {
			return sql.At(s.Name.Pos, n.subscribe())
		}
		if err := n.rebind(); err != nil {
			return err
		}
		_, err := c.openStorage(object)
		return err
	}
	return c.create(s.Create, object, r)
}

func (n *creation) outlineTable(s *sql.CreateTable) error {
	if n.object.FedByKafka() {
		source, err := sourceOf(n.object)
		return cmp.Or(err, source.Check())
	}
	if s.Query == nil {
		return nil
	}
	p, err := plan.BindTable(s.Query, s.Columns, n.options(n.view))
	if err == nil {
		n.object.Columns = plannedColumns(p.Root.Columns(), s.Columns)
	}
	return err
}

// checkColumn checks the default and the options of a table's column.
func (c *call) checkColumn(column sql.ColumnDef, fedByKafka bool) error {
	switch {
	case column.Default != "" && fedByKafka:
		return sql.Unsupported(column.Pos, "DEFAULT in a table fed by Kafka").WithHint("a missing field is NULL; use COALESCE in a dynamic table")
	case column.With != nil && !fedByKafka:
		return errorAt(column.With[0].Pos, codeBadOption, "only the columns of a table fed by Kafka have options")
	}
	return plan.CheckDefault(column, c.options(c.catalog.View()))
}

// subscribe sets a new table reading its topic. If it is to replace a table that
// has readers or reads Kafka, it catches up first; otherwise they would see it
// partly read, and their sinks would publish the deletion of the other rows.
func (n *creation) subscribe() error {
	source, err := sourceOf(n.object)
	if err != nil {
		return err
	}
	if !source.Options.Evolves() { // else its columns are known only once it has caught up
		if err := n.rebind(); err != nil {
			return err
		}
	}
	if _, err := n.openStorage(n.object); err != nil {
		return err
	}
	txn := n.state.Begin()
	defer txn.Abort()
	if err := n.sources.Create(n.ctx, txn, source); err != nil {
		return err
	}
	if err := txn.Commit(); err != nil {
		return err
	}
	evolver := n.newEvolver(n.object)
	old := cmp.Or(n.old, &catalog.Object{})
	if source.Evolver = evolver; !old.FedByKafka() && len(n.view.Readers(n.object.Path)) == 0 {
		return n.sources.Add(source)
	}
	evolver.setHidden(n.object)
	if err = n.sources.Add(source); err == nil {
		n.undo, err = n.sources.TakeOver(n.ctx, source.ID, old.ID)
	}
	if evolver.setHidden(nil); err != nil || !source.Options.Evolves() {
		return notReady(err)
	}
	return n.rebind()
}

func sourceOptions(s *sql.CreateTable) (json.RawMessage, error) {
	list := make([]ingest.Option, len(s.With))
	for i, property := range s.With {
		list[i] = ingest.Option{Name: property.Name, Value: property.Text + strings.Join(property.List, ",")}
	}
	options, err := ingest.ParseOptions(list)
	if err != nil {
		pos := s.Name.Pos
		if refused, ok := errors.AsType[*ingest.OptionError](err); ok {
			pos = s.With[refused.Index].Pos
		}
		return nil, errorAt(pos, codeBadOption, "%w", err)
	}
	return json.Marshal(options)
}

// fill gives a new table the columns and the rows of its query.
func (n *creation) fill(s *sql.CreateTable) error {
	r, err := n.read(func(o plan.Options) (*plan.Plan, error) { return plan.BindTable(s.Query, s.Columns, o) })
	if err != nil {
		return err
	}
	defer r.release()
	n.object.Columns = plannedColumns(r.plan.Root.Columns(), s.Columns)
	if err := checkClusterKey(n.pos, n.object); err != nil {
		return err
	}
	if err := n.rebind(); err != nil {
		return err
	}
	rows, err := n.openStorage(n.object)
	if err != nil {
		return err
	}
	w, err := rows.Begin(n.ctx)
	if err != nil {
		return err
	}
	defer w.Abort()
	_, err = n.write(w, n.object, n.pos, n.rows(r), edit{split: adding})
	return err
}

func (c *call) createDynamicTable(s *sql.CreateDynamicTable) error {
	d := &catalog.Dynamic{Select: c.selectOf(s.QueryText, s.Columns), RefreshMode: "AUTO"}
	object := &catalog.Object{Kind: sql.DynamicTable, Text: s.Text, Dynamic: d}
	if err := applyProperties(object, s.Properties, dynamicTableProperties()); err != nil {
		return err
	}
	if d.TargetLagText == "" {
		return errorAt(s.Name.Pos, codeBadOption, "a dynamic table needs a TARGET_LAG").
			WithHint("write TARGET_LAG = '1 minute' or TARGET_LAG = DOWNSTREAM before AS")
	}
	var p *plan.Plan
	return c.create(s.Create, object, recipe{
		depend: func(n *creation, claim *claim) (err error) {
			if err := n.claimWarehouses(s.Properties, claim); err != nil {
				return err
			}
			if p, object.Inputs, err = c.bindQuery(plan.Options{}, n.view, object, s.Query, s.Columns); err == nil {
				object.Columns, object.Key, object.HasKey = plannedColumns(p.Root.Columns(), s.Columns), p.Key, p.HasKey
			}
			if err == nil && n.old != nil {
				if renumber(object, n.old); n.inherits() {
					keepFrozenKey(n.old, object)
				}
			}
			return err
		},
		amend: func(n *creation) (bool, error) { return n.amendDynamicTable(p) },
		outline: func(*creation) error {
			_, _, err := refresh.Mode(d.RefreshMode).Resolve(p)
			return err
		},
		build: func(n *creation) error {
			if err := checkClusterKey(n.pos, object); err != nil {
				return err
			}
			if err := n.rebind(); err != nil {
				return err
			}
			if _, err := c.openStorage(object); err != nil {
				return err
			}
			err := n.startRefreshing(p)
			if err == nil && n.old != nil {
				n.undo, err = c.refreshes.TakeOver(c.ctx, object.ID, n.old.ID)
			}
			if err == nil && n.old != nil && n.orAlter {
				if status, _ := c.refreshes.Status(n.old.ID); status.SuspendedBy == n.old.Path.String() {
					err = c.refreshes.SetSuspended(object.ID, true)
				}
			}
			return sql.At(s.Name.Pos, err)
		},
	})
}

// claimWarehouses claims the warehouses of a new dynamic table. Without a
// WAREHOUSE it gets the session's.
func (n *creation) claimWarehouses(properties []sql.Property, claim *claim) error {
	d := n.object.Dynamic
	d.Warehouse = choose(n.view.At(catalog.WarehousePath(n.session.warehouse)) != nil, n.session.warehouse, defaultWarehouse)
	if err := n.useWarehouses(n.view, d, properties, claim); err != nil {
		return err
	}
	claim.uses = append(claim.uses, catalog.WarehousePath(d.Warehouse))
	return nil
}

func (c *call) createView(s *sql.CreateView) error {
	query := c.selectOf(s.QueryText, s.Columns)
	object := &catalog.Object{Kind: sql.View, Text: s.Text, View: &query}
	if err := applyProperties(object, s.Properties, properties{"COMMENT": setComment}); err != nil {
		return err
	}
	return c.create(s.Create, object, recipe{
		depend: func(n *creation, _ *claim) error {
			p, inputs, err := c.bindQuery(c.viewOptions(), n.view, object, s.Query, s.Columns)
			if err == nil {
				object.Inputs, object.Columns = inputs, plannedColumns(p.Root.Columns(), s.Columns)
			}
			return err
		},
		amend: (*creation).amendView,
	})
}

// viewOptions returns what a view is checked with: the session, but no parameters.
func (c *call) viewOptions() plan.Options {
	return plan.Options{Session: c.options(nil).Session, System: c.systemFunctions()}
}

func (c *call) selectOf(query string, declared []sql.ColumnDef) catalog.Select {
	return catalog.Select{Query: query, Scope: c.session.scope, Declared: declaredColumns(declared)}
}

func declaredColumns(declared []sql.ColumnDef) []catalog.Column {
	var columns []catalog.Column
	for _, column := range declared {
		var with []catalog.Option
		for _, option := range column.With {
			with = append(with, catalog.Option{Name: option.Name, Value: option.Text})
		}
		columns = append(columns, catalog.Column{Column: column.Column, Default: column.Default, Comment: column.Comment, With: with})
	}
	return columns
}

// plannedColumns returns a query's columns with what was declared about them.
func plannedColumns(planned []types.Column, declared []sql.ColumnDef) []catalog.Column {
	columns := make([]catalog.Column, len(planned))
	copy(columns, declaredColumns(declared))
	for i, column := range planned {
		columns[i].Column = column
	}
	return columns
}
