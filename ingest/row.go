package ingest

import (
	"bytes"
	"fmt"

	"freshet/changelog"
	"freshet/internal/types"
)

// image is a row as it stands in a record: a token for each column.
type image struct {
	data      []byte
	tokens    []token
	encodings []encoding
}

// rowWriter appends images to a batch of events, which has the table's columns
// and then a position. After an error the batch holds part of a row, and the
// caller must truncate it.
type rowWriter struct {
	columns  []types.Column
	key      []int
	isKey    []bool
	limits   []int64 // what a NUMBER column's unscaled values stay below, at most 10^18; else 0
	defaults []encoding
	values   converter

	batch   *changelog.Batch
	partial *partialRows // of batch
}

func newRowWriter(d Definition) *rowWriter {
	w := &rowWriter{columns: d.Columns, key: d.Key, isKey: make([]bool, len(d.Columns)), defaults: defaultEncodings(d), values: newConverter(), partial: &partialRows{}}
	w.limits = make([]int64, len(d.Columns))
	for i, column := range d.Columns {
		if column.Type.Kind == types.Number {
			w.limits[i] = w.values.pow10[min(column.Type.Precision, 18)]
		}
	}
	for _, column := range d.Key {
		w.isKey[column] = true
	}
	return w
}

// newObject returns a scanner whose first slots are the table's columns.
func (w *rowWriter) newObject() *object {
	o := newObject()
	for _, column := range w.columns {
		o.addSlot(column.Name)
	}
	return o
}

// appendRow appends every column of an image.
func (w *rowWriter) appendRow(row *image, weight, position int64) error {
	for i, limit := range w.limits {
		// Most values are numbers written with the column's own scale.
		t, v := &row.tokens[i], w.batch.Columns[i]
		if t.kind == tokenSmall && int(t.scale) == v.Type.Scale && max(t.digits, -t.digits) < limit {
			v.AppendInt(t.digits)
		} else if err := w.appendColumn(row, i); err != nil {
			return err
		}
	}
	w.finish(weight, position)
	return nil
}

// appendDelete appends the delete of an image's key.
func (w *rowWriter) appendDelete(row *image, position int64) error {
	for i := range w.columns {
		if !w.isKey[i] {
			w.batch.Columns[i].AppendNull()
		} else if err := w.appendColumn(row, i); err != nil {
			return err
		}
	}
	w.finish(-1, position)
	return nil
}

func (w *rowWriter) appendColumn(row *image, i int) error {
	t, v := &row.tokens[i], w.batch.Columns[i]
	switch {
	case !t.isNull():
		if err := w.values.append(v, row.data, t, &row.encodings[i]); err != nil {
			return fmt.Errorf("%s %w", w.columns[i].Name, err)
		}
		if w.isKey[i] && w.values.losesDigits(v.Type, row.data, t, &row.encodings[i]) {
			return fmt.Errorf("the key column %s is %s, which %s cannot hold exactly", w.columns[i].Name, excerpt(t.text(row.data)), v.Type)
		}
	case w.isKey[i]:
		return fmt.Errorf("the key column %s is missing or null", w.columns[i].Name)
	case w.columns[i].NotNull:
		return fmt.Errorf("the NOT NULL column %s is missing or null", w.columns[i].Name)
	default:
		v.AppendNull()
	}
	return nil
}

func (w *rowWriter) finish(weight, position int64) {
	w.batch.Columns[len(w.columns)].AppendInt(position)
	w.batch.Weights = append(w.batch.Weights, weight)
}

// truncate drops everything after the batch's first n events.
func (w *rowWriter) truncate(n int) {
	for _, v := range w.batch.Columns {
		v.Truncate(n)
	}
	w.batch.Weights = w.batch.Weights[:n]
	w.partial.truncate(n)
}

// hasKey reports whether an image has a value for every key column.
func (w *rowWriter) hasKey(row *image) bool {
	for _, i := range w.key {
		if row.tokens[i].isNull() {
			return false
		}
	}
	return true
}

// sameKey reports whether two images spell their keys alike.
func (w *rowWriter) sameKey(a, b *image) bool {
	for _, i := range w.key {
		if !bytes.Equal(a.tokens[i].text(a.data), b.tokens[i].text(b.data)) {
			return false
		}
	}
	return true
}
