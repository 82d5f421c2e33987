package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"freshet/changelog"
	"freshet/internal/catalog"
	"freshet/internal/expr"
	"freshet/internal/plan"
	"freshet/internal/sql"
	"freshet/internal/table"
)

// edit is one statement's change to one table.
type edit struct {
	bind func(target *plan.Relation, o plan.Options) (*plan.Plan, error) // nil for no rows
	// split returns the rows that a batch of the plan's output removes and adds.
	// Either may be nil.
	split     func(*changelog.Batch) (removed, added *changelog.Batch)
	overwrite bool
}

func adding(b *changelog.Batch) (removed, added *changelog.Batch) { return nil, b }

func (c *call) insert(s *sql.Insert) (tag string, err error) {
	count, err := c.modify(s.Table, edit{
		bind:      func(t *plan.Relation, o plan.Options) (*plan.Plan, error) { return plan.BindInsert(s, t, o) },
		split:     adding,
		overwrite: s.Overwrite,
	})
	return fmt.Sprint("INSERT 0 ", count), err
}

func (c *call) update(s *sql.Update) (tag string, err error) {
	count, err := c.modify(s.Table, edit{
		bind: func(t *plan.Relation, o plan.Options) (*plan.Plan, error) { return plan.BindUpdate(s, t, o) },
		split: func(b *changelog.Batch) (removed, added *changelog.Batch) {
			n := len(b.Columns) / 2
			return &changelog.Batch{Columns: b.Columns[:n:n], Weights: b.Weights}, &changelog.Batch{Columns: b.Columns[n:], Weights: b.Weights}
		},
	})
	return fmt.Sprint("UPDATE ", count), err
}

func (c *call) delete(s *sql.Delete) (tag string, err error) {
	count, err := c.modify(s.Table, edit{
		bind:  func(t *plan.Relation, o plan.Options) (*plan.Plan, error) { return plan.BindDelete(s, t, o) },
		split: func(b *changelog.Batch) (removed, added *changelog.Batch) { return b, nil },
	})
	return fmt.Sprint("DELETE ", count), err
}

func (c *call) truncate(s *sql.Truncate) error {
	_, err := c.modify(s.Table, edit{overwrite: true})
	return c.forgiveAbsence(s.IfExists, err)
}

// modify makes an edit and returns how many rows its plan yielded. It reads only
// once it is the table's one writer, so edits of a table are serializable.
func (c *call) modify(name sql.Name, e edit) (count int64, err error) {
	var target *catalog.Object
	release, err := c.claims.acquire(c.ctx, func(claim *claim) (err error) {
		if target, err = c.findWritable(name); err == nil {
			claim.use(target)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	defer release()
	w, err := c.storage(target.ID).Begin(c.ctx)
	if err != nil {
		return 0, err
	}
	defer w.Abort()
	rows := changelog.Batches()
	if e.bind != nil {
		r, err := c.read(func(o plan.Options) (*plan.Plan, error) { return e.bind(relationOf(target), o) })
		if err != nil {
			return 0, err
		}
		defer r.release()
		rows = c.rows(r)
	}
	return c.write(w, target, name.Pos, rows, e)
}

func (c *call) findWritable(name sql.Name) (*catalog.Object, error) {
	if n := len(name.Parts); n > 1 && name.Parts[n-2] == informationSchema {
		return nil, errorAt(name.Pos, codeWrongKind, "%s is read-only", informationSchema)
	}
	target, err := findTableIn(c.catalog.View(), c.session.scope, name)
	switch {
	case err != nil:
		return nil, err
	case target.Kind == sql.DynamicTable:
		return nil, errorAt(name.Pos, codeWrongKind, "%s cannot be written to, because it always equals its query", target).
			WithHint("change the tables that it reads")
	case target.Kind == sql.View:
		return nil, errorAt(name.Pos, codeWrongKind, "%s cannot be written to", target).WithHint("change the tables that it reads")
	case target.FedByKafka():
		source, err := sourceOf(target)
		if err != nil {
			return nil, err
		}
		return nil, errorAt(name.Pos, codeWrongKind, "%s cannot be written to, because it mirrors the Kafka topic %s",
			target, sql.QuoteString(source.Options.Topic)).WithHint("send the change to that topic")
	}
	return target, nil
}

// write commits rows through w, if they keep the table's constraints.
func (c *call) write(w *table.Write, target *catalog.Object, pos sql.Pos, rows changelog.Stream, e edit) (int64, error) {
	var count atomic.Int64
	changes := func(emit changelog.Emit) error {
		return rows(func(b *changelog.Batch) error {
			count.Add(totalWeight(b))
			removed, added := e.split(b)
			if removed != nil {
				if err := emit(removed.Negate()); err != nil || added == nil {
					return err
				}
			}
			if err := checkNotNull(target, pos, added); err != nil {
				return err
			}
			return emit(added)
		})
	}
	err := choose(e.overwrite, w.Overwrite, w.Apply)(changes)
	if duplicate, ok := errors.AsType[*table.DuplicateKeyError](err); ok {
		return 0, errorAt(pos, codeDuplicateKey, "%s would have two rows with the primary key %s", target, showRow(target, duplicate.Row, 0, target.Key))
	}
	if err != nil {
		return 0, err
	}
	txn := c.state.Begin()
	defer txn.Abort()
	if err := c.tables.Commit(txn, w); err != nil {
		return 0, fmt.Errorf("commit to %s: %w", target, err)
	}
	return count.Load(), nil
}

func checkNotNull(target *catalog.Object, pos sql.Pos, b *changelog.Batch) error {
	for i, column := range target.Columns {
		if !column.NotNull || !b.Columns[i].HasNulls() {
			continue
		}
		for row := range b.Len() {
			if b.Columns[i].IsNull(row) {
				return errorAt(pos, codeNotNull, "column %s of %s %s, but it is NULL in the row %s", sql.Quote(column.Name), target,
					choose(slices.Contains(target.Key, i), "is part of the primary key", "is NOT NULL"),
					showRow(target, b, row, changelog.AllColumns(len(b.Columns))))
			}
		}
	}
	return nil
}

// showRow returns some columns of a row as "(A, B) = (1, x)", with long values cut short.
func showRow(target *catalog.Object, b *changelog.Batch, row int, columns []int) string {
	const longest = 60
	var names, values []string
	for _, i := range columns {
		value := "NULL"
		if !b.Columns[i].IsNull(row) {
			value = string(expr.AppendText(nil, b.Columns[i], row))
		}
		if len(value) > longest {
			value = strings.ToValidUTF8(value[:longest], "") + "..."
		}
		names, values = append(names, sql.Quote(target.Columns[i].Name)), append(values, value)
	}
	return "(" + strings.Join(names, ", ") + ") = (" + strings.Join(values, ", ") + ")"
}
