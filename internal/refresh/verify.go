package refresh

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/plan"
	"freshet/internal/table"
	"freshet/internal/types"
	"freshet/operators"
)

// Verify recomputes a table from its inputs at its data version and timestamp, and counts the
// rows that its contents lack and those that they should not have. Refreshes go
// on meanwhile.
func (m *Manager) Verify(ctx context.Context, id uint64) (missing, extra int64, err error) {
	m.mu.Lock()
	n, err := m.find(id)
	if err != nil {
		m.mu.Unlock()
		return 0, 0, err
	}
	def := n.def
	m.mu.Unlock()

	contents, inputs, now, err := m.pinDataVersion(n, def)
	if err != nil {
		return 0, 0, def.wrap(fmt.Errorf("cannot verify: %w", err))
	}
	defer contents.Release()
	defer release(inputs)

	schema := types.OfColumns(def.Table.Columns())
	difference := func(emit changelog.Emit) error {
		_, err := operators.Run(ctx, def.Plan, operators.Options{
			Memory: m.options.Memory, Store: m.options.State, Env: &expr.Env{Now: now}, Input: wholeInputs(def, inputs),
		}, emit)
		if err != nil {
			return err
		}
		return contents.Scan(changelog.AllColumns(len(schema)))(func(b *changelog.Batch) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return emit(b.Negate())
		})
	}
	var lacking, surplus atomic.Int64
	err = changelog.Net(m.options.Memory, schema, difference)(func(b *changelog.Batch) error {
		for _, weight := range b.Weights {
			lacking.Add(max(weight, 0))
			surplus.Add(max(-weight, 0))
		}
		return nil
	})
	if err != nil {
		return 0, 0, def.wrap(fmt.Errorf("verify: %w", err))
	}
	return lacking.Load(), surplus.Load(), nil
}

// pinDataVersion pins a table's contents and the inputs that they came from, and
// returns the clock that its query saw.
func (m *Manager) pinDataVersion(n *node, def *definition) (contents *table.Pin, inputs []*table.Pin, now time.Time, err error) {
	n.committing.Lock()
	defer n.committing.Unlock()
	p := n.progress
	switch {
	case def.Broken != nil:
		return nil, nil, now, def.Broken
	case plan.Unrepeatable(def.Plan) != "":
		return nil, nil, now, fmt.Errorf("a second run of its query need not match the first, because %s", plan.Unrepeatable(def.Plan))
	case len(n.pins) != len(def.Inputs) || !def.computes(p.Fingerprint, p.Inputs):
		return nil, nil, now, errors.New("its query or inputs have changed; refresh it first")
	case p.Failure != "":
		return nil, nil, now, fmt.Errorf("its refresh is failing: %s", p.Failure)
	}
	return m.options.Tables.Pin(def.Table)[0], pinAll(def.Inputs, p.Version), p.DataTimestamp, nil
}
