package ingest

import (
	"errors"
	"fmt"
)

// errTruncate is how a format reports a truncate event, which is not a row.
var errTruncate = errors.New("a truncate event has no place among the records of other partitions; it needs a topic of one partition")

// The slots of a change event, and of the wrapper around one.
const (
	slotBefore = iota
	slotAfter
	slotOp
	slotSource
	slotSchema
	slotPayload
)

// debeziumFormat reads FORMAT = 'debezium'. A keyed table takes only the key
// from "before", because the rest may be missing or made up. A table with no
// key needs all of it, to find the row to remove.
type debeziumFormat struct {
	rows         *rowWriter
	outer, inner *object
	schemas      schemaCache
	keys         *keyReader
	op           []byte
}

func newDebeziumFormat(w *rowWriter) *debeziumFormat {
	envelope := func() *object {
		o := newObject("before", "after", "op", "source", "schema", "payload")
		// Nothing of "source" is wanted, but a predicted scan is the fastest way past it.
		o.children[slotBefore], o.children[slotAfter], o.children[slotSource] = w.newObject(), w.newObject(), newObject()
		return o
	}
	f := &debeziumFormat{rows: w, outer: envelope(), inner: envelope(), schemas: schemaCache{rows: w, envelope: true}, keys: newKeyReader(w)}
	f.outer.constantSlot, f.outer.children[slotPayload] = slotSchema, f.inner
	return f
}

func (f *debeziumFormat) decode(key, value []byte, position int64, inSnapshot bool) error {
	if isTombstone(value) {
		return f.tombstone(key, position, inSnapshot)
	}
	err := f.outer.parse(value)
	if err != nil {
		return err
	}
	event, encodings := f.outer, f.rows.defaults
	if wrapper := f.outer.tokens; wrapper[slotOp].kind == tokenAbsent {
		switch wrapper[slotPayload].kind {
		case tokenNull:
			return f.tombstone(key, position, inSnapshot)
		case tokenObject:
			event = f.inner
		default:
		}
		if schema := &wrapper[slotSchema]; schema.kind == tokenObject {
			if encodings, err = f.schemas.encodings(schema.text(value)); err != nil {
				return err
			}
		}
	}
	op := &event.tokens[slotOp]
	if !op.isString() {
		return errors.New(`the record has no "op", so it is not a Debezium change event; bare rows need FORMAT = 'json'`)
	}
	var before, after *image
	if event.tokens[slotBefore].kind == tokenObject {
		before = &image{value, event.children[slotBefore].tokens, encodings}
	}
	if event.tokens[slotAfter].kind == tokenObject {
		after = &image{value, event.children[slotAfter].tokens, encodings}
	}
	switch name := unquote(value, op, &f.op); string(name) {
	case "c", "r", "u":
		if after == nil {
			return errors.New(`the event has no row in "after"`)
		}
		if name[0] == 'u' && !inSnapshot {
			if err := f.retractOld(before, after, position); err != nil {
				return err
			}
		}
		return f.rows.appendRow(after, 1, position+1)
	case "d", "t", "m":
		switch {
		case inSnapshot:
			return errDeleteInSnapshot
		case name[0] == 'd':
			return f.delete(key, before, position)
		case name[0] == 't':
			return errTruncate
		}
		return nil // a logical message changes no row
	default:
		return fmt.Errorf(`the event's "op" is %s, not one of c, r, u, d, t and m`, excerpt(op.text(value)))
	}
}

// retractOld removes the row that an update replaces, unless the upsert of the
// same key will.
func (f *debeziumFormat) retractOld(before, after *image, position int64) error {
	if len(f.rows.key) == 0 {
		return f.delete(nil, before, position)
	}
	if before == nil || !f.rows.hasKey(before) || f.rows.sameKey(before, after) {
		return nil
	}
	return f.rows.appendDelete(before, position)
}

func (f *debeziumFormat) delete(key []byte, before *image, position int64) error {
	switch keyed := len(f.rows.key) > 0; {
	case !keyed && before == nil:
		return errors.New(`the event has no row in "before" and the table has no primary key; declare one, or set REPLICA IDENTITY FULL on the source table`)
	case !keyed:
		return f.rows.appendRow(before, -1, position)
	case before != nil && f.rows.hasKey(before):
		return f.rows.appendDelete(before, position)
	case key == nil:
		return errors.New(`the delete names no row: it has no key, in "before" or in the record; check the source table's REPLICA IDENTITY`)
	}
	return f.keys.appendDelete(key, position)
}

func (f *debeziumFormat) tombstone(key []byte, position int64, inSnapshot bool) error {
	switch {
	case inSnapshot:
		return errDeleteInSnapshot
	case len(f.rows.key) == 0:
		return nil // it follows a delete event, which removed the row
	}
	return f.keys.appendDelete(key, position)
}
