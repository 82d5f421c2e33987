package server

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"unicode/utf16"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"freshet/changelog"
	"freshet/internal/arrowio"
	"freshet/internal/expr"
	"freshet/internal/types"
)

const (
	jsonContentType = "application/json"
	sqlstateHeader  = "Freshet-Sqlstate" // a header of a failure, or a trailer of a late one
	errorTrailer    = "Freshet-Error"
)

// responseBody holds back the status until it has a buffer's worth to send, so that all but
// late failures get a status of their own.
type responseBody struct {
	w           http.ResponseWriter
	contentType string
	pending     []byte
	started     bool
}

func (b *responseBody) Write(p []byte) (int, error) {
	b.pending = append(b.pending, p...)
	return len(p), b.flushIfFull()
}

func (b *responseBody) flushIfFull() error {
	if len(b.pending) < writeBuffer {
		return nil
	}
	if !b.started {
		b.w.Header().Set("Trailer", sqlstateHeader+", "+errorTrailer)
	}
	return b.flush()
}

func (b *responseBody) flush() error {
	if !b.started {
		b.started = true
		b.w.Header().Set("Content-Type", b.contentType)
	}
	_, err := b.w.Write(b.pending)
	b.pending = b.pending[:0]
	return err
}

// status returns the HTTP status that fits a failure.
func (f failure) status() int {
	switch f.code {
	case limitExceeded:
		return http.StatusRequestEntityTooLarge
	case invalidPassword:
		return http.StatusUnauthorized
	case forbidden, invalidAuthorization:
		return http.StatusForbidden
	case queryCanceled:
		return http.StatusGatewayTimeout
	case "42P01", "42704", "3D000", "3F000": // no such object
		return http.StatusNotFound
	case "42P07", "42710": // it exists already
		return http.StatusConflict
	}
	switch f.code[:2] {
	case "21", "22", "P0": // bad data
		return http.StatusUnprocessableEntity
	case "23", "2B", "40", "55": // constraints, dependants, other transactions, an object's state
		return http.StatusConflict
	case "53", "57":
		return http.StatusServiceUnavailable
	case "58", "XX":
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}

func (f failure) appendJSON(dst []byte) []byte {
	dst = appendString(fmt.Appendf(dst, `{"sqlstate":"%s","status":%d,"message":`, f.code, f.status()), f.message)
	if f.hint != "" {
		dst = appendString(append(dst, `,"hint":`...), f.hint)
	}
	if f.pos.Line > 0 {
		dst = fmt.Appendf(dst, `,"line":%d,"column":%d`, f.pos.Line, f.pos.Column)
	}
	return append(dst, '}')
}

// asciiJSON escapes what a header cannot carry: a client refuses DEL, and may read other bytes as Latin-1.
func asciiJSON(text []byte) string {
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit <= '~' {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return string(ascii)
}

func appendString(dst []byte, text string) []byte {
	return types.AppendJSONString(dst, []byte(cString(text)))
}

func writeFailure(w http.ResponseWriter, f failure) {
	w.Header().Set("Content-Type", jsonContentType)
	w.Header().Set(sqlstateHeader, f.code)
	w.WriteHeader(f.status())
	_, _ = w.Write(append(f.appendJSON([]byte(`{"error":`)), "}\n"...))
}

// jsonAnswer writes {"results": [{"columns", "rows", "notices", "tag"}, ...], "error"}.
type jsonAnswer struct {
	body         *responseBody
	quoteNumbers bool
	maxRows      uint64 // of each result; 0 for all
	statements   int

	// Of the running statement:
	open, hasColumns bool
	sent, omitted    uint64 // rows
	notices          []string
}

func (a *jsonAnswer) put(text string) { a.body.pending = append(a.body.pending, text...) }

func (a *jsonAnswer) begin(bool) {
	if a.statements++; a.statements == 1 {
		a.put(`{"results":[{`)
	} else {
		a.put(",{")
	}
	a.open, a.hasColumns, a.sent, a.omitted, a.notices = true, false, 0, 0, nil
}

func (a *jsonAnswer) Notice(text string) { a.notices = append(a.notices, text) }

func (a *jsonAnswer) Columns(columns []types.Column) error {
	a.put(`"columns":[`)
	for i, column := range columns {
		if i > 0 {
			a.put(",")
		}
		a.body.pending = appendString(append(a.body.pending, `{"name":`...), column.Name)
		a.put(`,"type":"` + column.Type.String() + `"}`)
	}
	a.put(`],"rows":[`)
	a.hasColumns = true
	return nil
}

func (a *jsonAnswer) Rows(b *changelog.Batch) error {
	for i, weight := range b.Weights {
		for ; weight > 0; weight-- {
			if a.maxRows > 0 && a.sent == a.maxRows {
				a.omitted += uint64(weight)
				break
			}
			if a.sent++; a.sent > 1 {
				a.put(",")
			}
			a.body.pending = a.appendRow(a.body.pending, b, i)
			if err := a.body.flushIfFull(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *jsonAnswer) appendRow(dst []byte, b *changelog.Batch, i int) []byte {
	dst = append(dst, '\n', '[')
	for c, v := range b.Columns {
		if c > 0 {
			dst = append(dst, ',')
		}
		if a.quoteNumbers && v.Type.Kind == types.Number && !v.IsNull(i) {
			dst = append(expr.AppendJSON(append(dst, '"'), v, i), '"')
		} else {
			dst = expr.AppendJSON(dst, v, i)
		}
	}
	return append(dst, ']')
}

func (a *jsonAnswer) end(tag string) error {
	a.closeResult()
	a.body.pending = append(appendString(append(a.body.pending, `,"tag":`...), tag), '}')
	return a.body.flushIfFull()
}

func (a *jsonAnswer) closeResult() {
	if a.hasColumns {
		a.put("],")
	}
	if a.omitted > 0 {
		a.body.pending = fmt.Appendf(a.body.pending, `"omitted_rows":%d,`, a.omitted)
	}
	a.put(`"notices":[`)
	for i, notice := range a.notices {
		if i > 0 {
			a.put(",")
		}
		a.body.pending = appendString(a.body.pending, notice)
	}
	a.put("]")
	a.open = false
}

func (a *jsonAnswer) finish(f *failure) {
	if a.statements == 0 {
		a.put(`{"results":[`)
	}
	if a.open {
		a.closeResult()
		a.put("}")
	}
	if a.put("]"); f != nil {
		a.body.pending = f.appendJSON(append(a.body.pending, `,"error":`...))
	}
	a.put("}\n")
}

// arrowAnswer writes the rows of the last statement as an Arrow IPC stream.
type arrowAnswer struct {
	body   *responseBody
	last   bool
	schema *arrow.Schema
	stream *ipc.Writer // nil until the last statement has columns
}

func (a *arrowAnswer) begin(last bool) { a.last = last }

func (a *arrowAnswer) end(string) error { return nil }

func (a *arrowAnswer) Notice(string) {}

func (a *arrowAnswer) Columns(columns []types.Column) error {
	if a.last {
		a.open(columns)
	}
	return nil
}

func (a *arrowAnswer) open(columns []types.Column) {
	a.schema = arrowio.Schema(columns, false)
	a.stream = ipc.NewWriter(a.body, ipc.WithSchema(a.schema))
}

// Rows repeats each row by its weight, a bounded batch at a time.
func (a *arrowAnswer) Rows(b *changelog.Batch) error {
	if !a.last || b.Len() == 0 {
		return nil
	}
	most := max(b.RowsPerBatch(), 1)
	var rows []int32
	for i, weight := range b.Weights {
		for range weight {
			if rows = append(rows, int32(i)); len(rows) < most {
				continue
			}
			if err := a.write(b.Take(rows)); err != nil {
				return err
			}
			rows = rows[:0]
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return a.write(b.Take(rows))
}

func (a *arrowAnswer) write(b *changelog.Batch) error {
	record := arrowio.ToRecord(a.schema, b)
	defer record.Release()
	return a.stream.Write(record)
}

// finish ends a failed stream with the start of a message that never comes, which holds the
// error. A reader would take a stream that merely stops for a whole one.
func (a *arrowAnswer) finish(f *failure) {
	if f != nil {
		const continuation = 0xffffffff
		text := f.appendJSON(nil)
		promised := uint32(len(text)/8+1) * 8
		a.body.pending = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(a.body.pending, continuation), promised)
		a.body.pending = append(a.body.pending, text...)
		return
	}
	if a.stream == nil {
		a.open(nil)
	}
	_ = a.stream.Close() // fails only if the client has left
}
