package kafka

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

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
	b, err := StartBroker(BrokerOptions{Dir: dir})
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
	check(t, AwaitPartitions(t.Context(), client, "t", 0))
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
	before, err := LookupTopic(t.Context(), client, "t")
	check(t, err)

	b = crash(t, dir)
	after, err := LookupTopic(t.Context(), connect(t, b), "t")
	check(t, err)
	if after.ID != before.ID || after.ID == [16]byte{} {
		t.Errorf("the topic's id went from %x to %x", before.ID, after.ID)
	}
	wantCommitted(t, b, "a")
}

func TestTransactionOpenAtACrashNeitherShowsNorBlocks(t *testing.T) {
	dir := t.TempDir()
	b := start(t, dir)
	_, err := EnsureTopic(t.Context(), connect(t, b), TopicSpec{Name: "t"})
	check(t, err)
	check(t, begin(t, b, "first", "committed").EndTransaction(t.Context(), kgo.TryCommit))
	begin(t, b, "second", "lost")

	b = crash(t, dir)
	check(t, begin(t, b, "fresh", "later").EndTransaction(t.Context(), kgo.TryCommit))
	send(t, connect(t, b), "plain")
	wantCommitted(t, b, "committed", "later", "plain")
}

func TestTopics(t *testing.T) {
	ctx, client := t.Context(), connect(t, start(t, ""))
	if _, err := LookupTopic(ctx, client, "t"); !errors.Is(err, ErrNoTopic) {
		t.Errorf("got %v, want ErrNoTopic", err)
	}
	for _, spec := range []TopicSpec{{Name: "t", Partitions: 3, Compacted: true}, {Name: "t", Partitions: 5}} {
		topic, err := EnsureTopic(ctx, client, spec)
		check(t, err)
		settings, err := TopicSettings(ctx, client, "t")
		check(t, err)
		if topic.Partitions != 3 || !settings.Compacted() {
			t.Errorf("after %+v: %d partitions, compacted: %v", spec, topic.Partitions, settings.Compacted())
		}
	}
	for _, name := range []string{"", "..", "a/b", "a b", "é"} {
		if _, err := EnsureTopic(ctx, client, TopicSpec{Name: name}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOffsetsAroundTransactions(t *testing.T) {
	ctx, b := t.Context(), start(t, "")
	client := connect(t, b)
	topic, err := EnsureTopic(ctx, client, TopicSpec{Name: "t"})
	check(t, err)
	send(t, client, "plain")
	aborted := begin(t, b, "a", "aborted")
	begin(t, b, "b", "open")
	check(t, aborted.EndTransaction(ctx, kgo.TryAbort))

	for at, want := range map[int64]int64{Earliest: 0, LastStable: 2, 0: 0, time.Now().Add(time.Hour).UnixMilli(): 2} {
		if got, err := StartOffsets(ctx, client, topic, at); err != nil || got[0] != want {
			t.Errorf("start at %d: got %v, %v, want %d", at, got, err, want)
		}
	}
	for from, want := range []int64{0, 2, 2} {
		if got, err := SkipGap(ctx, client, topic, 0, int64(from)); err != nil || got != want {
			t.Errorf("gap from %d: got %d, %v, want %d", from, got, err, want)
		}
	}
}

func TestAbortedRecordsStayUnseenWhenAFetchIsFull(t *testing.T) {
	b := start(t, "")
	_, err := EnsureTopic(t.Context(), connect(t, b), TopicSpec{Name: "t"})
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
