package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// arrival is a set of objects that enter the catalog together, with data that exists
// already: by UNDROP or by CLONE.
type arrival struct {
	view    *catalog.View // the catalog with them in it
	objects []*catalog.Object
	plans   map[uint64]*plan.Plan // of the dynamic tables
	refused []error               // why others were left out
}

// receive binds the views and dynamic tables among some objects, inputs first, and takes
// in those that still work. The objects are the caller's to give away.
func (c *call) receive(view *catalog.View, objects []*catalog.Object) *arrival {
	a := &arrival{view: view, plans: map[uint64]*plan.Plan{}}
	for progress := true; progress; {
		progress, a.refused = false, nil
		objects = slices.DeleteFunc(objects, func(object *catalog.Object) bool {
			if err := c.bindArrival(a, object); err != nil {
				a.refused = append(a.refused, fmt.Errorf("%s: %s", object, plainly(err)))
				return false
			}
			a.objects, a.view = append(a.objects, object), a.view.With(catalog.Change{Put: []*catalog.Object{object}})
			progress = true
			return true
		})
	}
	return a
}

func (c *call) bindArrival(a *arrival, object *catalog.Object) error {
	if len(object.Path) > 1 && a.view.At(object.Path.Parent()) == nil {
		return errors.New("its schema is gone")
	}
	if object.FedByKafka() {
		return checkLoop(a.view, sql.Pos{}, object)
	}
	if object.Select() == nil {
		return nil
	}
	p, inputs, err := c.bindStored(choose(object.Kind == sql.View, c.viewOptions(), plan.Options{}), a.view, object)
	if err != nil {
		return err
	}
	if err := spellOutBindings(a.view, object); err != nil {
		return err
	}
	if object.Inputs = inputs; object.Kind == sql.View {
		was := *object
		object.Columns = plannedColumns(p.Root.Columns(), columnDefinitions(object.View.Declared))
		keepComments(object, &was)
		return nil
	}
	if difference := compareColumns(object, p.Root.Columns()); difference != "" {
		return errors.New(difference)
	}
	d := new(*object.Dynamic)
	if a.view.At(catalog.WarehousePath(d.Warehouse)) == nil {
		d.Warehouse = defaultWarehouse
	}
	if a.view.At(catalog.WarehousePath(d.InitializationWarehouse)) == nil {
		d.InitializationWarehouse = ""
	}
	keepKey(object, p)
	object.Dynamic, a.plans[object.ID] = d, p
	return nil
}

// stake claims what the objects need from outside.
func (a *arrival) stake(claim *claim) {
	for _, object := range a.view.Upstream(a.objects...) {
		if !slices.Contains(a.objects, object) {
			claim.use(object)
		} else if d := object.Dynamic; d != nil {
			claim.uses = append(claim.uses, catalog.WarehousePath(d.Warehouse), catalog.WarehousePath(d.InitializationWarehouse))
		}
	}
}

func (c *call) undrop(s *sql.Undrop) error {
	path, err := qualify(c.session.scope, s.Kind, s.Name)
	if err != nil {
		return err
	}
	var a *arrival
	var view *catalog.View
	var readers []*catalog.Object
	release, err := c.claims.acquire(c.ctx, func(claim *claim) error {
		view = c.catalog.View()
		objects, err := c.lastDropped(view, s, path)
		if err != nil {
			return err
		}
		if a = c.receive(view, objects); len(a.objects) == 0 {
			return errorAt(s.Name.Pos, codeNotReady, "cannot undrop %w", a.refused[0]).WithHint("first restore what it reads")
		}
		claim.changes = append(claim.changes, path)
		a.stake(claim)
		readers = view.Readers(pathsOf(a.objects)...)
		claim.change(readers...)
		return nil
	})
	if err != nil {
		return err
	}
	defer release()
	if err := c.unshelve(s.Name.Pos, a); err != nil {
		return err
	}
	var failure error
	for _, object := range a.objects {
		failure = errors.Join(failure, c.resumeObject(a.view, object))
		c.log.Info("undropped", "kind", catalog.Noun(object.Kind), "name", object.Path.String())
	}
	for _, reason := range a.refused {
		c.out.Notice("did not undrop " + reason.Error())
	}
	if failure != nil {
		return fmt.Errorf("%s was undropped, but needs a restart of the server: %w", a.objects[0], failure)
	}
	if len(readers) == 0 {
		return nil
	}
	return c.winReadersBack(s.Name.Pos, view, a)
}

// winReadersBack moves to undropped objects the readers that use their names, and had
// stayed with a renamed replacement. That takes a commit of its own, since the objects
// must be running. Readers that cannot move are no reason to withhold the data.
func (c *call) winReadersBack(pos sql.Pos, before *catalog.View, a *arrival) error {
	r, err := c.rebind(pos, "reading the undropped "+a.objects[0].String(), before, catalog.Change{Put: a.objects})
	if err == nil {
		err = r.publish(c.state.Begin())
	}
	if err != nil {
		c.out.Notice("readers stay with what they read, because " + plainly(err))
		return nil
	}
	r.noteBindings()
	return r.moveSinks()
}

func pathsOf(objects []*catalog.Object) (paths []catalog.Path) {
	for _, object := range objects {
		paths = append(paths, object.Path)
	}
	return paths
}

// lastDropped returns copies of the object that was last dropped at a path, and then of
// what was dropped inside it by the same statement.
func (c *call) lastDropped(view *catalog.View, s *sql.Undrop, path catalog.Path) (objects []*catalog.Object, err error) {
	if len(path) > 1 {
		if _, err := view.Find(choose(s.Kind == sql.Schema, sql.Database, sql.Schema), path.Parent()); err != nil {
			return nil, notFoundAt(s.Name.Pos, err)
		}
	}
	dropped := c.undroppable()
	at := slices.IndexFunc(dropped, func(d catalog.Dropped) bool { return slices.Equal(d.Object.Path, path) && d.Object.Kind == s.Kind })
	if at < 0 {
		hint := "a dropped object is kept only for its " + retentionProperty
		if other := slices.IndexFunc(dropped, func(d catalog.Dropped) bool { return slices.Equal(d.Object.Path, path) && holdsRows(d.Object) }); other >= 0 {
			hint = "write UNDROP " + string(dropped[other].Object.Kind)
		}
		return nil, errorAt(s.Name.Pos, codeNoObject, "there is no dropped %s %s", catalog.Noun(s.Kind), path).WithHint(hint)
	}
	if present := view.At(path); present != nil {
		return nil, errorAt(s.Name.Pos, choose(len(path) == 3, codeDuplicateTable, codeDuplicateObject), "%s already exists", present).
			WithHint("rename it first")
	}
	for _, d := range dropped[at:] {
		if d.At.Equal(dropped[at].At) && path.Contains(d.Object.Path) {
			objects = append(objects, new(*d.Object))
		}
	}
	return objects, nil
}

// undroppable returns the dropped objects that have not expired, the latest first.
func (c *call) undroppable() []catalog.Dropped {
	now := time.Now()
	return slices.DeleteFunc(c.shelf.bin.List(), func(d catalog.Dropped) bool { return !d.Expiry().After(now) })
}

// unshelve moves objects from the bin to the catalog.
func (c *call) unshelve(pos sql.Pos, a *arrival) (err error) {
	s := &c.shelf
	s.mu.Lock()
	defer s.mu.Unlock()
	txn := c.state.Begin()
	defer txn.Abort()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, object := range a.objects {
			if err != nil {
				delete(c.stored, object.ID)
			} else {
				delete(s.data, object.ID)
			}
		}
	}()
	for _, object := range a.objects {
		if !s.bin.Has(object.ID) {
			return errorAt(pos, codeNoObject, "the retention of the dropped %s has just ended", object)
		}
		if holdsRows(object) {
			if _, err := c.openStorage(object); err != nil {
				return err
			}
		}
		if object.Kind == sql.DynamicTable {
			if err := c.refreshes.Unpin(txn, object.ID); err != nil {
				return err
			}
		}
	}
	if err := c.catalog.Stage(txn, catalog.Change{Put: a.objects}); err != nil {
		return err
	}
	for _, object := range a.objects {
		s.bin.Remove(txn, object.ID)
	}
	return txn.Commit()
}

// showRetained is SHOW for a listing that has HISTORY. To what list makes of the
// objects, and of the dropped ones that match, it adds the columns about retention.
func (c *call) showRetained(s *sql.Show, objects []*catalog.Object, list func([]*catalog.Object) (*listing, error), matches func(*catalog.Object) bool) (*listing, error) {
	view := c.catalog.View()
	var all []catalog.Dropped
	for _, object := range objects {
		all = append(all, catalog.Dropped{Object: object, Retention: view.Retention(object)})
	}
	for _, d := range c.undroppable() {
		if s.History && matches(d.Object) {
			all, objects = append(all, d), append(objects, d.Object)
		}
	}
	l, err := list(objects)
	if err != nil {
		return nil, err
	}
	more := newListing("retention_time:float dropped_on:time retained_bytes:int")
	for _, d := range all {
		var bytes any
		if rows := c.anyRows(d.Object.ID); s.History && rows != nil {
			if bytes, err = rows.RetainedBytes(); err != nil {
				return nil, err
			}
		}
		more.add(d.Retention.Hours()/24, d.At, bytes)
	}
	n := 1
	if s.History {
		n = choose(s.Listing == sql.ShowTables, 3, 2)
	}
	l.columns, l.rows.Columns = append(l.columns, more.columns[:n]...), append(l.rows.Columns, more.rows.Columns[:n]...)
	return l, nil
}

// spellOutBindings makes the query of a view or a dynamic table name its inputs as they
// are now called, if one has been renamed.
func spellOutBindings(view *catalog.View, object *catalog.Object) error {
	if object.Bindings == nil {
		return nil
	}
	query, err := qualifiedQuery(view, object)
	if err != nil {
		return err
	}
	if object.Dynamic != nil {
		object.Dynamic = new(*object.Dynamic)
	} else {
		object.View = new(*object.View)
	}
	object.Select().Query, object.Bindings = query, nil
	return nil
}

// compareColumns says how some columns differ from a table's, if they do.
func compareColumns(object *catalog.Object, columns []types.Column) string {
	if len(columns) != len(object.Columns) {
		return fmt.Sprintf("its column count would be %d, not %d", len(columns), len(object.Columns))
	}
	for i, was := range object.Columns {
		if now := columns[i]; now.Name != was.Name || now.Type != was.Type {
			return fmt.Sprintf("its column %s %s would become %s %s", sql.Quote(was.Name), was.Type, sql.Quote(now.Name), now.Type)
		}
	}
	return ""
}
