package ingest

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/types"
)

// The prefixes of METADATA that are followed by a name.
const metadataHeader, metadataSource = "header.", "source."

// metadataReader finds the values of the columns that have the option METADATA.
type metadataReader struct {
	origin    *origin // of the record being decoded; nil if it has none
	datum     datum
	token     token
	encoding  encoding
	text, hex []byte
}

// readMetadata returns the value of column i, which is good until the next call.
func (w *rowWriter) readMetadata(i int) (*datum, *token, *encoding) {
	m, r, what := &w.metadata, w.record, w.options[i].Metadata
	m.token, m.encoding = token{kind: tokenSmall, binary: true}, encoding{logical: logicalText}.or(w.defaults[i])
	switch {
	case what == "offset":
		m.token.digits = r.Offset
	case what == "partition":
		m.token.digits = int64(r.Partition)
	case what == "timestamp":
		m.token.digits, m.encoding = r.Timestamp.UnixMilli(), encoding{logical: logicalTimestamp, unit: time.Millisecond}
		if m.token.digits < 0 {
			m.token.kind = tokenNull
		}
	case what == "headers":
		m.readHeaders(r.Headers)
	case strings.HasPrefix(what, metadataHeader):
		m.readHeader(r.Headers, what[len(metadataHeader):], &w.defaults[i])
	case m.origin != nil && m.origin.present:
		return m.origin.datum, &m.origin.tokens[m.origin.slots[i]], &m.origin.columns[i]
	default:
		m.token.kind = tokenNull
	}
	return &m.datum, &m.token, &m.encoding
}

// header returns the value of a record's last header of some name, or nil.
func header(headers []kgo.RecordHeader, name string) []byte {
	for i := len(headers) - 1; i >= 0; i-- {
		if headers[i].Key == name {
			return headers[i].Value
		}
	}
	return nil
}

// readable returns a header's value as it is, or in hexadecimal if it is not text.
func (m *metadataReader) readable(value []byte) []byte {
	if utf8.Valid(value) {
		return value
	}
	m.hex = appendHex(m.hex[:0], value)
	return m.hex
}

func (m *metadataReader) readHeader(headers []kgo.RecordHeader, name string, options *encoding) {
	value := header(headers, name)
	m.datum.data, m.token = value, token{}
	switch {
	case value == nil:
	case options.logical >= logicalDate && parseValue(value, &m.token) == nil && m.token.isNumber():
		m.encoding = *options
	default:
		m.datum.data = m.readable(value)
		m.token = token{kind: tokenText, end: int32(len(m.datum.data))}
	}
}

// readHeaders makes an object, in which the last header of each name counts.
func (m *metadataReader) readHeaders(headers []kgo.RecordHeader) {
	m.text = append(m.text[:0], '{')
next:
	for i, h := range headers {
		for _, later := range headers[i+1:] {
			if later.Key == h.Key {
				continue next
			}
		}
		if len(m.text) > 1 {
			m.text = append(m.text, ',')
		}
		if m.text = append(types.AppendJSONString(m.text, m.readable([]byte(h.Key))), ':'); h.Value == nil {
			m.text = append(m.text, "null"...)
		} else {
			m.text = types.AppendJSONString(m.text, m.readable(h.Value))
		}
	}
	m.text = append(m.text, '}')
	m.datum.data, m.token = m.text, token{kind: tokenObject, end: int32(len(m.text))}
}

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
		name, ok := strings.CutPrefix(options.Metadata, metadataSource)
		if !ok {
			continue
		}
		o.slots[i], o.columns[i] = o.want(name), encoding{logical: logicalText}.or(w.defaults[i])
		if options.TimestampUnit != "" {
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

// linkAt links the last event by a position in the source's log, if there is one.
func (w *rowWriter) linkAt(data []byte, position *token) {
	if position.kind == tokenSmall {
		w.metadata.text = strconv.AppendInt(w.metadata.text[:0], position.digits, 10)
		w.link(w.metadata.text)
	} else if !position.isNull() {
		w.link(position.text(data))
	}
}

// linkWithin links the last event to the other one of its record.
func (w *rowWriter) linkWithin() {
	id := append(strconv.AppendInt(w.metadata.text[:0], int64(w.record.Partition), 10), '@')
	w.metadata.text = strconv.AppendInt(id, w.record.Offset, 10)
	w.link(w.metadata.text)
}
