package changelog

import (
	"bytes"
	"cmp"

	"freshet/internal/types"
)

// Compare orders value i of v against value j of a vector of the same kind and
// scale. Neither may be NULL. NaN equals itself and is above every other float.
func (v *Vector) Compare(i int, other *Vector, j int) int {
	switch {
	case v.Offsets != nil:
		return bytes.Compare(v.Bytes(i), other.Bytes(j))
	case v.Wide != nil || other.Wide != nil:
		return v.Int128(i).Cmp(other.Int128(j))
	}
	return cmp.Compare(v.ordinal(v.Ints[i]), v.ordinal(other.Ints[j]))
}

// ordinal maps an element of Ints to an integer that sorts as its value does.
// It is its own inverse.
func (v *Vector) ordinal(x int64) int64 {
	if v.Type.Kind == types.Float {
		return x ^ int64(uint64(x>>63)>>1)
	}
	return x
}

// equalRows reports whether row i of a equals row j of b, NULL equalling NULL.
func equalRows(a []*Vector, i int, b []*Vector, j int) bool {
	for c, v := range a {
		other := b[c]
		switch {
		case v.Offsets != nil:
			if !bytes.Equal(v.Bytes(i), other.Bytes(j)) {
				return false
			}
		case v.Wide != nil || other.Wide != nil:
			if v.Int128(i) != other.Int128(j) {
				return false
			}
		case v.Ints[i] != other.Ints[j]:
			return false
		}
		if v.IsNull(i) != other.IsNull(j) {
			return false
		}
	}
	return true
}
