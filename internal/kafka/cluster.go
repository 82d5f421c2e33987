// Package kafka owns the way to a Kafka cluster: clients, topics and the
// embedded broker.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// adminTimeout bounds a topic's lookup or creation, so that a statement fails
// when the brokers are away.
const adminTimeout = 15 * time.Second

// MaxUnpackedBytes bounds what a client decompresses one batch of records to.
const MaxUnpackedBytes = 256 << 20

// Cluster says how to reach a Kafka cluster.
type Cluster struct {
	Access
	Brokers  []string
	Embedded bool      // the cluster is a Broker in this process
	Options  []kgo.Opt // given to every client
}

// Client returns a new client, which the caller closes. It connects when first
// used. Its opts override the cluster's.
func (c Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	if len(c.Brokers) == 0 {
		return nil, errors.New("no Kafka brokers are configured")
	}
	base := append(c.options(), kgo.SeedBrokers(c.Brokers...), kgo.DisableClientMetrics(), kgo.MaxDecompressBatchBytes(MaxUnpackedBytes))
	if c.Embedded {
		// The name that the broker advertises to others need not resolve here.
		base = append(base, kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, c.Brokers[0])
		}))
	}
	client, err := kgo.NewClient(slices.Concat(base, c.Options, opts)...)
	if err != nil {
		return nil, fmt.Errorf("configure a Kafka client: %w", err)
	}
	return client, nil
}
