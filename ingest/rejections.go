package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"freshet/state"
)

// What a table keeps of its rejected records. Past either of the first two, the oldest
// are discarded until three quarters of both are left, so that the search for them is rare.
const (
	maxRejections     = 100_000
	maxRejectionBytes = 64 << 20 // as stored
	maxKeptRecord     = 16 << 20 // of a larger record, only keptStart is kept
	keptStart         = 1 << 10
)

// rejectionLoad measures stored rejections.
type rejectionLoad struct{ count, bytes int }

func (l *rejectionLoad) add(bytes int) { l.count, l.bytes = l.count+1, l.bytes+bytes }

func (l rejectionLoad) exceeds(quarters int) bool {
	return l.count > maxRejections/4*quarters || l.bytes > maxRejectionBytes/4*quarters
}

// rejectionEntry is a rejection's key and size. Only one that is yet to be stored has a value.
type rejectionEntry struct {
	key, value []byte
	bytes      int
	at         time.Time
}

// keepRejections adds rejections to a commit, and discards old ones to make room.
func (s *source) keepRejections(txn *state.Txn, rejections []storedRejection) error {
	if len(rejections) == 0 {
		return nil
	}
	if s.kept == nil {
		var load rejectionLoad
		err := s.config.State.Scan(sourceKey(s.definition.ID, tagRejection), func(_, value []byte) error {
			load.add(len(value))
			return nil
		})
		if err != nil {
			return fmt.Errorf("count the rejected records: %w", err)
		}
		s.kept = &load
	}
	var newestFirst []rejectionEntry
	var added rejectionLoad
	for i := len(rejections) - 1; i >= 0 && !added.exceeds(4); i-- {
		r := rejections[i].abridged()
		value, err := json.Marshal(r)
		if err != nil {
			return fmt.Errorf("encode a rejected record: %w", err)
		}
		newestFirst = append(newestFirst, rejectionEntry{key: r.key(s.definition.ID), value: value, bytes: len(value)})
		added.add(len(value))
	}
	load := rejectionLoad{s.kept.count + added.count, s.kept.bytes + added.bytes}
	if load.exceeds(4) {
		var err error
		if newestFirst, load, err = s.makeRoom(txn, newestFirst, len(rejections)-added.count); err != nil {
			return err
		}
	}
	for _, r := range newestFirst {
		if r.value != nil {
			txn.Set(r.key, r.value)
		}
	}
	txn.OnCommit(func() { s.kept = &load })
	return nil
}

// makeRoom returns what is kept of new rejections and of the stored ones, and deletes and
// counts the rest, together with some that were passed over.
func (s *source) makeRoom(txn *state.Txn, added []rejectionEntry, passedOver int) (kept []rejectionEntry, load rejectionLoad, err error) {
	id := s.definition.ID
	var stored []rejectionEntry
	partition := len(sourceKey(id, tagRejection, 0)) // where it ends in a key
	err = s.config.State.Scan(sourceKey(id, tagRejection), func(key, value []byte) error {
		var r struct{ At time.Time }
		err := json.Unmarshal(value, &r)
		// Records are decoded in parallel, but a partition's must go in the order of their
		// offsets: Retry would take a later one that is not kept for one that was applied.
		if n := len(stored); n > 0 && bytes.HasPrefix(stored[n-1].key, key[:partition]) && stored[n-1].at.After(r.At) {
			r.At = stored[n-1].at
		}
		stored = append(stored, rejectionEntry{key: slices.Clone(key), bytes: len(value), at: r.At})
		return err
	})
	if err != nil {
		return nil, load, fmt.Errorf("read the rejected records: %w", err)
	}
	slices.SortStableFunc(stored, func(a, b rejectionEntry) int { return a.at.Compare(b.at) })
	slices.Reverse(stored)
	all := slices.Concat(added, stored)
	for _, r := range all {
		load.add(r.bytes)
	}
	if !load.exceeds(4) { // some have been purged or retried since they were counted
		return all, load, nil
	}
	for kept = all; load.exceeds(3); kept = kept[:len(kept)-1] {
		oldest := kept[len(kept)-1]
		txn.Delete(oldest.key)
		load.count, load.bytes = load.count-1, load.bytes-oldest.bytes
	}
	discarded := int64(passedOver + len(all) - len(kept))
	before, err := loadDiscarded(s.config.State, id)
	txn.Set(sourceKey(id, tagDiscarded), fmt.Append(nil, before+discarded))
	txn.OnCommit(func() {
		s.log().Warn("the oldest rejected records were discarded to make room; they are still in the topic", "count", discarded)
	})
	return kept, load, err
}

// abridged returns a rejection without the bulk of a very large record.
func (r storedRejection) abridged() storedRejection {
	if size := recordBytes(r.record()); size > maxKeptRecord {
		r.Reason += fmt.Sprintf(" (only the start of its %d bytes is kept)", size)
		r.Key, r.Value, r.Headers, r.Bodiless = r.Key[:min(len(r.Key), keptStart)], r.Value[:min(len(r.Value), keptStart)], nil, true
	}
	return r
}

// DiscardedRejections counts the rejected records that a table has ever let go for want of room.
func (m *Manager) DiscardedRejections(id uint64) (int64, error) {
	return loadDiscarded(m.config.State, id)
}

func loadDiscarded(store *state.Store, id uint64) (count int64, err error) {
	if _, err := get(store, sourceKey(id, tagDiscarded), &count); err != nil {
		return 0, fmt.Errorf("read the count of discarded rejections: %w", err)
	}
	return count, nil
}
