package ingest

import (
	"bytes"
	"context"
	"fmt"

	"freshet/internal/kafka"
)

// replaceDespiteLoss is the advice for a table whose topic lacks records that it has read.
const replaceDespiteLoss = "use CREATE OR REPLACE TABLE with LOST_RECORDS = 'ignore'"

// checkNothingExpired fails if records that the old table read are no longer in the
// topic, unless the new table's START_AT would pass over them anyway.
func (s *source) checkNothingExpired(ctx context.Context, old *source) error {
	oldFirst, err := loadFirstRead(s.config.State, old.definition.ID)
	if err != nil {
		return err
	}
	if !old.sharesTopic(s) || oldFirst.TopicID != nil && !bytes.Equal(oldFirst.TopicID, *s.topicID.Load()) {
		return s.wouldLoseRows("topic %s was deleted and created again, so it lacks records that the table read", s.topic)
	}
	newFirst, err := loadFirstRead(s.config.State, s.definition.ID)
	if err != nil {
		return err
	}
	topic, err := s.lookUpTopic(ctx)
	if err != nil {
		return err
	}
	starts, err := kafka.ListOffsets(ctx, s.admin, topic, kafka.Earliest)
	if err != nil {
		return err
	}
	for partition, lostUpTo := range old.progress.limit(starts) {
		if from := oldFirst.offset(partition); from < lostUpTo && newFirst.offset(partition) <= starts[partition] {
			return s.wouldLoseRows("the table read %s[%d] from offset %d, and the records before offset %d have expired", s.topic, partition, from, starts[partition])
		}
	}
	return nil
}

// checkNothingCompacted fails if the new table, which has caught up, may be smaller than the
// old one because of compaction. That leaves no mark in the topic, and does no harm while
// the table's key is the records' key, so only the outcome can tell.
func (s *source) checkNothingCompacted(ctx context.Context, old *source) error {
	if s.table.Rows() >= old.table.Rows() {
		return nil
	}
	settings, err := kafka.TopicSettings(ctx, s.admin, s.topic)
	if err == nil && !settings.Compacted() {
		return nil
	} else if err != nil && !kafka.IsDenied(err) {
		return err
	}
	return s.wouldLoseRows("the new table has %d rows and the old one %d, and compaction of topic %s may have removed the records of the others",
		s.table.Rows(), old.table.Rows(), s.topic)
}

func (s *source) wouldLoseRows(format string, args ...any) error {
	return fmt.Errorf("replacing table %s would lose rows: %s; to keep them, change the table in place with CREATE OR ALTER TABLE; "+
		"to replace it with what the topic still holds, add LOST_RECORDS = 'ignore' to the WITH clause", s.name(), fmt.Sprintf(format, args...))
}
