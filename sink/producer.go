package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
)

const (
	// stallTimeout is how long Kafka may take over one step.
	stallTimeout = 20 * time.Second
	// transactionTimeout is how long a dead sink's open transaction can hold up
	// read-committed consumers.
	transactionTimeout = time.Minute
	// abortTimeout bounds the courtesy of aborting at shutdown.
	abortTimeout = 2 * time.Second

	bufferedBytes   = 16 << 20
	bufferedRecords = 1 << 16
)

var errStalled = fmt.Errorf("no answer from Kafka in %v", stallTimeout)

// producer writes transactions to one topic. After any error, the outcome of the
// open transaction is unknown and the producer is only good for closing.
type producer struct {
	client     *kgo.Client
	id         string
	batchBytes int32 // the most that the topic takes
	ctx        context.Context
	fail       context.CancelCauseFunc
	watchdog   *time.Timer
	promise    func(*kgo.Record, error) // acknowledge, bound once
	open       bool                     // a transaction
	topic      string                   // of the latest record
	partition  int32                    // likewise

	mu   sync.Mutex
	ends []int64 // by partition: the offset after the last acknowledged record
}

// newProducer takes over a transactional id. When it returns, earlier producers
// with that id are fenced and their last transaction has ended.
func newProducer(ctx context.Context, cluster kafka.Cluster, id string, partitions int, batchBytes int32) (*producer, error) {
	client, err := cluster.Client(
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(batchBytes),
		kgo.MaxBufferedBytes(bufferedBytes),
		kgo.MaxBufferedRecords(bufferedRecords),
		kgo.MetadataMinAge(250*time.Millisecond),
	)
	if err != nil {
		return nil, err
	}
	p := &producer{client: client, id: id, batchBytes: batchBytes, ends: make([]int64, partitions)}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	p.watchdog = time.AfterFunc(stallTimeout, func() { p.fail(errStalled) })
	p.promise = p.acknowledge
	defer p.expectProgress()()
	if _, _, err := client.ProducerID(p.ctx); err != nil {
		err = p.explain("start a transactional producer", err)
		p.close()
		return nil, err
	}
	return p, nil
}

// expectProgress fails the producer unless the result is called in time.
func (p *producer) expectProgress() func() bool {
	p.watchdog.Reset(stallTimeout)
	return p.watchdog.Stop
}

// explain prefers the first failure to the cancellation that it caused.
func (p *producer) explain(action string, err error) error {
	if cause := context.Cause(p.ctx); cause != nil {
		err = cause
	}
	if err == nil {
		return nil
	}
	permission := "WRITE on the sink's topic"
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		permission = "WRITE on transactional id " + p.id
	}
	return fmt.Errorf("%s: %w", action, kafka.Explain(err, permission))
}

// produce adds a record to the transaction, which it begins if need be. It waits
// while the buffer is full, so call it under expectProgress.
func (p *producer) produce(record *kgo.Record) error {
	if !p.open {
		if err := p.client.BeginTransaction(); err != nil {
			return p.explain("begin a transaction", err)
		}
		p.open = true
	}
	p.topic, p.partition = record.Topic, record.Partition
	p.client.Produce(p.ctx, record, p.promise)
	if p.ctx.Err() != nil {
		return p.explain("send records", nil)
	}
	return nil
}

func (p *producer) acknowledge(record *kgo.Record, err error) {
	if errors.Is(err, kerr.MessageTooLarge) {
		err = fmt.Errorf("the record with key %s has %d bytes; raise max.message.bytes on topic %s, or shorten the row: %w",
			showKey(record.Key), len(record.Key)+len(record.Value), record.Topic, err)
	}
	if err != nil {
		p.fail(err)
		return
	}
	p.mu.Lock()
	p.ends[record.Partition] = record.Offset + 1
	p.mu.Unlock()
}

// showKey returns the start of a record's key, as text.
func showKey(key []byte) string {
	switch {
	case key == nil:
		return "null"
	case key[0] != '{':
		return fmt.Sprintf("%.100q", key)
	}
	return fmt.Sprintf("%.200s", key)
}

// flush returns when every record is acknowledged.
func (p *producer) flush() error {
	defer p.expectProgress()()
	return p.explain("send records", p.client.Flush(p.ctx))
}

// commit commits a flushed transaction.
func (p *producer) commit() error {
	defer p.expectProgress()()
	err := kafka.AwaitPartitions(p.ctx, p.client, p.topic, p.partition)
	if err == nil {
		err = p.client.EndTransaction(p.ctx, kgo.TryCommit)
	}
	if err != nil {
		return p.explain("commit a transaction", err)
	}
	p.open = false
	return nil
}

// end returns the offset after this producer's last acknowledged record in a partition, or 0.
func (p *producer) end(partition int) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ends[partition]
}

// close ends the producer. An open transaction is left for the next to resolve.
func (p *producer) close() {
	p.fail(kgo.ErrClientClosed)
	p.watchdog.Stop()
	p.client.Close()
}

// fence ends the open transaction of whoever uses a transactional id, and raises its epoch.
func fence(ctx context.Context, client *kgo.Client, id string) (*kmsg.InitProducerIDResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, int32(transactionTimeout.Milliseconds())
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("fence producer %s: %w", id, kafka.Explain(err, "WRITE on transactional id "+id))
	}
	return response, nil
}
