package engine

import (
	"context"
	"slices"

	"freshet/internal/catalog"
	"freshet/internal/sql"
)

// catchUpFor reads the topics upstream of a sink to their present ends, and then
// refreshes its table. It leaves behind whatever is suspended.
func (e *Engine) catchUpFor(ctx context.Context, sink uint64) error {
	view := e.catalog.View()
	object := view.ByID(sink)
	if object == nil {
		return nil
	}
	from := view.ByID(object.Inputs[0])
	upstream, suspended := view.Upstream(from), e.refreshes.Suspended()
	if err := e.sources.CatchUp(ctx, idsOf(upstream)...); err != nil {
		return err
	}
	if from.Kind != sql.DynamicTable || slices.ContainsFunc(upstream, func(o *catalog.Object) bool { return slices.Contains(suspended, o.ID) }) {
		return nil
	}
	return e.refreshes.Refresh(ctx, false, from.ID)
}
