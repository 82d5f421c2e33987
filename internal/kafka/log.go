package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	logFetchBytes      = 4 << 20
	logFetchWaitMillis = 250
	gapFetchBytes      = 1 << 20
)

// Log is one partition as it stood at some moment, for reading to a known end.
type Log struct {
	Start int64 // the first offset that has not expired
	End   int64 // the high watermark

	client    *kgo.Client
	leader    int32
	topic     Topic
	partition int32
}

// Logs returns each partition of a topic. They are readable while client is open.
func Logs(ctx context.Context, client *kgo.Client, topic Topic) ([]Log, error) {
	starts, err := ListOffsets(ctx, client, topic, Earliest)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	ends, err := admin.ListEndOffsets(ctx, topic.Name)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list the end offsets of topic %s: %w", topic.Name, err)
	}
	layout, err := admin.Metadata(ctx, topic.Name)
	if err != nil {
		return nil, fmt.Errorf("find the leaders of topic %s: %w", topic.Name, err)
	}
	logs := make([]Log, topic.Partitions)
	for partition := range topic.Partitions {
		end, listed := ends.Lookup(topic.Name, partition)
		detail, known := layout.Topics[topic.Name].Partitions[partition]
		if !listed || !known {
			return nil, fmt.Errorf("the brokers do not know %s[%d]", topic.Name, partition)
		}
		logs[partition] = Log{
			Start: starts[partition], End: end.Offset,
			client: client, leader: detail.Leader, topic: topic, partition: partition,
		}
	}
	return logs, nil
}

// ReadTopic returns all of a topic's committed records, partition by partition.
func ReadTopic(ctx context.Context, client *kgo.Client, name string) ([]*kgo.Record, error) {
	topic, err := LookupTopic(ctx, client, name)
	if err != nil {
		return nil, err
	}
	logs, err := Logs(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	var records []*kgo.Record
	for _, log := range logs {
		err := log.Read(ctx, 0, func(record *kgo.Record) error {
			records = append(records, record)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// String returns topic[partition].
func (l Log) String() string { return fmt.Sprintf("%s[%d]", l.topic.Name, l.partition) }

// Read visits the committed records from an offset, or from Start if that is
// later, to End at least. It waits a while for open transactions to end.
//
// It makes its own requests, because a consumer never learns that it has passed
// aborted or compacted records at the end of a log.
func (l Log) Read(ctx context.Context, offset int64, visit func(*kgo.Record) error) error {
	offset = max(offset, l.Start)
	for moved := time.Now(); offset < l.End; {
		if time.Since(moved) > adminTimeout {
			return fmt.Errorf("read %s: a transaction stays open at offset %d", l, offset)
		}
		fetched, err := l.fetch(ctx, offset, logFetchBytes, logFetchWaitMillis)
		if err != nil {
			return err
		}
		for _, record := range fetched.records {
			if record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
		if fetched.next > offset {
			offset, moved = fetched.next, time.Now()
		} else if fetched.empty && fetched.lastStable >= l.End {
			break // compaction has left nothing here
		}
	}
	return nil
}

// logFetch is one answer of a partition's leader.
type logFetch struct {
	records    []*kgo.Record // the committed ones, and transaction markers
	next       int64         // the offset to ask for next
	lastStable int64
	empty      bool // it had no batches, not even aborted ones
}

// fetch asks for about so many bytes from an offset on, and waits a while if there are none.
func (l Log) fetch(ctx context.Context, offset int64, bytes, waitMillis int32) (_ logFetch, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read %s@%d: %w", l, offset, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = l.partition, offset, bytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = waitMillis, min(waitMillis, 1), bytes, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic.Name, TopicID: l.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, l.client.Broker(int(l.leader)))
	if err != nil {
		return logFetch{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return logFetch{}, fmt.Errorf("the broker left the partition out of its answer, with error code %d", response.ErrorCode)
	}
	answer := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: l.topic.Name, Partition: l.partition,
	}
	unpacker, _ := l.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor) // the client's is bounded
	p, next := kgo.ProcessFetchPartition(options, answer, unpacker, nil)
	return logFetch{p.Records, next, answer.LastStableOffset, len(answer.RecordBatches) == 0}, Explain(p.Err, "READ on topic "+l.topic.Name)
}

// SkipGap returns how far a read-committed consumer at an offset moves without
// being given a record or a transaction marker. Aborted and compacted records
// leave such gaps, and of one at the end of a partition a consumer hears nothing.
// The topic must come from LookupTopic.
func SkipGap(ctx context.Context, client *kgo.Client, topic Topic, partition int32, offset int64) (int64, error) {
	l := Log{client: client, leader: topic.leaders[partition], topic: topic, partition: partition}
	fetched, err := l.fetch(ctx, offset, gapFetchBytes, 0)
	if err != nil || len(fetched.records) > 0 {
		return offset, err
	}
	return fetched.next, nil
}
