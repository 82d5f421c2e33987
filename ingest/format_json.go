package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/types"
)

// A format appends the events of one record to its rowWriter. In a snapshot it
// appends only inserts. After an error the caller drops whatever was appended.
type format interface {
	decode(r *kgo.Record, inSnapshot bool) error
}

// fieldDeleted is how Debezium's unwrap transform marks a delete.
const fieldDeleted = "__deleted"

var (
	errDeleteInSnapshot = errors.New("a snapshot holds only rows, and this record is not one")
	errNoTable          = errors.New("the record does not name its table, which SOURCE_TABLE needs")
)

// bareRows reads rows whose fields are the columns: in Avro, or in JSON with or
// without Kafka Connect's {"schema": ..., "payload": ...} around them.
type bareRows struct {
	outer, inner    *object
	schema, payload int // slots
	schemas         schemaCache
	avro            avroReader
	row             image
}

func newBareRows(w *rowWriter) *bareRows {
	r := &bareRows{outer: w.newObject(), inner: w.newObject(), schemas: newConnectCache(w, false), row: image{datum: &datum{}}}
	for _, o := range []*object{r.outer, r.inner} {
		r.schema, r.payload = o.want("schema"), o.want("payload")
	}
	r.outer.constantSlot, r.outer.children[r.payload] = r.schema, r.inner
	r.avro = avroReader{rows: w, root: r.inner, row: r.inner}
	return r
}

// want adds a field that need not be a column, and returns its slot.
func (r *bareRows) want(name string) int {
	r.inner.want(name)
	return r.outer.want(name)
}

// readJSON scans data into r.row. If data is a wrapper around something other
// than an object, it returns that value's token instead.
func (r *bareRows) readJSON(data []byte) (bare *token, err error) {
	if err := r.outer.parse(data); err != nil {
		return nil, err
	}
	w := r.schemas.rows
	r.row.data, r.row.encodings, r.row.schema, r.row.nodes, r.row.object = data, w.defaults, nil, nil, r.outer
	schema, payload := &r.outer.tokens[r.schema], &r.outer.tokens[r.payload]
	wrapped := r.outer.count == 2 && payload.kind != tokenAbsent && (schema.kind == tokenObject || schema.kind == tokenNull)
	if !wrapped || max(r.schema, r.payload) < len(w.columns) {
		return nil, nil
	}
	if r.row.object = r.inner; payload.kind != tokenObject {
		bare = payload
	}
	return bare, r.schemas.apply(r.row.datum, schema)
}

// readAvro is readJSON for Avro. The id is the header that may hold the schema's.
func (r *bareRows) readAvro(data, id []byte) (bare *token, err error) {
	r.row.object = r.inner
	return r.avro.read(r.row.datum, data, id)
}

// keyReader deletes the row that a record's key names.
type keyReader struct {
	rows    *rowWriter
	objects *bareRows
	avro    bool    // a key may be in Avro
	bare    *object // holds a bare value
	quoted  []byte
}

func newKeyReader(w *rowWriter, avro bool) *keyReader {
	return &keyReader{rows: w, objects: newBareRows(w), avro: avro, bare: w.newObject()}
}

func (k *keyReader) appendDelete(r *kgo.Record) error {
	if r.Key == nil {
		return errors.New("a tombstone needs a key, and this record has none")
	}
	row, err := k.read(r)
	if err == nil {
		err = k.rows.appendDelete(row)
	}
	if err != nil {
		return fmt.Errorf("in the record's key: %w", err)
	}
	return nil
}

// read takes an object or, for a key of one column, its value as JSON, Avro or
// plain text.
func (k *keyReader) read(r *kgo.Record) (_ image, err error) {
	var bare *token
	switch id, i := header(r.Headers, headerKeySchema), skipSpace(r.Key, 0); {
	case k.avro && isAvro(r.Key, id):
		bare, err = k.objects.readAvro(r.Key, id)
	case len(k.rows.key) > 1 || (i < len(r.Key) && r.Key[i] == '{'):
		bare, err = k.objects.readJSON(r.Key)
	default:
		return k.readText(r.Key)
	}
	row := k.objects.row
	if err == nil && bare != nil {
		row.object, k.bare.tokens[k.rows.key[0]] = k.bare, *bare
	}
	return row, err
}

func (k *keyReader) readText(key []byte) (image, error) {
	column := k.rows.key[0]
	t := &k.bare.tokens[column]
	*t = token{}
	isJSON := scanValue(key, 0, 0, t) == len(key) && t.start == 0
	if !isJSON || (k.rows.columns[column].Type.Kind == types.Varchar && !t.isString()) {
		if !utf8.Valid(key) {
			return image{}, errors.New("it is neither JSON nor UTF-8 text")
		}
		k.quoted = types.AppendJSONString(k.quoted[:0], key)
		key = k.quoted
		scanValue(key, 0, 0, t)
	}
	d := k.objects.row.datum
	d.data, d.encodings, d.schema = key, k.rows.defaults, nil
	return image{d, k.bare}, nil
}

// isTombstone reports whether a record's value is null, to Kafka or in JSON.
func isTombstone(value []byte) bool {
	return value == nil || (len(value) > 0 && value[0] != '{' && value[0] != 0 && string(bytes.TrimSpace(value)) == "null")
}

// rowFormat reads FORMAT = 'json' and 'avro': a row is an upsert, or an append
// if there is no key. A tombstone deletes, as does a row that Debezium's unwrap
// transform marked with "__deleted".
type rowFormat struct {
	rows   *rowWriter
	avro   bool
	values *bareRows
	keys   *keyReader

	deleted, op, before, after, unwrappedOp, lsn int // slots
}

func newRowFormat(w *rowWriter, avro bool) *rowFormat {
	values := newBareRows(w)
	return &rowFormat{
		rows: w, avro: avro, values: values, keys: newKeyReader(w, avro),
		deleted: values.want(fieldDeleted), op: values.want("op"), before: values.want("before"), after: values.want("after"),
		unwrappedOp: values.want("__op"), lsn: values.want("__lsn"),
	}
}

func (f *rowFormat) decode(r *kgo.Record, inSnapshot bool) (err error) {
	var bare *token
	switch {
	case r.Value == nil || (!f.avro && isTombstone(r.Value)):
		return f.delete(r, image{}, inSnapshot)
	case f.avro:
		bare, err = f.values.readAvro(r.Value, header(r.Headers, headerValueSchema))
	default:
		if bare, err = f.values.readJSON(r.Value); err != nil && isAvro(r.Value, nil) {
			return fmt.Errorf("%w; if it is Avro, create the table with FORMAT = 'avro' or 'debezium'", err)
		}
	}
	row := f.values.row
	switch {
	case err != nil:
		return err
	case bare != nil && bare.isNull():
		return f.delete(r, image{}, inSnapshot)
	case bare != nil:
		return fmt.Errorf("expected an object as the payload, not %s", excerpt(f.rows.values.spell(row.data, bare)))
	case f.isEnvelope(row):
		return errors.New("the record is a Debezium change event; create the table with FORMAT = 'debezium'")
	case f.isDeleted(row):
		return f.delete(r, row, inSnapshot)
	}
	if err = f.rows.appendRow(row, 1); err == nil && len(f.rows.partial.gaps) > 0 && row.tokens[f.unwrappedOp].is(row.data, "c") {
		f.rows.linkAt(row.data, &row.tokens[f.lsn])
	}
	return err
}

func (f *rowFormat) isEnvelope(row image) bool {
	return row.tokens[f.after].kind != tokenAbsent && row.tokens[f.before].kind != tokenAbsent &&
		row.tokens[f.op].isString() && min(f.op, f.before, f.after) >= len(f.rows.columns)
}

// isDeleted leaves "__deleted" alone if the table keeps it as a column.
func (f *rowFormat) isDeleted(row image) bool {
	t := &row.tokens[f.deleted]
	return !t.isNull() && f.deleted >= len(f.rows.columns) && (t.kind == tokenTrue || t.is(row.data, "true"))
}

func (f *rowFormat) delete(r *kgo.Record, row image, inSnapshot bool) error {
	switch {
	case inSnapshot:
		return errDeleteInSnapshot
	case len(f.rows.key) == 0:
		return errors.New("the record is a delete, and the table has no primary key")
	case row.object == nil:
		return f.keys.appendDelete(r)
	}
	trusted, err := f.keys.trusts(r, row)
	switch {
	case err != nil:
	case trusted:
		err = f.rows.appendDelete(row)
	default:
		err = f.keys.appendDelete(r)
	}
	if err == nil {
		f.rows.linkAt(row.data, &row.tokens[f.lsn])
	}
	return err
}
