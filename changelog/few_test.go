package changelog

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"freshet/internal/types"
)

func TestGroupFewAgreesWithGroupRows(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for round := range 40 {
		const n = 8 * fewGroups
		longest, spread := 1+r.IntN(17), []int64{2, 30, 2000}[round%3]
		b := NewBatch([]types.Type{types.Of(types.Varchar), types.Integer()}, n)
		for row := range n {
			b.Columns[0].AppendString(strings.Repeat("\x00", r.IntN(longest)) + []string{"", "a", "b"}[r.IntN(3)])
			if b.Columns[1].AppendInt(r.Int64N(spread) - 1); r.IntN(50) == 0 {
				v := b.Columns[r.IntN(2)]
				v.Truncate(row)
				v.AppendNull()
			}
		}
		for _, columns := range [][]*Vector{nil, b.Columns[:1], b.Columns[1:], b.Columns} {
			if got, want := GroupFew(columns, n), GroupRows(columns, n); !slices.Equal(got.Of, want.Of) || !slices.Equal(got.First, want.First) {
				t.Fatalf("round %d: %d columns make %d groups, not %d", round, len(columns), len(got.First), len(want.First))
			}
		}
	}
}
