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
		return changelog.Parallel(int((n.Count+step-1)/step), func(part int) error {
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

func (r *run) filter(n *plan.Filter, in changelog.Stream) changelog.Stream {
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
		return in(func(b *changelog.Batch) error {
			out := &changelog.Batch{Columns: make([]*changelog.Vector, len(n.Exprs)), Weights: b.Weights}
			var failed []expr.RowError
			for i, e := range n.Exprs {
				var errs []expr.RowError
				out.Columns[i], errs = e.Eval(r.Env, b)
				failed = append(failed, errs...)
			}
			if len(failed) == 0 {
				return emit(out)
			}
			if err := r.fail(n.Input.Columns(), b, failed); err != nil {
				return err
			}
			return emit(without(out, failed))
		})
	}
}

func without(b *changelog.Batch, failed []expr.RowError) *changelog.Batch {
	rows := make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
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
