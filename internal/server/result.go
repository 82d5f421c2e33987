package server

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"freshet/changelog"
	"freshet/internal/engine"
	"freshet/internal/pgcatalog"
	"freshet/internal/types"
)

// result sends one statement's output to the client. It implements engine.Output.
type result struct {
	connection *connection
	ctx        context.Context
	portal     *portal // nil in the simple protocol

	encoders    []encoder
	row         []byte // the DataRow message being sent
	limit, sent uint32 // rows allowed before suspending (0 for all), and sent since resuming
}

func (r *result) Notice(text string) {
	r.connection.send(&pgproto3.NoticeResponse{Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: "00000", Message: cString(text)})
}

func (r *result) Columns(columns []types.Column) error {
	expected := columns
	var codes []int16
	if r.portal == nil {
		if err := r.connection.describeRows(columns, nil); err != nil {
			return err
		}
	} else if codes = r.portal.formats; r.portal.promised != nil {
		expected = r.portal.promised
	}
	// A parameter's value, or a block's, may settle a type that Describe had to guess; such a
	// column is converted. Any other difference means that a table was replaced.
	agree := func(a, b types.Column) bool {
		return a.Name == b.Name && (pgcatalog.TypeOID(a.Type) == pgcatalog.TypeOID(b.Type) || len(r.portal.parameters) > 0 || a.Name == engine.BlockColumn)
	}
	if !slices.EqualFunc(columns, expected, agree) {
		return refuse(notSupported, "the statement's columns changed after it was prepared; prepare it again")
	}
	formats, err := expandFormats(codes, len(columns))
	if err != nil {
		return err
	}
	for i, column := range columns {
		r.encoders = append(r.encoders, newEncoder(r.connection.codecs, column.Type, pgcatalog.TypeOID(expected[i].Type), formats[i]))
	}
	return nil
}

func (r *result) Rows(b *changelog.Batch) error {
	for i, weight := range b.Weights {
		if err := r.encodeRow(b, i); err != nil {
			return err
		}
		for range weight {
			if err := r.sendRow(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *result) encodeRow(b *changelog.Batch, i int) (err error) {
	row := binary.BigEndian.AppendUint16(append(r.row[:0], 'D', 0, 0, 0, 0), uint16(len(b.Columns)))
	for c, column := range b.Columns {
		row = append(row, 0xff, 0xff, 0xff, 0xff) // the length of a NULL
		if column.IsNull(i) {
			continue
		}
		start := len(row)
		if row, err = r.encoders[c](row, column, i); err != nil {
			return fmt.Errorf("send column %d: %w", c+1, err)
		}
		binary.BigEndian.PutUint32(row[start-4:], uint32(len(row)-start))
	}
	binary.BigEndian.PutUint32(row[1:], uint32(len(row)-1))
	r.row = row
	return nil
}

func (r *result) sendRow() (err error) {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	if r.limit > 0 && r.sent == r.limit {
		if r.limit, err = r.portal.run.suspend(r.ctx); err != nil {
			return err
		}
		r.sent = 0
	}
	r.sent++
	_, err = r.connection.out.Write(r.row)
	return err
}

// describeRows sends the shape of a result, which has no columns if the
// statement returns no rows.
func (c *connection) describeRows(columns []types.Column, codes []int16) error {
	if len(columns) == 0 {
		c.send(&pgproto3.NoData{})
		return nil
	}
	formats, err := expandFormats(codes, len(columns))
	if err != nil {
		return err
	}
	fields := make([]pgproto3.FieldDescription, len(columns))
	for i, column := range columns {
		fields[i] = describeColumn(column, formats[i])
	}
	c.send(&pgproto3.RowDescription{Fields: fields})
	return nil
}

// expandFormats returns a format for each of n values. The protocol gives none
// for all text, one for all, or one each.
func expandFormats(codes []int16, n int) ([]int16, error) {
	for _, code := range codes {
		if code != pgtype.TextFormatCode && code != pgtype.BinaryFormatCode {
			return nil, refuse(protocolViolation, "unknown format code %d", code)
		}
	}
	switch len(codes) {
	case 0:
		return make([]int16, n), nil
	case 1:
		return slices.Repeat(codes, n), nil
	case n:
		return codes, nil
	}
	return nil, refuse(protocolViolation, "%d format codes were sent for %d values", len(codes), n)
}
