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
)

// Log is one partition as it stood at some moment, for reading to a known end.
type Log struct {
	Start int64 // the first offset that has not expired
	End   int64 // the high watermark

	leader    *kgo.Broker
	unpacker  kgo.Decompressor // the client's, which is bounded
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
	unpacker, _ := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	logs := make([]Log, topic.Partitions)
	for partition := range topic.Partitions {
		end, listed := ends.Lookup(topic.Name, partition)
		detail, known := layout.Topics[topic.Name].Partitions[partition]
		if !listed || !known {
			return nil, fmt.Errorf("the brokers do not know %s[%d]", topic.Name, partition)
		}
		logs[partition] = Log{
			Start: starts[partition], End: end.Offset,
			leader: client.Broker(int(detail.Leader)), unpacker: unpacker, topic: topic, partition: partition,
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
		batches, err := l.fetch(ctx, offset)
		if err != nil {
			return fmt.Errorf("read %s@%d: %w", l, offset, err)
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: l.topic.Name, Partition: l.partition}
		fetched, next := kgo.ProcessFetchPartition(options, batches, l.unpacker, nil)
		if fetched.Err != nil {
			return fmt.Errorf("read %s@%d: %w", l, offset, Explain(fetched.Err, "READ on topic "+l.topic.Name))
		}
		for _, record := range fetched.Records {
			if err := visit(record); err != nil {
				return err
			}
		}
		if next > offset {
			offset, moved = next, time.Now()
		} else if len(batches.RecordBatches) == 0 && batches.LastStableOffset >= l.End {
			break // compaction has left nothing here
		}
	}
	return nil
}

func (l Log) fetch(ctx context.Context, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = l.partition, offset, logFetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = logFetchWaitMillis, 1, logFetchBytes, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic.Name, TopicID: l.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, l.leader)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("the broker left the partition out of its answer, with error code %d", response.ErrorCode)
	}
	return &response.Topics[0].Partitions[0], nil
}
