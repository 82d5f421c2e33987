package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"freshet/changelog"
)

// damage is what a store has found damaged since it opened. None of it is stored:
// whatever is still damaged after a restart is found again.
type damage struct {
	mu     sync.Mutex
	files  map[string]bool
	spaces map[string]bool // by prefix; OpenSpace takes them for absent
}

// ReportDamage logs a damaged file of the data directory, the first time it is named.
func (s *Store) ReportDamage(file string, cause error) {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	if !s.damage.files[file] {
		s.damage.files[file] = true
		s.log.Error("a file is damaged; check the disk", "file", file, "error", cause.Error())
	}
}

// DamagedFiles returns how many files have been found damaged since the store opened.
func (s *Store) DamagedFiles() int {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	return len(s.damage.files)
}

// corrupted takes the place of Pebble's handler, which ends the process. The read that
// met the damage fails. It may have been a compaction's, which has no other way to tell.
func (s *Store) corrupted(info pebble.DataCorruptionInfo) {
	s.ReportDamage(info.Path, info.Details)
	first, last := info.Bounds.Start, info.Bounds.End.Key
	if n := len(TableKey(0, areaIndexes, nil)) + spaceIDSize; len(first) >= n && derived(first) && bytes.HasPrefix(last, first[:n]) {
		s.condemn(first[:n])
	}
}

func (s *Store) condemn(space []byte) {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	s.damage.spaces[string(space)] = true
}

func (s *Store) condemned(space []byte) bool {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	return s.damage.spaces[string(space)]
}

// excise cuts out of the sstables the damaged spaces that a new one has just
// replaced. A compaction would have to read them to do so.
func (s *Store) excise(successor *Space) {
	var gone [][]byte
	s.damage.mu.Lock()
	for space := range s.damage.spaces {
		if bytes.HasPrefix([]byte(space), TablePrefix(successor.table)) && space != string(successor.prefix()) {
			gone = append(gone, []byte(space))
		}
	}
	s.damage.mu.Unlock()
	for _, space := range gone {
		// This fails if the damage is in the block where the space begins or ends.
		if err := s.db.Excise(context.Background(), pebble.KeyRange{Start: space, End: prefixEnd(space)}); err != nil {
			s.log.Warn("a damaged index was rebuilt, but its file stays in the store", "table_id", successor.table, "error", explain(err))
		}
		s.damage.mu.Lock()
		delete(s.damage.spaces, string(space))
		s.damage.mu.Unlock()
	}
}

// explain makes Pebble's report of corruption a changelog.ErrDamaged that names the file.
func explain(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%s: %w", info.Path, changelog.ErrDamaged)
	}
	if pebble.IsCorruptionError(err) && !errors.Is(err, changelog.ErrDamaged) {
		return fmt.Errorf("%w: %w", changelog.ErrDamaged, err)
	}
	return err
}

// readFailed returns the error of a read of the space, and condemns it if that met damage.
func (sp *Space) readFailed(err error) error {
	if err = explain(err); errors.Is(err, changelog.ErrDamaged) {
		sp.store.condemn(sp.prefix())
		return fmt.Errorf("%w; the index will be rebuilt, so try again", err)
	}
	return err
}
