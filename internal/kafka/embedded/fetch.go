package embedded

import (
	"math"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// limitFetch replaces the size limit of a read-committed fetch by one for each of its
// partitions. When kfake reaches the limit of the whole fetch, it leaves out the list of
// aborted transactions, and the consumer takes their records for committed ones.
//
// The first partition that has records gets half of the limit, and the others that have
// records share the rest. As in Kafka, only the first may exceed its limit by a large batch,
// and clients change the order of partitions so that each has its turn.
func (b *Broker) limitFetch(fetch *kmsg.FetchRequest) (kmsg.Response, error) {
	if fetch.IsolationLevel == 0 {
		return nil, nil
	}
	// A request in a session lists only some of its partitions. A broker may decline to
	// start a session, and to a request in one that it does not know, the client starts over.
	if fetch.SessionEpoch > 0 {
		fetch.SessionID = -1
	} else {
		fetch.SessionEpoch = -1
	}

	var busy, idle, surplus []*kmsg.FetchRequestTopicPartition
	var passedOver int64
	for _, topic := range fetch.Topics {
		logs := b.partitionsOf(topic.Topic, topic.TopicID)
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			log := &kfake.PartitionInfo{}
			if p.Partition >= 0 && int(p.Partition) < len(logs) {
				log = logs[p.Partition]
			}
			// kfake also counts the batch at which it stops in each partition. Where that
			// could bring it to even the largest limit, partitions must wait for their turn.
			switch {
			case passedOver > math.MaxInt32/2:
				surplus = append(surplus, p)
			case log.LastStableOffset > p.FetchOffset:
				busy = append(busy, p)
			default:
				idle = append(idle, p)
			}
			if log.HighWatermark > p.FetchOffset {
				passedOver += min(log.NumBytes, maxBatchBytes)
			}
		}
	}
	total := min(fetch.MaxBytes, maxBatchBytes)
	shareOut(0, surplus)
	shareOut(total, idle) // for when the fetch has to wait
	if len(busy) > 1 {
		total /= 2
		shareOut(total, busy[1:])
	}
	shareOut(total, busy[:min(len(busy), 1)])
	fetch.MaxBytes = math.MaxInt32
	return nil, nil
}

func shareOut(bytes int32, partitions []*kmsg.FetchRequestTopicPartition) {
	for _, p := range partitions {
		p.PartitionMaxBytes = min(p.PartitionMaxBytes, max(bytes/int32(len(partitions)), 1))
	}
}

// partitionsOf finds a topic by its name or, as newer requests have it, by its id.
func (b *Broker) partitionsOf(name string, id [16]byte) []*kfake.PartitionInfo {
	if name == "" {
		topic := b.fake.TopicIDInfo(id)
		if topic == nil {
			return nil
		}
		name = topic.Topic
	}
	return b.fake.PartitionInfos(name)
}
