package operators

import (
	"errors"

	"freshet/changelog"
)

// whole joins whole inputs. It hashes the small side and streams the large one
// past it, sorting each into its index if state is kept. When the small side
// does not fit in memory, the rows are joined as changes to empty indexes.
func (j *join) whole(small, large *side) error {
	spool := changelog.NewSpool(j.Memory, small.schema)
	defer spool.Close()
	if err := small.rows(spool.Add); err != nil {
		return err
	}
	small.rows = spool.Read
	held, release, err := changelog.Hold(j.Memory, small.rows)
	if errors.Is(err, changelog.ErrNoRoom) {
		if j.State == nil {
			scratch := j.Store.NewSpace(0, "") // no table has id 0
			defer scratch.Abort()
			small.index = scratch.Index(0)
		}
		return j.throughIndexes(small, large)
	}
	if err != nil {
		return err
	}
	defer release()
	if held == nil {
		held = changelog.NewBatch(small.schema, 0)
	}
	hashed := newHashedSide(held, small.keys)
	probe := func(b *changelog.Batch) error {
		return hashed.match(b, func(p pairs) error { return j.output(large, small, b, held, p) })
	}
	if j.State == nil {
		return large.rows(probe)
	}
	if err := j.fill(small, nil); err != nil {
		return err
	}
	return j.fill(large, probe)
}

// fill builds a side's index, showing its batches to visit as they pass.
func (j *join) fill(s *side, visit changelog.Emit) error {
	sorter := changelog.NewSorter(j.Memory)
	defer sorter.Close()
	err := s.rows(func(b *changelog.Batch) error {
		if err := sorter.Add(s.layout.Encode(b)); err != nil || visit == nil {
			return err
		}
		return visit(b)
	})
	if err != nil {
		return err
	}
	return j.store(s, sorter, nil)
}

// hashedSide finds the rows of a batch by key.
type hashedSide struct {
	keys   int
	groups *changelog.Groups
	next   []int32 // the next row with each row's key, or -1
}

func newHashedSide(b *changelog.Batch, keys int) *hashedSide {
	h := &hashedSide{keys: keys, groups: changelog.GroupRows(b.Columns[:keys], b.Len()), next: make([]int32, b.Len())}
	for row, group := range h.groups.Of {
		h.next[row] = -1
		if first := h.groups.First[group]; int(first) != row {
			h.next[row], h.next[first] = h.next[first], int32(row)
		}
	}
	return h
}

// match gives visit the pairs of a row of b and a hashed row, a batchful at a time.
func (h *hashedSide) match(b *changelog.Batch, visit func(pairs) error) error {
	p := newPairs(b.Len())
	for row, group := range h.groups.Find(b.Columns[:h.keys], b.Len()) {
		if group < 0 {
			continue
		}
		for match := h.groups.First[group]; match >= 0; match = h.next[match] {
			if len(p.own) == changelog.BatchRows {
				if err := visit(p); err != nil {
					return err
				}
				p = pairs{p.own[:0], p.other[:0]}
			}
			p.add(int32(row), match)
		}
	}
	return visit(p)
}
