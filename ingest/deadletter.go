package ingest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
)

// The headers that a dead letter has after those of the rejected record.
const (
	headerOriginTable     = "freshet-origin-table"
	headerOriginTopic     = "freshet-origin-topic"
	headerOriginPartition = "freshet-origin-partition"
	headerOriginOffset    = "freshet-origin-offset"
	headerReason          = "freshet-reason"
	headerOmitted         = "freshet-omitted" // the size of a record that was too large to copy
)

const (
	deadLetterTimeout  = 15 * time.Second // for one round
	deadLetterRound    = 4096
	maxDeadLetterBytes = 64 << 20
	maxReasonBytes     = 1000
)

// deadLetters copies one session's rejected records to DEAD_LETTER_TOPIC. It
// belongs to the committer, and connects when it first has something to send.
//
// A step's letters are acknowledged before the step commits. So none is lost,
// and a step that then fails to commit sends its letters again.
type deadLetters struct {
	source     *source
	client     *kgo.Client
	partitions int32
	limit      int // bytes of one record
}

// prepareTopics fails if a new table would not be allowed to read its topic, and
// creates its dead letter topic.
func prepareTopics(ctx context.Context, admin *kgo.Client, o Options) error {
	if err := kafka.CheckACL(ctx, admin, o.Topic, kmsg.ACLOperationRead); err != nil || o.DeadLetterTopic == "" {
		return err
	}
	_, err := ensureDeadLetterTopic(ctx, admin, o.DeadLetterTopic)
	if err != nil {
		return fmt.Errorf("DEAD_LETTER_TOPIC: %w", err)
	}
	return nil
}

func ensureDeadLetterTopic(ctx context.Context, admin *kgo.Client, name string) (kafka.Topic, error) {
	topic, err := kafka.EnsureTopic(ctx, admin, kafka.TopicSpec{Name: name})
	if err != nil {
		return topic, err
	}
	// Without the right to read its settings, the topic is taken on trust.
	if settings, _ := kafka.TopicSettings(ctx, admin, name); settings.Compacted() {
		return topic, fmt.Errorf("topic %s is compacted, so it would lose records; use one with cleanup.policy=delete", name)
	}
	return topic, kafka.CheckACL(ctx, admin, name, kmsg.ACLOperationWrite)
}

// send returns once the brokers have every record. Without the option it does nothing.
func (d *deadLetters) send(ctx context.Context, rejections []storedRejection) error {
	topic := d.source.definition.Options.DeadLetterTopic
	if topic == "" {
		return nil
	}
	for round := range slices.Chunk(rejections, deadLetterRound) {
		if err := d.sendRound(ctx, topic, round); err != nil {
			return fmt.Errorf("copy rejected records to dead letter topic %s: %w", topic, err)
		}
	}
	return nil
}

func (d *deadLetters) sendRound(ctx context.Context, topic string, rejections []storedRejection) error {
	ctx, cancel := context.WithTimeout(ctx, deadLetterTimeout)
	defer cancel()
	if err := d.connect(ctx, topic); err != nil {
		return err
	}
	var letters []*kgo.Record
	for _, r := range rejections {
		if !cameFrom(r, topic) {
			letters = append(letters, d.letter(topic, r))
		}
	}
	return kafka.Explain(d.client.ProduceSync(ctx, letters...).FirstErr(), "WRITE on topic "+topic)
}

// cameFrom reports whether a record is a dead letter of one in a topic. To send it
// back there would have two tables pass it to and fro for ever.
func cameFrom(r storedRejection, topic string) bool {
	return slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == headerOriginTopic && string(h.Value) == topic })
}

func (d *deadLetters) connect(ctx context.Context, name string) error {
	if d.client != nil {
		return nil
	}
	topic, err := ensureDeadLetterTopic(ctx, d.source.admin, name)
	if err != nil {
		return err
	}
	const framingBytes = 200
	limit := kafka.BatchLimit(ctx, d.source.admin, name, maxDeadLetterBytes)
	d.partitions, d.limit = topic.Partitions, int(limit)-framingBytes
	d.client, err = d.source.config.Cluster.Client(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(limit),
		kgo.ProducerLinger(0),
		kgo.DisableIdempotentWrite(), // an idempotent producer never gives up on a record in flight
		kgo.MetadataMinAge(metadataMinAge),
	)
	return err
}

// letter keeps a partition's records together and in order. Of a record that the
// topic would refuse, it gives only the origin, so as not to hold up the table.
func (d *deadLetters) letter(topic string, r storedRejection) *kgo.Record {
	reason := strings.ToValidUTF8(r.Reason[:min(len(r.Reason), maxReasonBytes, d.limit/4)], "")
	added := []kgo.RecordHeader{
		{Key: headerOriginTable, Value: []byte(d.source.name())},
		{Key: headerOriginTopic, Value: []byte(d.source.topic)},
		{Key: headerOriginPartition, Value: strconv.AppendInt(nil, int64(r.Partition), 10)},
		{Key: headerOriginOffset, Value: strconv.AppendInt(nil, r.Offset, 10)},
		{Key: headerReason, Value: []byte(reason)},
	}
	letter := &kgo.Record{Topic: topic, Partition: r.Partition % d.partitions, Key: r.Key, Value: r.Value, Headers: slices.Concat(r.Headers, added)}
	size := len(r.Key) + len(r.Value)
	for i, h := range letter.Headers {
		const lengthBytes = 10
		if h.Key == headerSnapshot || h.Key == headerSnapshotEnd { // a table that reads the letters must not act on these
			letter.Headers[i].Key = strings.Replace(h.Key, "freshet-", "freshet-origin-", 1)
		}
		size += len(letter.Headers[i].Key) + len(h.Value) + lengthBytes
	}
	if size > d.limit {
		omitted := kgo.RecordHeader{Key: headerOmitted, Value: strconv.AppendInt(nil, int64(len(r.Key)+len(r.Value)), 10)}
		letter.Key, letter.Value, letter.Headers = nil, nil, append(added, omitted)
	}
	return letter
}

func (d *deadLetters) close() {
	if d.client != nil {
		d.client.Close()
	}
}

// cloneHeaders lets a rejection outlive the fetch that its record came in.
func cloneHeaders(r *kgo.Record) []kgo.RecordHeader {
	headers := slices.Clone(r.Headers)
	for i, h := range headers {
		headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: slices.Clone(h.Value)}
	}
	return headers
}
