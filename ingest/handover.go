package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"freshet/internal/kafka"
)

// TakeOver readies a table to replace another, which need not have a source. It
// returns once the new table has read all that the old one has or, if that read
// another topic, all that its own holds. It fails if an unfinished snapshot
// stands in the way, or if the topic has lost records that the old table read.
//
// The old table is stopped, so that it stays behind. Whether or not TakeOver
// fails, the caller must either Remove the old table or call resume.
func (m *Manager) TakeOver(ctx context.Context, id, oldID uint64) (resume func(), err error) {
	s, old, resume := m.source(id), m.source(oldID), func() {}
	guarded := old != nil && old.topic == s.topic && old.table.Rows() > 0 &&
		!s.definition.Options.IgnoreLostRecords && s.definition.Options.StartAt != kafka.LastStable
	if guarded {
		if err := s.checkNothingExpired(ctx, old); err != nil {
			return resume, err
		}
	}
	goal, err := s.catchUp(ctx)
	if err == nil && old != nil && old.sharesTopic(s) {
		// The old table was left running for the long part of the wait.
		old.stop()
		resume = old.start
		goal, err = s.catchUp(ctx)
		goal = old.progress.limit(goal)
	}
	if stuck, ok := errors.AsType[*stuckError](err); ok { // whose advice is for a table that exists
		return resume, fmt.Errorf("the new table %s would be halted at %s: %s; declare other columns or options, such as ON_ERROR = 'reject' or a later START_AT",
			s.name(), s.locate(stuck.partition, stuck.offset), stuck.reason)
	} else if err != nil {
		return resume, err
	}
	if err := s.checkReached(goal); err != nil || !guarded {
		return resume, err
	}
	return resume, s.checkNothingCompacted(ctx, old)
}

func (s *source) sharesTopic(other *source) bool {
	return s.topic == other.topic && bytes.Equal(*s.topicID.Load(), *other.topicID.Load())
}

// checkReached fails if a partition waits for a snapshot short of its goal.
func (s *source) checkReached(goal []int64) error {
	for partition, end := range goal {
		if offset, snapshot, waits := s.progress.waitsBefore(partition, end); waits {
			return fmt.Errorf("the new table %s would be incomplete, because it waits at %s for the other end records of snapshot %q; "+
				"send one to each partition that lacks it, or set START_AT after that snapshot",
				s.name(), s.locate(int32(partition), offset), snapshot)
		}
	}
	return nil
}
