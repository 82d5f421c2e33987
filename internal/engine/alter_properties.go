package engine

import (
	"maps"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/sql"
)

// alterProperties sets or unsets properties of a table, a schema or a database.
func (c *call) alterProperties(s *sql.AlterProperties) error {
	if c.namesSourceOptions(s) {
		return c.alterSourceOptions(&sql.AlterSource{Control: s.Control})
	}
	var altered *catalog.Object
	release, err := c.claims.acquire(c.ctx, func(claim *claim) error {
		object, err := c.find(c.catalog.View(), s.Kind, s.Name)
		if err != nil {
			return err
		}
		claim.change(object)
		if altered = new(*object); s.Operation == sql.SetOptions {
			return applyProperties(altered, s.Properties, choose(s.Kind == sql.Table, tableProperties, containerProperties)())
		}
		known := map[string]func(){
			"COMMENT":         func() { altered.Comment = "" },
			retentionProperty: func() { altered.RetentionDays = nil },
		}
		for _, p := range s.Properties {
			unset := known[p.Name]
			if unset == nil {
				return errorAt(p.Pos, codeBadOption, "%s of a %s cannot be unset", p.Name, catalog.Noun(s.Kind)).
					WithHint(oneOf(p.Name, slices.Sorted(maps.Keys(known))))
			}
			unset()
		}
		return nil
	})
	if err != nil {
		return c.forgiveAbsence(s.IfExists, err)
	}
	defer release()
	txn := c.state.Begin()
	defer txn.Abort()
	if err := c.commit(txn, catalog.Change{Put: []*catalog.Object{altered}}); err != nil {
		return err
	}
	return c.activate(altered)
}
