package embedded

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/testenv/port"
)

func TestCrashBetweenABatchAndItsIndexEntry(t *testing.T) {
	dir, left := t.TempDir(), t.TempDir()
	b := start(t, dir)
	_, err := kafka.EnsureTopic(t.Context(), connect(t, b), kafka.TopicSpec{Name: "t"})
	check(t, err)
	send(t, connect(t, b), "before")
	begin(t, b, "open", "uncommitted")

	check(t, os.CopyFS(left, os.DirFS(dir)))
	check(t, os.Truncate(filepath.Join(left, "partitions", "t-0", "0.idx"), indexEntryBytes))
	b = start(t, left)
	send(t, connect(t, b), "after")
	wantCommitted(t, b, "before", "after")
}

func TestTransactionOpenAtACrashIsAbortedForGood(t *testing.T) {
	dir, left := t.TempDir(), t.TempDir()
	b, err := Start(Options{Dir: dir, Listen: port.Reserve(t)})
	check(t, err)
	t.Cleanup(b.Close)
	_, err = kafka.EnsureTopic(t.Context(), connect(t, b), kafka.TopicSpec{Name: "t"})
	check(t, err)
	survivor := connect(t, b, kgo.TransactionalID("survivor"), kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }))
	check(t, survivor.BeginTransaction())
	send(t, survivor, "lost")
	begin(t, b, "same", "lost too")
	check(t, os.CopyFS(left, os.DirFS(dir)))
	b.Close()

	b, err = Start(Options{Dir: left, Listen: b.Addr()})
	check(t, err)
	t.Cleanup(b.Close)
	if err := survivor.ProduceSync(t.Context(), kgo.StringRecord("the other half")).FirstErr(); err == nil {
		t.Error("the producer was not fenced")
	}
	check(t, begin(t, b, "same", "later").EndTransaction(t.Context(), kgo.TryCommit))
	wantCommitted(t, b, "later")
	wantCommitted(t, crash(t, left), "later")
}
