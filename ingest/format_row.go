package ingest

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fieldDeleted is how Debezium's unwrap transform marks a delete.
const fieldDeleted = "__deleted"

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
	if err := f.rows.appendRow(row, 1); err != nil || len(f.rows.partial.gaps) == 0 {
		return err
	}
	if row.tokens[f.unwrappedOp].is(row.data, "c") {
		f.rows.linkAt(row.data, &row.tokens[f.lsn])
	} else {
		f.rows.identify(row.data, &row.tokens[f.lsn])
	}
	return nil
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
