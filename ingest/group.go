package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"freshet/internal/kafka"
)

const (
	// groupInterval is the least time between two copies of a table's offsets.
	groupInterval = 2 * time.Second
	// groupRenewal is how often unchanged offsets are copied. Kafka expires them,
	// and the table that this one replaced may have had the last word.
	groupRenewal = time.Minute
)

// mirrorOffsets copies the committed offsets to the consumer group of a table
// with that name, for lag monitors, until ctx ends. It never joins the group.
// Nothing waits for the copy, and nothing reads it back.
func (s *source) mirrorOffsets(ctx context.Context, name, topic string) {
	if s.config.Cluster.NoGroupOffsets {
		return
	}
	group, failing := s.config.Cluster.GroupID(name), false
	renewal := time.NewTicker(groupRenewal)
	defer renewal.Stop()
	for copied := []int64(nil); ; {
		offsets, changed := s.progress.watchOffsets()
		if slices.Equal(offsets, copied) {
			select {
			case <-ctx.Done():
				return
			case <-renewal.C:
				copied = nil
			case <-changed:
			}
			continue
		}
		err := s.commitToGroup(ctx, group, topic, offsets)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			s.log().Warn("lag monitors will not see this table's progress", "error", err)
		}
		if failing = err != nil; !failing {
			copied = offsets
		}
		s.progress.noteGroup(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(groupInterval):
		}
	}
}

func (s *source) commitToGroup(ctx context.Context, group, topic string, offsets []int64) error {
	// This also keeps a halted table's offsets from being pinned on a namesake of its topic.
	found, err := kafka.LookupTopic(ctx, s.admin, topic)
	if err != nil {
		return err
	}
	if !s.isOwnTopic(found.ID) {
		return fmt.Errorf("topic %s was deleted and created again", topic)
	}
	var list kadm.Offsets
	for partition, offset := range offsets {
		list.Add(kadm.Offset{Topic: topic, Partition: int32(partition), At: offset, LeaderEpoch: -1})
	}
	if err := kadm.NewClient(s.admin).CommitAllOffsets(ctx, group, list); err != nil {
		return fmt.Errorf("copy offsets to consumer group %s: %w", group, kafka.Explain(err, "READ on group "+group+" and topic "+topic))
	}
	return nil
}
