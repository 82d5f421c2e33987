package engine

import (
	"fmt"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/plan"
	"freshet/internal/refresh"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// rebind moves the readers of the table or view being replaced over to the new
// one, whose columns and key must be set.
func (n *creation) rebind() error {
	if n.old == nil {
		return nil
	}
	n.rebound = map[uint64]*plan.Plan{}
	view := n.view.With(n.change)
	for _, reader := range n.view.Downstream(n.old) {
		moved := *reader
		obstacle := choose(reader.Kind == sql.Sink, n.moveSink, n.moveQuery)(view, &moved)
		if obstacle != "" {
			return n.refuse(reader, obstacle)
		}
		if reader.Kind != sql.Sink || reader.Inputs[0] == n.old.ID {
			n.change.Put = append(n.change.Put, &moved)
			view = view.With(catalog.Change{Put: []*catalog.Object{&moved}})
		}
	}
	return nil
}

func (n *creation) refuse(reader *catalog.Object, obstacle string) error {
	hint := "drop that " + catalog.Noun(reader.Kind) + " first"
	if reader.Kind == sql.Sink {
		hint += ", and publish to a new topic afterwards"
	}
	return errorAt(n.pos, codeInUse, "replacing %s would break %s: %s", n.old, reader, obstacle).WithHint(hint)
}

// moveQuery plans a view or a dynamic table again, or says why it cannot. A view
// takes whatever columns it now has. A dynamic table keeps its columns, and keeps
// its key only if that still holds: its rows stay as they are until it is next
// refreshed, so it cannot be given a new one.
func (n *creation) moveQuery(view *catalog.View, reader *catalog.Object) (obstacle string) {
	p, inputs, err := n.bindStored(choose(reader.Kind == sql.View, n.viewOptions(), plan.Options{}), view, reader)
	if err != nil {
		return plainly(err)
	}
	if reader.Inputs = inputs; reader.Kind == sql.View {
		reader.Columns = plannedColumns(p.Root.Columns(), columnDefinitions(reader.View.Declared))
		return ""
	}
	if _, _, err := refresh.Mode(reader.Dynamic.RefreshMode).Resolve(p); err != nil {
		return err.Error()
	}
	keepKey(reader, p)
	n.rebound[reader.ID] = p
	return compareColumns(reader, p.Root.Columns())
}

// keepKey takes away a dynamic table's key, unless its new plan vouches for it.
func keepKey(reader *catalog.Object, p *plan.Plan) {
	if !p.HasKey || slices.ContainsFunc(p.Key, func(i int) bool { return !slices.Contains(reader.Key, i) }) {
		reader.Key, reader.HasKey = nil, false
	}
}

// moveSink points a sink at what its table has become, or says why it cannot.
func (n *creation) moveSink(view *catalog.View, reader *catalog.Object) (obstacle string) {
	if reader.Inputs[0] == n.old.ID {
		reader.Inputs = []uint64{n.object.ID}
		if difference := compareColumns(n.old, n.object.Schema()); difference != "" {
			return difference
		}
	}
	d, err := n.sinkOf(view, reader)
	if err != nil {
		return err.Error()
	}
	if from := view.ByID(reader.Inputs[0]); !d.Config.KeyHolds(from.Schema(), from.Keys()) {
		return from.Path.String() + " would lose its key"
	}
	return ""
}

// checkMovedSinks holds a replacement's rows to the keys that its sinks declared.
func (n *creation) checkMovedSinks() error {
	for _, reader := range n.change.Put[1:] {
		if reader.Kind != sql.Sink {
			continue
		}
		d, err := n.sinkOf(n.view.With(n.change), reader)
		if err == nil {
			err = n.sinks.CheckKey(n.ctx, d)
		}
		if err != nil {
			return n.refuse(reader, err.Error())
		}
	}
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
