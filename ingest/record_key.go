package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/registry"
	"freshet/internal/types"
)

// keyReader deletes the row that a record's key names.
type keyReader struct {
	rows    *rowWriter
	objects *bareRows
	avro    bool    // a key may be in Avro
	bare    *object // holds a bare value
	quoted  []byte
}

func newKeyReader(w *rowWriter, avro bool) *keyReader {
	k := &keyReader{rows: w, objects: newBareRows(w), avro: avro, bare: w.newObject()}
	k.objects.avro.keys = true
	return k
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
	id, i := header(r.Headers, headerKeySchema), skipSpace(r.Key, 0)
	isObject := i < len(r.Key) && r.Key[i] == '{'
	switch {
	case !isObject && hasApicurioID(r.Headers, "key"):
		return image{}, errApicurioHeader
	case k.avro && (id != nil || (len(r.Key) > 0 && r.Key[0] <= 1)):
		bare, err = k.objects.readAvro(r.Key, id)
	case !isObject && (id != nil || bytes.HasPrefix(r.Key, []byte{0, 0})):
		// Read as text, it would name a row that does not exist, and the delete would be lost.
		return image{}, errors.New("it is binary, but FORMAT = 'json' reads only JSON or text; for Avro keys, use FORMAT = 'avro' and Avro values")
	case len(k.rows.key) > 1 || isObject:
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

// trusts reports whether the key in an old row is to be believed. Postgres makes
// up zeros for the columns outside its replica identity, so a key with a zero
// yields to the record's key, if that is an object with all the columns.
func (k *keyReader) trusts(r *kgo.Record, old image) (bool, error) {
	if !k.rows.hasKey(old) {
		return false, nil
	}
	zero := func(i int) bool { return k.rows.mayBeMadeUp(old, i) }
	if r.Key == nil || !slices.ContainsFunc(k.rows.key, zero) {
		return true, nil
	}
	key, err := k.read(r)
	if errors.Is(err, registry.ErrUnavailable) {
		return false, err
	}
	return err != nil || key.object == k.bare || !k.rows.hasKey(key), nil
}
