package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// AwaitPartitions waits until a client has noted the partitions of a topic that it has
// produced to, and must come before it commits. franz-go sends a topic's first records just
// before it notes them, and they may be acknowledged first. EndTransaction would then find
// no partition in the transaction, abort it and return nil.
func AwaitPartitions(ctx context.Context, client *kgo.Client, topic string, partition int32) error {
	for {
		if leader, _, _ := client.PartitionLeader(topic, partition); leader >= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}
