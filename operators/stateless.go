package operators

import (
	"slices"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/plan"
)

// These operators are linear: the change in their output is their output for
// the change. They keep no state.

// constant is a source that never changes.
func (r *run) constant(rows changelog.Stream, size int64) Input {
	if r.Incremental {
		return Input{Rows: changelog.Batches()}
	}
	return Input{Rows: rows, Size: size}
}

func generate(n *plan.Generator) changelog.Stream {
	return func(emit changelog.Emit) error {
		const step = changelog.BatchRows
		parts := n.Count/step + min(n.Count%step, 1) // Count may be the largest int64
		return changelog.Parallel(int(parts), func(part int) error {
			first := int64(part) * step
			rows := int(min(step, n.Count-first))
			b := changelog.NewBatch(schemaOf(n), rows)
			b.Weights = changelog.Weights(rows, 1)
			for _, column := range b.Columns {
				for i := range int64(rows) {
					column.AppendInt(first + i)
				}
			}
			return emit(b)
		})
	}
}

// filter takes a node from prepareFilter, which may have left it no condition.
func (r *run) filter(n *plan.Filter, in changelog.Stream) changelog.Stream {
	if n.Condition == nil {
		return in
	}
	return func(emit changelog.Emit) error {
		return in(func(b *changelog.Batch) error {
			rows, failed := expr.Select(n.Condition, r.Env, b)
			if err := r.fail(n.Input.Columns(), b, failed); err != nil {
				return err
			}
			if len(rows) < b.Len() {
				b = b.Take(rows)
			}
			return emit(b)
		})
	}
}

func (r *run) project(n *plan.Project, in changelog.Stream) changelog.Stream {
	return func(emit changelog.Emit) error {
		return in(func(b *changelog.Batch) error { return r.evaluate(n.Input, n.Exprs, b, emit) })
	}
}

// expand emits a batch for each list of expressions, so none outgrows a projection.
func (r *run) expand(n *plan.Expand, in changelog.Stream) changelog.Stream {
	return func(emit changelog.Emit) error {
		return in(func(b *changelog.Batch) error {
			for _, exprs := range n.Rows {
				if err := r.evaluate(n.Input, exprs, b, emit); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// evaluate emits the values of exprs on a batch of input's, less the rows that fail.
func (r *run) evaluate(input plan.Node, exprs []expr.Expr, b *changelog.Batch, emit changelog.Emit) error {
	out := &changelog.Batch{Columns: make([]*changelog.Vector, len(exprs)), Weights: b.Weights}
	var failed []expr.RowError
	for i, e := range exprs {
		var errs []expr.RowError
		out.Columns[i], errs = e.Eval(r.Env, b)
		failed = append(failed, errs...)
	}
	if len(failed) == 0 {
		return emit(out)
	}
	if err := r.fail(input.Columns(), b, failed); err != nil {
		return err
	}
	return emit(withoutFailed(out, failed))
}

func withoutFailed(b *changelog.Batch, failed []expr.RowError) *changelog.Batch {
	rows := allRows(b.Len())
	for _, f := range failed {
		rows[f.Row] = -1
	}
	return b.Take(slices.DeleteFunc(rows, func(row int32) bool { return row < 0 }))
}

func unionAll(branches []Input) changelog.Stream {
	streams := make([]changelog.Stream, len(branches))
	for i, branch := range branches {
		streams[i] = branch.Rows
	}
	return changelog.Chain(streams...)
}
