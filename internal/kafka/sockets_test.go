package kafka

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/descriptors"
)

func poolOf(size int) *descriptors.Pool {
	return descriptors.Shares{}.NewPool(size, "a test", slog.New(slog.DiscardHandler))
}

func TestAClientsConnectionsAreCounted(t *testing.T) {
	const size = 10
	cluster := start(t, "").Cluster()
	cluster.Descriptors = poolOf(size)
	sockets, err := cluster.reserveSockets()
	check(t, err)
	var conns []net.Conn
	for range size {
		conn, err := sockets.dial(t.Context(), "tcp", "")
		check(t, err)
		conns = append(conns, conn)
	}
	_, dialErr := sockets.dial(t.Context(), "tcp", "")
	if _, err := cluster.Client(); !errors.Is(err, descriptors.ErrExhausted) || !errors.Is(dialErr, descriptors.ErrExhausted) {
		t.Errorf("one more client got %v, and one more connection %v", err, dialErr)
	}
	for i, conn := range conns {
		if check(t, conn.Close()); i == size-2 {
			sockets.OnClientClosed(nil)
		}
	}
	client, err := cluster.Client()
	check(t, err)
	client.Close()
	check(t, cluster.Descriptors.Take(size, descriptors.Connection))
	if cluster.Descriptors.Take(1, descriptors.Connection) == nil {
		t.Error("more was given back than had been taken")
	}
}

func TestTopicsNeedFileDescriptors(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b, err := StartBroker(BrokerOptions{Dir: dir, Files: poolOf(20)})
	check(t, err)
	t.Cleanup(b.Close)
	admin := kadm.NewClient(connect(t, b))
	_, err = admin.CreateTopic(ctx, 6, 1, nil, "a")
	check(t, err)
	refused, _ := admin.CreateTopic(ctx, 6, 1, nil, "t")
	grown, _ := admin.UpdatePartitions(ctx, 12, "a")
	if !strings.Contains(refused.ErrMessage, "ulimit -n") || !strings.Contains(grown["a"].ErrMessage, "ulimit -n") {
		t.Errorf("got %v and %v", refused, grown)
	}
	_, err = admin.DeleteTopic(ctx, "a")
	check(t, err)
	_, err = admin.CreateTopics(ctx, 4, 1, nil, "a", "t")
	check(t, err)
	b.Close()

	b, err = StartBroker(BrokerOptions{Dir: dir, Files: poolOf(10)})
	check(t, err)
	t.Cleanup(b.Close)
	client := connect(t, b)
	check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "a"}).FirstErr())
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr(); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("writing to a topic that does not fit gave %v", err)
	}
	_, err = kadm.NewClient(client).DeleteTopic(ctx, "a")
	check(t, err)
	b.mu.Lock()
	b.files.recount([]string{"t"})
	b.mu.Unlock()
	send(t, connect(t, b), "now there is room")
}
