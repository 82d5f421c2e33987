package ingest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/changelog"
	"freshet/internal/kafka"
)

const (
	metadataMinAge = 50 * time.Millisecond
	maxFetchBytes  = 4 << 20

	// minTaskRecords is the fewest records that are worth a goroutine.
	minTaskRecords = 1024
)

// fetch is one decoded answer of the brokers.
type fetch struct {
	segments []*segment      // in offset order for each partition
	ends     map[int32]int64 // last stable offsets
	arrival  int64           // the number of the next record to arrive
	err      error           // met after the segments; nothing more is sent
}

// consumer fetches a fixed set of partitions and decodes their records. While
// nobody receives from it, it holds one decoded fetch and the client one more
// for each broker, and then fetching stops.
type consumer struct {
	source   *source
	client   *kgo.Client
	decoders []*decoder
	arrival  int64

	fetches chan fetch
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// startConsumer reads from the given offsets, out of a topic with that many
// partitions. The first record gets the number arrival.
func startConsumer(ctx context.Context, s *source, offsets map[int32]int64, partitions int, arrival int64) (*consumer, error) {
	assigned := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		assigned[partition] = kgo.NoResetOffset().At(offset)
	}
	fetchBytes := int32(min(max(s.config.Memory.Budget()/256, 64<<10), maxFetchBytes))
	client, err := s.config.Cluster.Client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: assigned}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.DisableFetchSessions(), // closing one is a request that waits behind the open fetch
		kgo.MetadataMinAge(metadataMinAge),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(time.Duration(failures)*firstRetry, time.Second) }),
	)
	if err != nil {
		return nil, err
	}
	c := &consumer{source: s, client: client, arrival: arrival, fetches: make(chan fetch)}
	for range runtime.GOMAXPROCS(0) {
		d := newDecoder(s.definition)
		d.truncates, d.refused = partitions == 1, s.refused.Load()
		d.rows.fields.outdated = s.outdated.Load()
		d.rows.avro = newAvroSchemas(ctx, s.config.Registry)
		c.decoders = append(c.decoders, d)
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.running.Go(func() { c.run(ctx) })
	return c, nil
}

// stop drops whatever has not been received.
func (c *consumer) stop() {
	c.cancel()
	c.running.Wait()
	c.client.Close()
}

func (c *consumer) run(ctx context.Context) {
	for {
		polled := c.client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		var f fetch
		if err := changelog.Contain(func() error { f = c.decode(polled); return nil }); err != nil {
			f.err = err
		}
		select {
		case <-ctx.Done():
			return
		case c.fetches <- f:
		}
		if f.err != nil {
			return
		}
	}
}

// task is a share of the decoding.
type task struct {
	records  []*kgo.Record
	arrival  int64
	segments []*segment
}

func (c *consumer) decode(polled kgo.Fetches) fetch {
	f := fetch{ends: map[int32]int64{}}
	total := polled.NumRecords()
	share := min(max(total/len(c.decoders)+1, minTaskRecords), changelog.BatchRows)
	var tasks []task
	for _, answer := range polled {
		for _, topic := range answer.Topics {
			if err := c.source.checkTopicID(topic.TopicID); err != nil {
				return fetch{arrival: c.arrival, err: err}
			}
			for _, p := range topic.Partitions {
				if p.Err != nil {
					f.err = errors.Join(f.err, c.explain(p)) // any records came before it
				} else {
					f.ends[p.Partition] = p.LastStableOffset
				}
				for records := range slices.Chunk(p.Records, share) {
					tasks = append(tasks, task{records: records, arrival: c.arrival})
					c.arrival += int64(len(records))
				}
			}
		}
	}
	var next atomic.Int64
	err := changelog.Parallel(min(total/minTaskRecords+1, len(c.decoders)), func(worker int) error {
		d := c.decoders[worker]
		for i := next.Add(1) - 1; i < int64(len(tasks)); i = next.Add(1) - 1 {
			tasks[i].segments = d.decode(tasks[i].records, tasks[i].arrival)
		}
		return nil
	})
	if err != nil {
		return fetch{err: err}
	}
	for _, t := range tasks {
		if last := t.segments[len(t.segments)-1]; last.failure != nil {
			return fetch{err: fmt.Errorf("%s: %w", c.source.locate(last.partition, last.next), last.failure)}
		}
		f.segments = append(f.segments, t.segments...)
	}
	f.arrival = c.arrival
	return f
}

func (c *consumer) explain(p kgo.FetchPartition) error {
	topic := c.source.topic
	if errors.Is(p.Err, kerr.OffsetOutOfRange) || errors.As(p.Err, new(*kgo.ErrDataLoss)) {
		return haltf("%s[%d] no longer has the records that come next: they expired unread, or the log was cut; "+
			"to go on with what is left, run %s", topic, p.Partition, c.source.statement("RESET OFFSETS TO (%d = EARLIEST)", p.Partition))
	}
	if batch, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err); ok {
		return haltf("the batch at %s unpacks to more than %d MiB; to go on without its records, run %s", c.source.locate(p.Partition, batch.Offset),
			kafka.MaxUnpackedBytes>>20, c.source.statement("RESET OFFSETS TO (%d = %d)", p.Partition, batch.NextOffset))
	}
	return fmt.Errorf("read %s[%d]: %w", topic, p.Partition, kafka.Explain(p.Err, "READ on topic "+topic))
}
