package changelog

// appendDictionary appends a vector of short strings, given its groups, as encodingDictionary.
func appendDictionary(dst []byte, v *Vector, groups *Groups) []byte {
	codes := make([]int64, len(groups.Of))
	for row, group := range groups.Of {
		codes[row] = int64(group)
	}
	dst = pack(little.AppendUint32(dst, uint32(len(groups.First))), codes)
	return appendStrings(dst, v.Take(groups.First))
}

// paddedString is a short string, padded so that it is copied in one move, and its length.
type paddedString [packedBytes + 1]byte

// readDictionary fills in v's n strings, and leaves their groups for GroupFew.
func (v *Vector) readDictionary(body []byte, n int) error {
	size := little.Uint32(body)
	if size > fewGroups {
		return ErrDamaged
	}
	v.Offsets = make([]int64, n+1)
	codes, strings := v.Offsets[1:], &Vector{}
	if err := strings.readStrings(unpack(body[4:], codes), int(size)); err != nil {
		return err
	}
	padded, longest := make([]paddedString, size), 0
	for i := range padded {
		length := copy(padded[i][:packedBytes], strings.Bytes(i))
		padded[i][packedBytes], longest = byte(length), max(longest, length)
	}
	of, first := make([]int32, len(codes)), make([]int32, 0, size)
	data, end := make([]byte, n*longest+len(paddedString{})), 0
	for row, code := range codes {
		if uint64(code) >= uint64(len(first)) {
			if code != int64(len(first)) || len(first) == len(padded) {
				return ErrDamaged
			}
			first = append(first, int32(row))
		}
		*(*paddedString)(data[end:]) = padded[code]
		end += int(padded[code][packedBytes])
		of[row], codes[row] = int32(code), int64(end)
	}
	v.Data, v.groups = data[:end], &Groups{Of: of, First: first, columns: []*Vector{v}}
	return nil
}
