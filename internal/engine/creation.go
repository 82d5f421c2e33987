package engine

import (
	"cmp"
	"fmt"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/sql"
	"freshet/state"
)

// creation is a CREATE statement under way. It holds a claim on the new name,
// on what the object reads, and on whatever reads the object that it replaces.
type creation struct {
	*call
	pos    sql.Pos
	object *catalog.Object
	old    *catalog.Object // the one being replaced, or nil
	view   *catalog.View   // as it was when the claim was granted
	txn    *state.Txn      // commits with the catalog
	change catalog.Change  // it puts the object first
	// rebound holds the new plan of each dynamic table in change.Put that reads
	// the object, directly or not.
	rebound map[uint64]*plan.Plan
	undo    func() // unless nil, lets the old object go on if the statement fails
}

// recipe is what differs between the kinds of CREATE. Either step may be nil.
type recipe struct {
	// depend sets the object's Inputs and claims whatever else it needs. It may
	// run several times, and must be quick.
	depend func(*creation, *claim) error
	// build completes the object and its data, out of sight. It may take long.
	build func(*creation) error
}

// create runs a CREATE statement for an object that has its Kind and Text set.
// It fills in the Path even if the name is taken.
func (c *call) create(s sql.Create, object *catalog.Object, r recipe) (err error) {
	if object.Path, err = qualify(c.session.scope, object.Kind, s.Name); err != nil {
		return err
	}
	if s.Temporary {
		object.Path = object.Path.OwnedBy(c.session.id)
	}
	if object.ID, err = c.catalog.NewID(); err != nil {
		return err
	}
	object.Created = c.now
	n := &creation{call: c, pos: s.Name.Pos, object: object}
	var keep bool
	release, err := c.claims.acquire(c.ctx, func(claim *claim) error {
		n.view = c.catalog.View()
		n.old = n.view.At(object.Path)
		if keep = s.IfNotExists && n.old != nil && n.old.Kind == object.Kind; keep {
			return nil
		}
		if err := n.checkName(s.OrReplace); err != nil {
			return err
		}
		if r.depend != nil {
			if err := r.depend(n, claim); err != nil {
				return err
			}
		}
		if err := n.checkLifetime(); err != nil {
			return err
		}
		return n.stake(claim)
	})
	if err != nil {
		return err
	}
	defer release()
	if keep {
		c.out.Notice(fmt.Sprintf("%s already exists, and is left as it is", n.old))
		return nil
	}
	return n.complete(r)
}

func (n *creation) checkName(orReplace bool) error {
	path, kind := n.object.Path, n.object.Kind
	if len(path) > 1 && kind != sql.Warehouse {
		if path[1] == informationSchema || path[1] == postgresCatalog {
			return errorAt(n.pos, codeReservedName, "the schema %s is the system's own", path[1])
		}
		if _, err := n.view.Find(choose(kind == sql.Schema, sql.Database, sql.Schema), path.Parent()); err != nil {
			return notFoundAt(n.pos, err)
		}
	}
	code := choose(len(path) == 3, codeDuplicateTable, codeDuplicateObject)
	switch {
	case n.old == nil:
		return nil
	case n.old.Kind != kind:
		return errorAt(n.pos, code, "%s already exists", n.old).WithHint("drop it first, or choose another name")
	case !orReplace:
		return errorAt(n.pos, code, "%s already exists", n.old).WithHint("add OR REPLACE or IF NOT EXISTS")
	case kind != sql.Warehouse:
		return checkRemovable(n.pos, n.old)
	}
	return nil
}

// stake fills in the claim and the objects to drop, unless the object cannot
// take the old one's place.
func (n *creation) stake(claim *claim) error {
	n.change = catalog.Change{Put: []*catalog.Object{n.object}}
	claim.change(n.object)
	for _, id := range n.object.Inputs {
		upstream := n.view.Upstream(n.view.ByID(id))
		if slices.Contains(upstream, n.old) {
			return errorAt(n.pos, codeCycle, "%s would read itself, through %s", n.object, n.view.ByID(id).Path)
		}
		claim.use(upstream...)
	}
	if n.old == nil {
		return nil
	}
	n.change.Drop = n.view.Within(n.old.Path)
	readers := n.view.Downstream(n.change.Drop...)
	if len(readers) > 0 && len(n.old.Path) < 3 {
		return errorAt(n.pos, codeInUse, "%s cannot be replaced, because it holds inputs of %s", n.old, names(readers)).
			WithHint("drop those first")
	}
	claim.change(readers...)
	return nil
}

func (n *creation) complete(r recipe) error {
	n.txn = n.state.Begin()
	defer n.txn.Abort()
	defer func() {
		if n.catalog.View().ByID(n.object.ID) != nil {
			return
		}
		if n.discard(n.object); n.undo != nil {
			n.undo()
		}
	}()
	if n.object.Kind != sql.Sink { // which may keep the one that it replaces
		n.dropSinks(n.txn, n.change.Drop)
	}
	if err := n.checkLoop(n.view); err != nil {
		return err
	}
	if r.build != nil {
		if err := r.build(n); err != nil {
			return err
		}
	}
	if err := n.checkMovedSinks(); err != nil {
		return err
	}
	if err := n.publish(); err != nil {
		return err
	}
	n.log.Info("created", "kind", catalog.Noun(n.object.Kind), "name", n.object.Path.String(), "replaced", n.old != nil)

	// The readers move over before their old input goes, so none sees it missing.
	var failure error
	for _, object := range n.change.Put[1:] {
		if p := n.rebound[object.ID]; p != nil {
			failure = cmp.Or(failure, n.refreshes.Redefine(n.dynamicTableOf(object, p)))
		} else if object.Kind == sql.Sink {
			n.sinks.Move(object.ID, n.storage(n.object.ID))
			failure = cmp.Or(failure, n.activate(object))
		}
	}
	n.discardAll(n.view, n.change.Drop)
	if failure = cmp.Or(failure, n.activate(n.object)); failure != nil {
		return fmt.Errorf("%s was created, but needs a restart of the server: %w", n.object, failure)
	}
	return nil
}

// publish commits the change. Claims do not reach through topics, so it looks once
// more for a loop that another statement has helped to close.
func (n *creation) publish() error {
	n.creating.Lock()
	defer n.creating.Unlock()
	if err := n.checkLoop(n.catalog.View()); err != nil {
		return err
	}
	return n.commit(n.txn, n.change)
}
