package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"freshet/internal/types"
)

// logicalType is what a JSON number or string stands for, beyond itself.
type logicalType uint8

const (
	logicalUnknown   logicalType = iota
	logicalText                  // a string is text, never base64
	logicalJSON                  // a string holds a JSON document
	logicalDecimal               // a string is an unscaled integer in base64
	logicalVarScale              // {"scale": n, "value": base64}
	logicalDate                  // a number counts days since 1970
	logicalTime                  // a number counts units since midnight
	logicalTimestamp             // a number counts units since 1970
)

// encoding says how the values of one column are written.
type encoding struct {
	logical logicalType
	scale   int           // of logicalDecimal
	unit    time.Duration // of logicalTime and logicalTimestamp
}

// defaultEncodings returns how each column is read when a record has no schema.
func defaultEncodings(d Definition) []encoding {
	unit := map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}[d.Options.TimestampUnit]
	encodings := make([]encoding, len(d.Columns))
	for i, column := range d.Columns {
		switch kind := column.Type.Kind; {
		case kind == types.Number && d.Options.DecimalEncoding == "base64":
			encodings[i] = encoding{logical: logicalDecimal, scale: column.Type.Scale}
		case d.Options.DecimalEncoding == "string" && (kind == types.Number || kind == types.Float):
			encodings[i] = encoding{logical: logicalText}
		case kind == types.Date:
			encodings[i] = encoding{logical: logicalDate}
		case kind == types.Time && unit != 0:
			encodings[i] = encoding{logical: logicalTime, unit: unit}
		case (kind == types.Timestamp || kind == types.TimestampTZ) && unit != 0:
			encodings[i] = encoding{logical: logicalTimestamp, unit: unit}
		}
	}
	return encodings
}

// connectSchema is the "schema" that Kafka Connect's JSON converter puts beside
// a "payload".
type connectSchema struct {
	Type       string          `json:"type"`
	Name       string          `json:"name"`
	Field      string          `json:"field"`
	Fields     []connectSchema `json:"fields"`
	Parameters struct {
		Scale json.Number `json:"scale"`
	} `json:"parameters"`
}

// encoding returns what the schema says of a value, or else the fallback.
func (s *connectSchema) encoding(fallback encoding) (encoding, error) {
	const connect, debezium = "org.apache.kafka.connect.data.", "io.debezium."
	switch s.Name {
	case connect + "Decimal":
		scale, err := strconv.Atoi(s.Parameters.Scale.String())
		if err != nil {
			return encoding{}, fmt.Errorf("the record's schema gives no scale for the decimal %s", s.Field)
		}
		return encoding{logical: logicalDecimal, scale: scale}, nil
	case debezium + "data.VariableScaleDecimal":
		return encoding{logical: logicalVarScale}, nil
	case debezium + "data.Json":
		return encoding{logical: logicalJSON}, nil
	case connect + "Date", debezium + "time.Date":
		return encoding{logical: logicalDate}, nil
	case connect + "Time", debezium + "time.Time":
		return encoding{logical: logicalTime, unit: time.Millisecond}, nil
	case debezium + "time.MicroTime":
		return encoding{logical: logicalTime, unit: time.Microsecond}, nil
	case debezium + "time.NanoTime":
		return encoding{logical: logicalTime, unit: time.Nanosecond}, nil
	case connect + "Timestamp", debezium + "time.Timestamp":
		return encoding{logical: logicalTimestamp, unit: time.Millisecond}, nil
	case debezium + "time.MicroTimestamp":
		return encoding{logical: logicalTimestamp, unit: time.Microsecond}, nil
	case debezium + "time.NanoTimestamp":
		return encoding{logical: logicalTimestamp, unit: time.Nanosecond}, nil
	}
	if s.Type == "string" {
		return encoding{logical: logicalText}, nil
	}
	return fallback, nil
}

// schemaCache turns schemas into encodings, and remembers the latest few.
type schemaCache struct {
	rows     *rowWriter
	envelope bool // the row's schema is that of the field "after"
	recent   []cachedSchema
}

type cachedSchema struct {
	text      []byte
	encodings []encoding
	err       error
}

// encodings returns the encoding of each column under a schema.
func (c *schemaCache) encodings(text []byte) ([]encoding, error) {
	const keep = 8
	for i := len(c.recent) - 1; i >= 0; i-- {
		if cached := &c.recent[i]; bytes.Equal(cached.text, text) {
			return cached.encodings, cached.err
		}
	}
	encodings, err := c.parse(text)
	if len(c.recent) == keep {
		c.recent = slices.Delete(c.recent, 0, 1)
	}
	c.recent = append(c.recent, cachedSchema{bytes.Clone(text), encodings, err})
	return encodings, err
}

func (c *schemaCache) parse(text []byte) ([]encoding, error) {
	var schema connectSchema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, errors.New("the record's schema is not a Kafka Connect schema")
	}
	fields := schema.Fields
	if c.envelope {
		for _, image := range schema.Fields {
			if image.Field == "after" || image.Field == "before" {
				fields = image.Fields
			}
		}
	} else if key := c.rows.key; schema.Type != "struct" && len(key) == 1 {
		schema.Field = c.rows.columns[key[0]].Name // the bare value of a key
		fields = []connectSchema{schema}
	}
	encodings, settled := slices.Clone(c.rows.defaults), make([]bool, len(c.rows.columns))
	names := c.rows.newObject()
	for _, f := range fields {
		column, exact := names.lookup([]byte(f.Field))
		if column < 0 || settled[column] {
			continue
		}
		var err error
		if encodings[column], err = f.encoding(c.rows.defaults[column]); err != nil {
			return nil, err
		}
		settled[column] = exact
	}
	return encodings, nil
}
