package embedded

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"freshet/internal/kafka"

	"github.com/twmb/franz-go/pkg/kgo"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir string) *Broker {
	t.Helper()
	b, err := Start(Options{Dir: dir})
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

// crash returns a broker on what a kill -9 would leave of one that runs in dir.
func crash(t *testing.T, dir string) *Broker {
	t.Helper()
	left := t.TempDir()
	check(t, os.CopyFS(left, os.DirFS(dir)))
	return start(t, left)
}

func connect(t *testing.T, b *Broker, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := b.Cluster().Client(append(options, kgo.DefaultProduceTopic("t"))...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func send(t *testing.T, client *kgo.Client, value string) {
	t.Helper()
	check(t, client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
}

func begin(t *testing.T, b *Broker, id, value string) *kgo.Client {
	t.Helper()
	client := connect(t, b, kgo.TransactionalID(id))
	check(t, client.BeginTransaction())
	send(t, client, value)
	check(t, kafka.AwaitPartitions(t.Context(), client, "t", 0))
	return client
}

// wantCommitted reads topic t until it has as many records as are wanted.
func wantCommitted(t *testing.T, b *Broker, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	client := connect(t, b, kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableFetchSessions())
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestTopicThatAProducerAskedForSurvivesACrash(t *testing.T) {
	dir := t.TempDir()
	b := start(t, dir)
	client := connect(t, b, kgo.AllowAutoTopicCreation())
	check(t, client.Ping(t.Context())) // so that the topic is not in the broker's first metadata request
	send(t, client, "a")
	before, err := kafka.LookupTopic(t.Context(), client, "t")
	check(t, err)

	b = crash(t, dir)
	after, err := kafka.LookupTopic(t.Context(), connect(t, b), "t")
	check(t, err)
	if after.ID != before.ID || after.ID == [16]byte{} {
		t.Errorf("the topic's id went from %x to %x", before.ID, after.ID)
	}
	wantCommitted(t, b, "a")
}

func TestTransactionOpenAtACrashNeitherShowsNorBlocks(t *testing.T) {
	dir := t.TempDir()
	b := start(t, dir)
	_, err := kafka.EnsureTopic(t.Context(), connect(t, b), kafka.TopicSpec{Name: "t"})
	check(t, err)
	check(t, begin(t, b, "first", "committed").EndTransaction(t.Context(), kgo.TryCommit))
	begin(t, b, "second", "lost")

	b = crash(t, dir)
	check(t, begin(t, b, "fresh", "later").EndTransaction(t.Context(), kgo.TryCommit))
	send(t, connect(t, b), "plain")
	wantCommitted(t, b, "committed", "later", "plain")
}

func TestAbortedRecordsStayUnseenWhenAFetchIsFull(t *testing.T) {
	b := start(t, "")
	_, err := kafka.EnsureTopic(t.Context(), connect(t, b), kafka.TopicSpec{Name: "t"})
	check(t, err)
	writer := begin(t, b, "writer", "aborted")
	for range 20 {
		send(t, writer, "aborted")
	}
	check(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
	send(t, connect(t, b), "committed")

	reader := connect(t, b, kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(300))
	if first := reader.PollFetches(t.Context()).Records()[0]; string(first.Value) != "committed" {
		t.Errorf("a read-committed consumer was given %q", first.Value)
	}
}
