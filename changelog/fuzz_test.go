package changelog

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Whatever is changed in a stored batch, reading it gives the same rows or ErrDamaged.
func FuzzStoredBatch(f *testing.F) {
	f.Add(uint64(1), uint8(0), uint16(0), []byte{})
	f.Add(uint64(2), uint8(200), uint16(0), []byte{0xFF, 0xFF, 0xFF, 0x7F})
	f.Add(uint64(3), uint8(9), uint16(8), []byte{0, 0, 0, 0x80})
	f.Add(uint64(82), uint8(1), uint16(8), []byte{32}) // leaves a section of no bytes
	f.Fuzz(func(t *testing.T, seed uint64, rows uint8, at uint16, damage []byte) {
		b := randomBatch(rand.New(rand.NewPCG(seed, 0)), int(rows), 1<<(seed%31))
		stored := Marshal(nil, b)
		changed := bytes.Clone(stored)
		copy(changed[int(at)%len(changed):], damage)
		intact := bytes.Equal(changed, stored)
		if err := Verify(changed); intact && err != nil {
			t.Fatal(err)
		}
		got, err := Unmarshal(bytes.NewReader(changed), testSchema, AllColumns(len(testSchema)))
		if err != nil && (intact || !errors.Is(err, ErrDamaged)) || err == nil && !maps.Equal(sum(got), sum(b)) {
			t.Fatalf("read other rows, or failed with %v", err)
		}
	})
}

// The keys of any two rows sort as the rows do, and decode to them.
func FuzzKeys(f *testing.F) {
	f.Add(int64(0), int64(-1), "", "\x00", 0.0, math.Inf(-1), int64(0), false)
	f.Add(int64(math.MinInt64), int64(256), "a\x01", "a", math.NaN(), -1.5, int64(-1), true)
	f.Fuzz(func(t *testing.T, i, j int64, s, u string, x, y float64, high int64, descending bool) {
		b := NewBatch(testSchema, 2)
		add := func(n int64, text string, float float64, high int64) {
			b.Weights = append(b.Weights, 1)
			b.Columns[0].AppendInt(n)
			b.Columns[1].AppendString(text)
			b.Columns[2].AppendFloat(float)
			b.Columns[3].AppendInt128(decimal128.New(high, uint64(n)))
		}
		add(i, s, x, high)
		add(j, u, y, i>>(high&63))
		for column, v := range b.Columns {
			layout, want := Layout{{Column: column, Descending: descending}}, v.Compare(0, v, 1)
			if descending {
				want = -want
			}
			if keys := layout.Encode(b); bytes.Compare(keys.Key(0), keys.Key(1)) != want || layout.Size(keys.Key(0)) != len(keys.Key(0)) {
				t.Fatalf("column %d has the keys %x and %x, which should compare as %d", column, keys.Key(0), keys.Key(1), want)
			}
			whole := layout.Whole(len(testSchema))
			if !maps.Equal(sum(whole.DecodeAll(whole.Encode(b), testSchema)), sum(b)) {
				t.Fatalf("%+v does not decode to its rows", whole)
			}
		}
	})
}
