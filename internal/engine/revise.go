package engine

import (
	"slices"

	"freshet/internal/catalog"
)

// revise runs a statement that changes one object in a way that no reader has to follow.
// Edit finds the object, claims it and returns a changed copy. It may run several times.
func (c *call) revise(ifExists bool, edit func(*catalog.View, *claim) (*catalog.Object, error)) error {
	var revised *catalog.Object
	var view *catalog.View
	release, err := c.claimUnlessRehearsing(func(claim *claim) (err error) {
		view = c.view()
		revised, err = edit(view, claim)
		return err
	})
	if err != nil {
		return c.forgiveAbsence(ifExists, err)
	}
	defer release()
	if alike(revised, view.ByID(revised.ID)) {
		return nil
	}
	if !c.rehearse(catalog.Change{Put: []*catalog.Object{revised}}) {
		if err := c.put(revised); err != nil {
			return err
		}
		err = c.activate(revised)
	}
	if a := c.session.applying; a != nil {
		a.record(revised, altered, "")
	}
	return err
}

// changeProperties claims an object, but not what lies in it or runs on it, so that the
// statement need not wait for builds there.
func (c *claim) changeProperties(object *catalog.Object) {
	c.changes = append(c.changes, choose(len(object.Path) == 3, object.Path, append(slices.Clip(object.Path), "properties")))
}

// put commits a change to an object that concerns nothing but the catalog.
func (e *Engine) put(object *catalog.Object) error {
	txn := e.state.Begin()
	defer txn.Abort()
	return e.commit(txn, catalog.Change{Put: []*catalog.Object{object}})
}
