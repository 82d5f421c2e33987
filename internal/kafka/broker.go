package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxBatchBytes is the largest record batch that the embedded broker takes.
const maxBatchBytes = 64 << 20

// BrokerOptions configures the embedded broker.
type BrokerOptions struct {
	Dir    string       // where topics are kept; empty keeps them in memory
	Listen string       // host:port; empty is a free loopback port
	Logger *slog.Logger // nil discards
}

// Broker is a single Kafka broker inside this process, for trying things out
// and for tests. With a directory, what it has acknowledged survives kill -9, unless that
// falls in the hourly rewrite of a compacted topic, and a transaction that was open then is
// aborted. Commit markers are written partition by partition, so a transactional producer
// must allow for a commit that tears.
type Broker struct {
	fake   *kfake.Cluster
	addr   string
	dir    string
	logger *slog.Logger

	closing sync.Once
}

// StartBroker loads the broker's topics and starts to serve them.
func StartBroker(o BrokerOptions) (*Broker, error) {
	if o.Listen == "" {
		o.Listen = "127.0.0.1:0"
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Dir != "" {
		if err := prepare(o.Dir); err != nil {
			return nil, err
		}
	}
	listener, err := listen(o.Listen)
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	options := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.ClusterID("freshet"),
		kfake.DefaultNumPartitions(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
		kfake.WithLogger(brokerLogger{o.Logger}),
		kfake.BrokerConfigs(map[string]string{
			"message.max.bytes": strconv.Itoa(maxBatchBytes),
			"log.retention.ms":  "-1", // kfake would expire the live keys of a compacted topic too
		}),
	}
	if o.Dir != "" {
		options = append(options, kfake.DataDir(o.Dir), kfake.SyncWrites())
	}
	defer close(listener.ready)
	fake, err := kfake.NewCluster(options...)
	if err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	b := &Broker{fake: fake, addr: listener.local, dir: o.Dir, logger: o.Logger}
	fake.ControlKey(int16(kmsg.Metadata), b.createRequestedTopics)
	fake.ControlKey(int16(kmsg.Fetch), limitFetchByPartition)
	return b, nil
}

// prepare checks and mends a directory for kfake to load.
func prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	if err := verifyLogs(dir); err != nil {
		return err
	}
	if err := writeChecksums(dir, writtenOnlyAtStop); err != nil {
		return fmt.Errorf("store the embedded broker's checksums: %w", err)
	}
	if err := repairLogs(dir); err != nil {
		return fmt.Errorf("repair the embedded broker's logs: %w", err)
	}
	return nil
}

// Addr returns the host:port at which this machine reaches the broker.
func (b *Broker) Addr() string { return b.addr }

// Cluster returns the way to connect to the broker.
func (b *Broker) Cluster() Cluster { return Cluster{Brokers: []string{b.addr}, Embedded: true} }

// Close saves the broker's state and stops it. Close its clients first.
func (b *Broker) Close() {
	b.closing.Do(func() {
		if b.dir == "" {
			b.fake.Close()
			return
		}
		err := removeChecksums(b.dir)
		b.fake.Close()
		if err = errors.Join(err, writeChecksums(b.dir, func(string) bool { return true })); err != nil {
			b.logger.Warn("cannot store the embedded broker's checksums", "error", err)
		}
	})
}

// createRequestedTopics stands in for kfake's automatic topic creation, which
// does not store the topic: a crash would lose it with its records.
func (b *Broker) createRequestedTopics(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
	metadata, ok := request.(*kmsg.MetadataRequest)
	if !ok || !metadata.AllowAutoTopicCreation {
		return nil, nil, false
	}
	for _, topic := range metadata.Topics {
		if topic.Topic == nil || CheckTopicName(*topic.Topic) != nil {
			continue
		}
		if err := b.fake.CreateTopic(*topic.Topic, 1, nil); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			b.logger.Warn("cannot create topic", "topic", *topic.Topic, "error", err)
		}
	}
	return nil, nil, false
}

// limitFetchByPartition replaces the size limit of a read-committed fetch by one for each
// of its partitions. When kfake reaches the limit of the whole fetch, it leaves out the list
// of aborted transactions, and the consumer takes their records for committed ones.
func limitFetchByPartition(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
	fetch, ok := request.(*kmsg.FetchRequest)
	if !ok || fetch.IsolationLevel == 0 {
		return nil, nil, false
	}
	var partitions int32
	for _, topic := range fetch.Topics {
		partitions += int32(len(topic.Partitions))
	}
	for _, topic := range fetch.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			p.PartitionMaxBytes = min(p.PartitionMaxBytes, max(fetch.MaxBytes/partitions, 1))
		}
	}
	fetch.MaxBytes = math.MaxInt32
	return nil, nil, false
}

// brokerListener holds connections back until the broker is set up, and gives
// kfake the address to advertise.
type brokerListener struct {
	net.Listener
	ready      chan struct{}
	local      string
	advertised string
}

func listen(address string) (*brokerListener, error) {
	inner, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	bound := inner.Addr().String()
	l := &brokerListener{Listener: inner, ready: make(chan struct{}), local: bound, advertised: bound}
	if tcp, ok := inner.Addr().(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		// Nobody can dial "every interface". Kafka advertises the host name too.
		port := strconv.Itoa(tcp.Port)
		l.local = net.JoinHostPort("127.0.0.1", port)
		l.advertised = l.local
		if host, err := os.Hostname(); err == nil {
			l.advertised = net.JoinHostPort(host, port)
		}
	}
	return l, nil
}

func (l *brokerListener) Accept() (net.Conn, error) {
	<-l.ready
	return l.Listener.Accept()
}

func (l *brokerListener) Addr() net.Addr { return hostPort(l.advertised) }

type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (a hostPort) String() string { return string(a) }

// brokerLogger passes on kfake's warnings and errors.
type brokerLogger struct{ logger *slog.Logger }

func (l brokerLogger) Logf(level kfake.LogLevel, format string, args ...any) {
	if strings.HasPrefix(format, "txn: EndTxn slow") {
		return // over 5 ms, which one sync can take
	}
	switch level {
	case kfake.LogLevelError:
		l.logger.Error("embedded broker: " + fmt.Sprintf(format, args...))
	case kfake.LogLevelWarn:
		l.logger.Warn("embedded broker: " + fmt.Sprintf(format, args...))
	default:
	}
}
