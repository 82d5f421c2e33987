package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchUnpackedBytes is how much of one answer is decompressed, give or take a batch.
// The rest is fetched again.
const fetchUnpackedBytes = 32 << 20

// logFetch is one answer of a partition's leader.
type logFetch struct {
	records    []*kgo.Record // the committed ones, and transaction markers
	next       int64         // the offset to ask for next
	lastStable int64
	throttle   time.Duration // how long a quota asks the client to wait
	version    int16         // of the request
	retriable  bool          // the error that came with it may pass
}

// fetch asks for about so many bytes from an offset on, and waits a while if there are none.
// It returns an error only if it gets no further than that offset.
func (l Log) fetch(ctx context.Context, offset int64, bytes, waitMillis int32) (logFetch, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = l.partition, offset, bytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = waitMillis, min(waitMillis, 1), bytes, readCommitted
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic.Name, TopicID: l.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	fetched := logFetch{next: offset, retriable: true}
	leader := l.topic.leader(l.partition)
	if leader < 0 {
		return fetched, kerr.LeaderNotAvailable
	}
	response, err := request.RequestWith(ctx, l.client.Broker(int(leader)))
	if err != nil {
		fetched.retriable = !errors.Is(err, kgo.ErrClientClosed)
		return fetched, err
	}
	fetched.version, fetched.throttle = response.Version, time.Duration(response.ThrottleMillis)*time.Millisecond
	switch err = kerr.ErrorForCode(response.ErrorCode); {
	case err != nil:
	case len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1:
		answer := &response.Topics[0].Partitions[0]
		fetched.lastStable = answer.LastStableOffset
		fetched.records, fetched.next, err = l.unpack(answer, offset)
	case fetched.throttle <= 0: // a fetch over quota is answered with no topics
		return fetched, errors.New("the broker left the partition out of its answer")
	}
	fetched.retriable = kerr.IsRetriable(err)
	return fetched, Explain(err, "READ on topic "+l.topic.Name)
}

// unpack leaves an error that follows some batches to the next fetch, which will start at it.
func (l Log) unpack(answer *kmsg.FetchResponseTopicPartition, offset int64) (records []*kgo.Record, next int64, err error) {
	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: l.topic.Name, Partition: l.partition,
	}
	bounded, _ := l.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	p, next := kgo.ProcessFetchPartition(options, answer, &rationedDecompressor{Decompressor: bounded}, nil)
	if next > offset {
		return p.Records, next, nil
	}
	return nil, offset, p.Err
}

// rationedDecompressor refuses further batches once it has produced fetchUnpackedBytes.
type rationedDecompressor struct {
	kgo.Decompressor
	produced int
}

func (d *rationedDecompressor) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if d.produced >= fetchUnpackedBytes {
		return nil, errors.New("enough of this answer is decompressed")
	}
	unpacked, err := d.Decompressor.Decompress(packed, codec)
	d.produced += len(unpacked)
	return unpacked, err
}
