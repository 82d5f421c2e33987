package ingest

import (
	"bytes"
	"context"
	"errors"
	"time"

	"freshet/internal/kafka"
)

// surveyInterval is how often a table asks about its topic unprompted. Records
// never wait for a survey: it finds new partitions and keeps the lag honest.
const surveyInterval = 5 * time.Second

// survey is what the broker said of the topic at one moment.
type survey struct {
	at   time.Time
	ends []int64 // the last stable offset of each partition
	gaps []gap
	err  error
}

// gap is a range of offsets in which there is nothing to read.
type gap struct {
	partition int
	from, to  int64
}

// keepSurveying surveys the topic at once, and then until ctx ends.
func (s *source) keepSurveying(ctx context.Context) error {
	interval := min(max(s.definition.Options.SnapshotTimeout/4, 50*time.Millisecond), surveyInterval)
	for probe := false; ; probe = true {
		pause := interval
		if s.survey(ctx, probe).err != nil {
			pause = min(interval, time.Second)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// survey asks the broker about the topic, and passes the answer on to the
// sequencer. With probe, it also looks for gaps ahead of the committed offsets.
func (s *source) survey(ctx context.Context, probe bool) survey {
	result := survey{at: time.Now()}
	topic, err := s.lookUpTopic(ctx)
	if err == nil {
		result.ends, err = kafka.ListOffsets(ctx, s.admin, topic, kafka.LastStable)
	}
	if result.err = err; ctx.Err() != nil {
		return survey{err: ctx.Err()}
	}
	if probe {
		result.gaps = s.findGaps(ctx, topic, result.ends)
	}
	if changed := s.progress.surveyed(result.ends, err); changed && err == nil {
		s.log().Info("the topic is reachable again")
	} else if changed && !errors.As(err, new(haltError)) {
		s.log().Warn("cannot reach the topic", "error", err)
	}
	for {
		select {
		case s.surveys <- result:
			return result
		case <-s.surveys: // an older one
		}
	}
}

// findGaps stops at the first partition that has a record to read, since a
// table with such a backlog is not stuck.
func (s *source) findGaps(ctx context.Context, topic kafka.Topic, ends []int64) (gaps []gap) {
	for partition, end := range ends {
		from, behind := s.progress.unread(partition, end)
		if !behind {
			continue
		}
		to := from
		for to < end {
			// A failure here also reaches the consumer, which deals with it.
			next, err := kafka.SkipGap(ctx, s.admin, topic, int32(partition), to)
			if err != nil || next == to {
				break
			}
			to = next
		}
		if to == from {
			break
		}
		gaps = append(gaps, gap{partition, from, to})
	}
	return gaps
}

func (s *source) lookUpTopic(ctx context.Context) (kafka.Topic, error) {
	topic, err := kafka.LookupTopic(ctx, s.admin, s.topic)
	if err != nil {
		return topic, err
	}
	if topic.Partitions > maxPartitions {
		return topic, haltf("topic %s has more than %d partitions; use CREATE OR REPLACE TABLE to read one with fewer", topic.Name, maxPartitions)
	}
	return topic, s.checkTopicID(topic.ID)
}

// checkTopicID fails if the topic is not the one that the offsets belong to. An
// id of zero means that the broker does not say.
func (s *source) checkTopicID(id [16]byte) error {
	if s.isOwnTopic(id) {
		return nil
	}
	return haltf("topic %s was deleted and created again; to read the new one and keep the table's rows, run %s; to start afresh, use CREATE OR REPLACE TABLE",
		s.topic, s.statement("RESET OFFSETS TO EARLIEST"))
}

func (s *source) isOwnTopic(id [16]byte) bool {
	var unknown [16]byte
	own := *s.topicID.Load()
	return id == unknown || bytes.Equal(own, unknown[:]) || bytes.Equal(own, id[:])
}
