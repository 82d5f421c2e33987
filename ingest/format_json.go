package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"freshet/internal/types"
)

// A format appends the events of one record to its rowWriter: at most two, at
// position and position+1. In a snapshot it appends exactly one, an insert.
// After an error the caller drops whatever was appended.
type format interface {
	decode(key, value []byte, position int64, inSnapshot bool) error
}

var errDeleteInSnapshot = errors.New("a snapshot holds only rows, and this record is not one")

// bareRows reads objects whose fields are the columns, with or without Kafka
// Connect's {"schema": ..., "payload": ...} around them.
type bareRows struct {
	outer, inner    *object
	schema, payload int // slots
	schemas         schemaCache
	row             image
}

func newBareRows(w *rowWriter) *bareRows {
	r := &bareRows{outer: w.newObject(), inner: w.newObject(), schemas: schemaCache{rows: w}}
	for _, o := range []*object{r.outer, r.inner} {
		r.schema, r.payload = o.want("schema"), o.want("payload")
	}
	r.outer.constantSlot, r.outer.children[r.payload] = r.schema, r.inner
	return r
}

// want adds a field that need not be a column, and returns its slot.
func (r *bareRows) want(name string) int {
	r.inner.want(name)
	return r.outer.want(name)
}

// read scans data into r.row. If data is a wrapper around something other than
// an object, it returns that value's token instead.
func (r *bareRows) read(data []byte) (bare *token, err error) {
	if err := r.outer.parse(data); err != nil {
		return nil, err
	}
	w := r.schemas.rows
	r.row.data, r.row.tokens, r.row.encodings = data, r.outer.tokens, w.defaults
	schema, payload := &r.outer.tokens[r.schema], &r.outer.tokens[r.payload]
	wrapped := r.outer.count == 2 && payload.kind != tokenAbsent && (schema.kind == tokenObject || schema.kind == tokenNull)
	if !wrapped || max(r.schema, r.payload) < len(w.columns) {
		return nil, nil
	}
	if schema.kind == tokenObject {
		if r.row.encodings, err = r.schemas.encodings(schema.text(data)); err != nil {
			return nil, err
		}
	}
	r.row.tokens = r.inner.tokens
	if payload.kind != tokenObject {
		return payload, nil
	}
	return nil, nil
}

// keyReader deletes the row that a record's key names.
type keyReader struct {
	rows    *rowWriter
	objects *bareRows
	tokens  []token // for a bare value
	quoted  []byte
}

func newKeyReader(w *rowWriter) *keyReader {
	return &keyReader{rows: w, objects: newBareRows(w), tokens: make([]token, len(w.columns))}
}

func (k *keyReader) appendDelete(key []byte, position int64) error {
	if key == nil {
		return errors.New("a tombstone needs a key, and this record has none")
	}
	row, err := k.read(key)
	if err == nil {
		err = k.rows.appendDelete(&row, position)
	}
	if err != nil {
		return fmt.Errorf("in the record's key: %w", err)
	}
	return nil
}

// read takes an object or, for a key of one column, its value as JSON or as
// plain text.
func (k *keyReader) read(key []byte) (image, error) {
	if i := skipSpace(key, 0); len(k.rows.key) > 1 || (i < len(key) && key[i] == '{') {
		bare, err := k.objects.read(key)
		row := k.objects.row
		if err == nil && bare != nil {
			row.tokens = k.tokens
			k.tokens[k.rows.key[0]] = *bare
		}
		return row, err
	}
	column := k.rows.key[0]
	t := &k.tokens[column]
	isJSON := scanValue(key, 0, 0, t) == len(key) && t.start == 0
	if !isJSON || (k.rows.columns[column].Type.Kind == types.Varchar && !t.isString()) {
		if !utf8.Valid(key) {
			return image{}, errors.New("it is neither JSON nor UTF-8 text")
		}
		k.quoted = types.AppendJSONString(k.quoted[:0], key)
		key = k.quoted
		scanValue(key, 0, 0, t)
	}
	return image{key, k.tokens, k.rows.defaults}, nil
}

// isTombstone reports whether a record's value is null, to Kafka or in JSON.
func isTombstone(value []byte) bool {
	return value == nil || (len(value) > 0 && value[0] != '{' && string(bytes.TrimSpace(value)) == "null")
}

// jsonFormat reads FORMAT = 'json': a row is an upsert, or an append if there is
// no key. A tombstone deletes, as does a row that Debezium's unwrap transform
// marked with "__deleted".
type jsonFormat struct {
	rows                       *rowWriter
	values                     *bareRows
	keys                       *keyReader
	deleted, op, before, after int // slots
}

func newJSONFormat(w *rowWriter) *jsonFormat {
	values := newBareRows(w)
	return &jsonFormat{
		rows: w, values: values, keys: newKeyReader(w),
		deleted: values.want("__deleted"), op: values.want("op"), before: values.want("before"), after: values.want("after"),
	}
}

func (f *jsonFormat) decode(key, value []byte, position int64, inSnapshot bool) error {
	if isTombstone(value) {
		return f.delete(key, nil, position, inSnapshot)
	}
	bare, err := f.values.read(value)
	row := &f.values.row
	switch {
	case err != nil:
		return err
	case bare != nil && bare.isNull():
		return f.delete(key, nil, position, inSnapshot)
	case bare != nil:
		return fmt.Errorf("expected a JSON object as the payload, not %s", excerpt(bare.text(value)))
	case f.isEnvelope(row):
		return errors.New("the record is a Debezium change event; create the table with FORMAT = 'debezium'")
	case f.isDeleted(row):
		return f.delete(key, row, position, inSnapshot)
	}
	return f.rows.appendRow(row, 1, position)
}

func (f *jsonFormat) isEnvelope(row *image) bool {
	return row.tokens[f.after].kind != tokenAbsent && row.tokens[f.before].kind != tokenAbsent &&
		row.tokens[f.op].isString() && min(f.op, f.before, f.after) >= len(f.rows.columns)
}

// isDeleted leaves "__deleted" alone if the table keeps it as a column.
func (f *jsonFormat) isDeleted(row *image) bool {
	t := &row.tokens[f.deleted]
	return !t.isNull() && f.deleted >= len(f.rows.columns) && (t.kind == tokenTrue || string(t.text(row.data)) == `"true"`)
}

func (f *jsonFormat) delete(key []byte, row *image, position int64, inSnapshot bool) error {
	switch {
	case inSnapshot:
		return errDeleteInSnapshot
	case len(f.rows.key) == 0:
		return errors.New("the record is a delete, and the table has no primary key")
	case row != nil && f.rows.hasKey(row):
		return f.rows.appendDelete(row, position)
	}
	return f.keys.appendDelete(key, position)
}
