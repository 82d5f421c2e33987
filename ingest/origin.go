package ingest

import (
	"errors"
	"strings"
)

var errNoTable = errors.New("the record does not name its table, which SOURCE_TABLE needs")

// origin is the part of a change event that says where it comes from: Debezium's
// "source", or the outer object of Maxwell and Canal.
type origin struct {
	image
	present bool       // the record being decoded has one
	table   []int      // the slots of the database, the schema if there is one, and the table
	wanted  []string   // SOURCE_TABLE, split
	slots   []int      // by column: the field that its METADATA names
	columns []encoding // by column: how to read that field
	name    []byte
}

// newOrigin adds to an object the fields that the table wants of it. Those in
// units count time since 1970.
func newOrigin(w *rowWriter, d Definition, fields image, table []string, units map[string]string) *origin {
	o := &origin{image: fields, slots: make([]int, len(w.columns)), columns: make([]encoding, len(w.columns))}
	if d.Options.SourceTable != "" {
		o.wanted = strings.Split(d.Options.SourceTable, ".")
	}
	for _, name := range table {
		o.table = append(o.table, o.want(name))
	}
	for i, options := range w.options {
		name, ok := strings.CutPrefix(options.metadata, metadataSource)
		if !ok {
			continue
		}
		o.slots[i], o.columns[i] = o.want(name), encoding{logical: logicalText}.or(w.defaults[i])
		if options.timestampUnit != "" {
			o.columns[i] = w.defaults[i]
		} else if unit := units[strings.ToLower(name)]; unit != "" {
			o.columns[i] = encoding{logical: logicalTimestamp, unit: timeUnit(unit)}
		}
	}
	return o
}

// part returns the name in a slot, which is good until the next call.
func (o *origin) part(slot int) []byte {
	if t := &o.tokens[slot]; o.present && t.isString() {
		return unquote(o.data, t, &o.name)
	}
	return nil
}

// admit reports whether the record is of the table that SOURCE_TABLE names.
// Of two parts, the first is the database or the schema.
func (o *origin) admit() (bool, error) {
	if o.wanted == nil {
		return true, nil
	}
	last := len(o.table) - 1
	if o.part(o.table[last]) == nil {
		return false, errNoTable
	}
	is := func(part, wanted int) bool { return string(o.part(o.table[part])) == o.wanted[wanted] }
	if len(o.wanted) == 3 {
		return is(0, 0) && is(1, 1) && is(last, 2), nil
	}
	return is(last, 1) && (is(0, 0) || is(last-1, 0)), nil
}

// String returns the record's table as SOURCE_TABLE would name it.
func (o *origin) String() string {
	var parts []string
	for _, slot := range o.table {
		if part := o.part(slot); len(part) > 0 {
			parts = append(parts, string(part))
		}
	}
	return strings.Join(parts, ".")
}
