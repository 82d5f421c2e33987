package changelog

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

// Groups numbers the distinct rows of some columns, NULL equalling NULL. It is
// the hash table behind joins, grouping and netting. Once built it is safe for
// concurrent use.
type Groups struct {
	Of    []int32 // each row's group
	First []int32 // each group's first row

	columns []*Vector
	slots   []uint64 // the high half of a hash, and its group plus one
}

// GroupBytes is about how much Groups takes for each row.
const GroupBytes = 48

// GroupRows groups the n rows of columns. With no columns they are all equal.
func GroupRows(columns []*Vector, n int) *Groups {
	g := &Groups{Of: make([]int32, n), columns: columns, slots: make([]uint64, 1<<bits.Len(uint(n+n/2)))}
	for row, hash := range hashRows(columns, n) {
		at, group := g.probe(hash, columns, row)
		if group < 0 {
			group = int32(len(g.First))
			g.First = append(g.First, int32(row))
			g.slots[at] = hash>>32<<32 | uint64(group+1)
		}
		g.Of[row] = group
	}
	return g
}

// Find returns the group that equals each of the n rows of columns, or -1.
func (g *Groups) Find(columns []*Vector, n int) []int32 {
	found := make([]int32, n)
	for row, hash := range hashRows(columns, n) {
		_, found[row] = g.probe(hash, columns, row)
	}
	return found
}

// probe returns the slot that holds a row's group, or the free slot for it and -1.
func (g *Groups) probe(hash uint64, columns []*Vector, row int) (uint64, int32) {
	mask := uint64(len(g.slots) - 1)
	for at := hash & mask; ; at = (at + 1) & mask {
		slot := g.slots[at]
		group := int32(slot) - 1
		if slot == 0 || (slot^hash)>>32 == 0 && equalRows(g.columns, int(g.First[group]), columns, row) {
			return at, group
		}
	}
}

// hashRows depends on the values alone, not on the width of a vector. A NULL
// hashes as the zero in its slot.
func hashRows(columns []*Vector, n int) []uint64 {
	hashes := make([]uint64, n)
	for _, v := range columns {
		switch {
		case v.Offsets != nil:
			for i := range hashes {
				hashes[i] = mix(hashes[i], xxh3.Hash(v.Bytes(i)))
			}
		case v.Wide != nil:
			for i, x := range v.Wide {
				hashes[i] = mix(hashes[i], x.LowBits()+31*uint64(x.HighBits()^int64(x.LowBits())>>63))
			}
		default:
			for i, x := range v.Ints {
				hashes[i] = mix(hashes[i], uint64(x))
			}
		}
	}
	return hashes
}

func mix(hash, x uint64) uint64 {
	high, low := bits.Mul64(hash^x^0x2545F4914F6CDD1D, 0x9E3779B97F4A7C15)
	high, low = bits.Mul64(high^low, 0xD6E8FEB86659FD93)
	return high ^ low
}
