package changelog

import (
	"errors"
	"sync"
)

// disjoint reports whether two spools are known to share no row. Usually an
// update's old and new rows do not, and hashes alone can show it, in a fraction
// of the memory that the rows take.
func disjoint(m *Memory, few, many *Spool) (bool, error) {
	if few.rows == 0 {
		return true, nil
	}
	size := 8 * int64(slotsFor(few.rows))
	if few.rows > mostHeld || size > m.Budget() {
		return false, nil
	}
	// The spools may have taken the whole budget. Writing rows out is far cheaper
	// than the sort that would follow.
	if reserved, err := reserveByEvicting(m, size, many, few); !reserved {
		return false, err
	}
	defer m.Release(size)

	seen := &hashSet{table: Groups{slots: make([]uint64, slotsFor(few.rows))}}
	if err := few.Read(func(b *Batch) error { seen.add(b); return nil }); err != nil {
		return false, err
	}
	shared := errors.New("a hash is shared")
	err := many.Read(func(b *Batch) error {
		if seen.mayHoldAny(b) {
			return shared
		}
		return nil
	})
	if errors.Is(err, shared) {
		return false, nil
	}
	return err == nil, err
}

// reserveByEvicting reserves size bytes, moving the batches of each spool in turn
// to disk until they are free. It reports false if even that is not enough.
func reserveByEvicting(m *Memory, size int64, spools ...*Spool) (bool, error) {
	for !m.Reserve(size) {
		if len(spools) == 0 {
			return false, nil
		}
		evicted, err := spools[0].evict()
		if err != nil {
			return false, err
		}
		if !evicted {
			spools = spools[1:]
		}
	}
	return true, nil
}

// hashSet holds the hashes of rows, and not the rows. Adds may run at once, and so
// may the questions that follow the last of them.
type hashSet struct {
	mu    sync.Mutex
	table Groups // only its slots, each of which names group 0
}

func (s *hashSet) add(b *Batch) {
	hashes := hashRows(b.Columns, b.Len())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.each(hashes, nil, func(row int, at uint64, _ int32) { s.table.slots[at] = slotOf(hashes[row], 0) })
}

// mayHoldAny is false only if no row of b was added.
func (s *hashSet) mayHoldAny(b *Batch) (found bool) {
	s.table.each(hashRows(b.Columns, b.Len()), nil, func(_ int, _ uint64, group int32) {
		if group >= 0 {
			found = true
		}
	})
	return found
}
