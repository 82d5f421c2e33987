package server

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"freshet/changelog"
	"freshet/internal/arrowio"
	"freshet/internal/types"
)

// arrowAnswer writes the rows of the last statement as an Arrow IPC stream.
type arrowAnswer struct {
	body   *responseBody
	last   bool
	schema *arrow.Schema
	stream *ipc.Writer // nil until the last statement has columns
}

func (a *arrowAnswer) begin(last bool) { a.last = last }

func (a *arrowAnswer) end(string) error { return nil }

func (a *arrowAnswer) hasResults() bool { return false }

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
