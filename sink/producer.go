package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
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
	metadataMinAge  = 250 * time.Millisecond

	// A producer's window is never below the first of these, and starts at the second.
	leastWindow = 16 << 10
	firstWindow = 256 << 10

	replicasHint = "bring back the brokers that are down, or lower the topic's min.insync.replicas"
)

// producer writes transactions to one topic. After any error, the outcome of the
// open transaction is unknown and the producer is only good for closing.
//
// A commit has to wait for the buffered records, and a full buffer could outlast the
// transaction on a slow link. So the producer flushes after each window of bytes, which
// it sizes by how long a flush takes. On a fast link that soon exceeds any transaction.
type producer struct {
	client    *kgo.Client
	id        string
	limit     batchLimit
	bounds    bounds
	ctx       context.Context
	fail      context.CancelCauseFunc
	watchdog  *watchdog
	promise   func(*kgo.Record, error) // acknowledge, bound once
	open      bool                     // a transaction
	deadline  *time.Timer              // sets overdue
	overdue   *atomic.Bool             // the open transaction has reached its age
	topic     string                   // of the latest record
	partition int32                    // likewise

	window    int
	unflushed int   // bytes
	batches   []int // by partition: the unflushed bytes with their framing; nil if the client cuts the batches

	mu   sync.Mutex
	ends []int64 // by partition: the offset after the last acknowledged record
}

// newProducer takes over a transactional id. When it returns, earlier producers
// with that id are fenced and their last transaction has ended.
func newProducer(ctx context.Context, cluster kafka.Cluster, id string, partitions int, limit batchLimit, b bounds) (*producer, error) {
	p := &producer{id: id, limit: limit, bounds: b, window: firstWindow, ends: make([]int64, partitions)}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	p.watchdog, p.promise = newWatchdog(b.stall, p.fail), p.acknowledge
	batchBytes, cuts := limit.forClient()
	if cuts {
		p.batches = make([]int, partitions)
	}
	var err error
	p.client, err = cluster.Client(
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(batchBytes),
		kgo.MaxBufferedBytes(bufferedBytes),
		kgo.MaxBufferedRecords(bufferedRecords),
		kgo.MetadataMinAge(metadataMinAge),
		kgo.WithHooks(p.watchdog),
		kgo.WithLogger(&p.watchdog.retries),
	)
	if err != nil {
		p.fail(err)
		return nil, err
	}
	defer p.expectProgress()()
	if _, _, err := p.client.ProducerID(p.ctx); err != nil {
		err = p.explain("start a transactional producer", err)
		p.close()
		return nil, err
	}
	return p, nil
}

// expectProgress fails the producer if Kafka stalls before the result is called.
func (p *producer) expectProgress() func() { return p.watchdog.watch() }

// aged reports whether the open transaction should be committed before it comes near its timeout.
func (p *producer) aged() bool { return p.open && p.overdue.Load() }

// explain prefers the first failure to the cancellation that it caused.
func (p *producer) explain(action string, err error) error {
	if cause := context.Cause(p.ctx); cause != nil {
		err = cause
	}
	if err == nil {
		return nil
	}
	if lacksReplicas(err) {
		return fmt.Errorf("%s: %w; %s", action, err, replicasHint)
	}
	permission := "WRITE on the sink's topic"
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		permission = "WRITE on transactional id " + p.id
	}
	return fmt.Errorf("%s: %w", action, kafka.Explain(err, permission))
}

func lacksReplicas(err error) bool {
	return errors.Is(err, kerr.NotEnoughReplicas) || errors.Is(err, kerr.NotEnoughReplicasAfterAppend)
}

// produce adds a record to the transaction, which it begins if need be. It waits
// while the buffer is full, so call it under expectProgress.
func (p *producer) produce(record *kgo.Record) error {
	if !p.open {
		if err := p.begin(); err != nil {
			return err
		}
	}
	size := len(record.Key) + len(record.Value)
	if err := p.makeRoom(record.Partition, size); err != nil {
		return err
	}
	p.topic, p.partition = record.Topic, record.Partition
	p.client.Produce(p.ctx, record, p.promise)
	if p.ctx.Err() != nil {
		return p.explain("send records", nil)
	}
	return nil
}

func (p *producer) begin() error {
	if err := p.client.BeginTransaction(); err != nil {
		return p.explain("begin a transaction", err)
	}
	overdue := new(atomic.Bool)
	p.open, p.overdue, p.deadline = true, overdue, time.AfterFunc(p.bounds.transactionAge, func() { overdue.Store(true) })
	return nil
}

// makeRoom flushes if the window is full. Where the client does not keep batches within
// the limit, it also flushes before one would exceed that, so that an oversized record goes alone.
func (p *producer) makeRoom(partition int32, size int) error {
	if p.unflushed >= p.window || p.batches != nil && p.batches[partition]+size+framingBytes > int(p.limit.Bytes) {
		if err := p.flush(); err != nil {
			return err
		}
	}
	p.unflushed += size
	if p.batches != nil {
		p.batches[partition] += size + framingBytes
	}
	return nil
}

func (p *producer) acknowledge(record *kgo.Record, err error) {
	switch {
	case err == nil:
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		err = &tooLargeError{record, err}
	case errors.Is(err, kerr.InvalidRecord) && record.Key == nil:
		err = fmt.Errorf("this sink's records have no key, which a compacted topic refuses; set cleanup.policy=delete on topic %s: %w", record.Topic, err)
	}
	if err != nil {
		p.fail(err)
		return
	}
	p.mu.Lock()
	p.ends[record.Partition] = record.Offset + 1
	p.mu.Unlock()
}

// flush returns when every record is acknowledged, and resizes the window.
func (p *producer) flush() error {
	defer p.expectProgress()()
	began := time.Now()
	if err := p.explain("send records", p.client.Flush(p.ctx)); err != nil {
		return err
	}
	switch took := time.Since(began); {
	case took > p.bounds.drain:
		share := float64(p.bounds.drain) / float64(took)
		p.window = max(int(share*float64(min(p.unflushed, bufferedBytes))), leastWindow)
	case took < p.bounds.drain/2 && p.unflushed >= p.window:
		p.window *= 2
	}
	p.unflushed = 0
	clear(p.batches)
	return nil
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
	p.deadline.Stop()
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
