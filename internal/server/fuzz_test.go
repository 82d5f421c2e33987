package server

import (
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

// A parameter in binary format becomes text of a bounded size, or is refused.
func FuzzBinaryParameter(f *testing.F) {
	for _, oid := range []uint16{
		pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID, pgtype.DateOID,
		pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.JSONOID, pgtype.JSONBOID, pgtype.TextOID, pgtype.UUIDOID,
		pgtype.IntervalOID, pgtype.Int4ArrayOID, pgtype.TextArrayOID, pgtype.RecordOID, pgtype.Int4multirangeOID, pgtype.VarbitOID, pgtype.PathOID,
	} {
		f.Add(oid, []byte{0, 0, 0, 1})
		f.Add(oid, []byte{0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF})
		f.Add(oid, []byte{0, 1, 0, 0, 0, 0, 0, 2, 0, 7})
		f.Add(oid, []byte{0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 23, 0x01, 0xFF, 0xFF, 0xFF, 0, 0, 0, 1})
	}
	codecs := pgtype.NewMap()
	f.Fuzz(func(t *testing.T, oid uint16, value []byte) {
		const longestNumeric = 1 << 18
		p, err := decodeParameter(codecs, uint32(oid), pgtype.BinaryFormatCode, value)
		if err == nil && (!utf8.ValidString(p.Text) || len(p.Text) > longestNumeric+8*len(value)) {
			t.Fatalf("it became %d bytes: %.100q", len(p.Text), p.Text)
		}
	})
}
