package engine

import (
	"fmt"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/refresh"
	"freshet/internal/sql"
)

func (c *call) alterDynamicTable(s *sql.AlterDynamicTable) error {
	switch s.Operation {
	case sql.Suspend, sql.Resume:
		return c.suspendDynamicTable(s)
	case sql.CancelRefresh:
		return c.cancelRefresh(s)
	}
	var old, altered *catalog.Object
	release, err := c.claims.acquire(c.ctx, func(claim *claim) (err error) {
		view := c.catalog.View()
		if old, err = c.find(view, sql.DynamicTable, s.Name); err != nil {
			return err
		}
		claim.change(old)
		claim.use(slices.DeleteFunc(view.Upstream(old), func(o *catalog.Object) bool { return o == old })...)
		altered = new(*old)
		altered.Dynamic = new(*old.Dynamic)
		if s.Operation == sql.UnsetOptions {
			return unsetProperties(altered, s.Properties)
		}
		known := dynamicTableProperties()
		known["INITIALIZE"] = func(*catalog.Object, sql.Property) error {
			return fmt.Errorf("INITIALIZE is only for CREATE; to build %s now, write ALTER DYNAMIC TABLE ... REFRESH", old.Path)
		}
		if err := applyProperties(altered, s.Properties, known); err != nil {
			return err
		}
		if err := checkClusterKey(s.Name.Pos, altered); err != nil {
			return err
		}
		return c.useWarehouses(view, altered.Dynamic, s.Properties, claim)
	})
	if err != nil {
		return c.forgiveAbsence(s.IfExists, err)
	}
	defer release()
	return c.retune(s.Name.Pos, old, altered)
}

// useWarehouses gives a dynamic table the warehouses that some properties name, and claims them.
func (c *call) useWarehouses(view *catalog.View, d *catalog.Dynamic, properties []sql.Property, claim *claim) error {
	for _, property := range properties {
		if property.Name != "WAREHOUSE" && property.Name != "INITIALIZATION_WAREHOUSE" {
			continue
		}
		name := sql.Name{Parts: []string{property.Text}}
		if parsed, err := sql.ParseName(property.Text); err == nil && property.Kind == sql.StringValue {
			name = parsed
		}
		name.Pos = property.Pos
		warehouse, err := c.find(view, sql.Warehouse, name)
		if err != nil {
			return err
		}
		*choose(property.Name == "WAREHOUSE", &d.Warehouse, &d.InitializationWarehouse) = warehouse.Path.Name()
		claim.use(warehouse)
	}
	return nil
}

// retune commits altered, a copy of a dynamic table with the same query and columns, and
// applies its options to the running table. Only a change to or from FULL, or of an
// IMMUTABLE WHERE that it had, leads to a rebuild. The caller has claimed the table.
func (c *call) retune(pos sql.Pos, old, altered *catalog.Object) error {
	view := c.catalog.View()
	p, _, err := c.bindStored(plan.Options{}, view, altered)
	if err == nil {
		_, _, err = refresh.Mode(altered.Dynamic.RefreshMode).Resolve(p)
	}
	if err != nil {
		return errorAt(pos, codeBadOption, "%s", plainly(err))
	}
	if keepKey(altered, p); old.HasKey && !altered.HasKey {
		if readers := view.Downstream(old); len(readers) > 0 {
			return errorAt(pos, codeInUse, "%s would lose its key, on which %s may rely: a frozen row and a later one could share it", old, names(readers)).
				WithHint("freeze by columns of the key, or drop those first")
		}
		c.out.Notice(lostKeyNotice(old))
	}
	if err := c.put(altered); err != nil {
		return err
	}
	if err := c.refreshes.Redefine(c.dynamicTableOf(altered, p)); err != nil {
		return err
	}
	c.log.Info("altered", "table", altered.Path.String())
	if altered.Dynamic.TargetLag != old.Dynamic.TargetLag {
		c.noteUnconsumed(altered)
	}
	return c.activate(altered)
}

// startRefreshing hands a new dynamic table to the scheduler, and builds it. That is
// put off only if it replaces nothing, since readers must not lose their rows meanwhile.
func (n *creation) startRefreshing(p *plan.Plan) error {
	d := n.dynamicTableOf(n.object, p)
	d.Deferred = n.object.Dynamic.OnSchedule && n.old == nil
	if n.inherits() {
		if status, _ := n.refreshes.Status(n.old.ID); status.Built {
			d.HeirOf = n.storage(n.old.ID)
		}
	}
	if err := n.refreshes.Create(n.ctx, d); err != nil {
		return err
	}
	if p.Frozen != nil && p.Frozen.CostsKey {
		n.out.Notice(lostKeyNotice(n.object))
	}
	if n.old == nil {
		n.noteUnconsumed(n.object)
	}
	return nil
}

func setInitialize(object *catalog.Object, p sql.Property) error {
	word, err := keyword(p, "ON_CREATE", "ON_SCHEDULE")
	object.Dynamic.OnSchedule = word == "ON_SCHEDULE"
	return err
}

func setFullRefreshSchedule(object *catalog.Object, p sql.Property) error {
	object.Dynamic.FullRefreshSchedule = p.Text
	_, err := refresh.ParseCalendar(p.Text)
	return err
}

// checkInitialized fails if one of some tables still waits for its first refresh.
func (c *call) checkInitialized(view *catalog.View, ids []uint64) error {
	for _, id := range ids {
		if object := view.ByID(id); object != nil && c.uninitialized(object) {
			return notReady(fmt.Errorf("%s is not initialized; wait for its first refresh, or run ALTER DYNAMIC TABLE %s REFRESH", object, object.Path))
		}
	}
	return nil
}

// uninitialized reports whether an object is a dynamic table that waits for its first
// refresh. The caller must not hold e.mu.
func (e *Engine) uninitialized(object *catalog.Object) bool {
	if object.Dynamic == nil || !object.Dynamic.OnSchedule {
		return false
	}
	status, found := e.refreshes.Status(object.ID)
	return found && !status.Built
}

// noteUnconsumed tells the user of a DOWNSTREAM table that nothing will refresh.
func (c *call) noteUnconsumed(object *catalog.Object) {
	if status, found := c.refreshes.Status(object.ID); found && status.TargetLag == refresh.Downstream {
		c.out.Notice(fmt.Sprintf("%s has TARGET_LAG = DOWNSTREAM and no consumer, so it refreshes only by hand "+
			"until a sink, or a dynamic table with a lag, reads it", object))
	}
}

// suspendDynamicTable takes no claim, so that it never waits for a build.
func (c *call) suspendDynamicTable(s *sql.AlterDynamicTable) error {
	view := c.catalog.View()
	object, err := c.find(view, sql.DynamicTable, s.Name)
	if err != nil {
		return c.forgiveAbsence(s.IfExists, err)
	}
	if err := c.refreshes.SetSuspended(object.ID, s.Operation == sql.Suspend); err != nil {
		return notReady(err)
	}
	c.log.Info(choose(s.Operation == sql.Suspend, "suspended", "resumed"), "table", object.Path.String())
	readers := slices.DeleteFunc(view.Downstream(object), func(o *catalog.Object) bool { return o.Kind != sql.DynamicTable })
	switch status, _ := c.refreshes.Status(object.ID); {
	case s.Operation == sql.Suspend && len(readers) > 0:
		c.out.Notice("this also suspends " + names(readers))
	case s.Operation == sql.Resume && status.SuspendedBy != "":
		c.out.Notice(fmt.Sprintf("%s stays suspended until ALTER DYNAMIC TABLE %s RESUME", object, status.SuspendedBy))
	}
	return nil
}

// cancelRefresh goes by name, because a table's first build precedes its place in the catalog.
func (c *call) cancelRefresh(s *sql.AlterDynamicTable) error {
	path, err := qualify(c.session.scope, sql.DynamicTable, s.Name)
	if err != nil || c.refreshes.Cancel(path.String()) {
		return err
	}
	object, err := c.find(c.catalog.View(), sql.DynamicTable, s.Name)
	if err == nil {
		c.out.Notice(fmt.Sprintf("%s is not refreshing, so there is nothing to do", object))
	}
	return c.forgiveAbsence(s.IfExists, err)
}
