package kafka

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCrashBetweenABatchAndItsIndexEntry(t *testing.T) {
	dir, left := t.TempDir(), t.TempDir()
	b := start(t, dir)
	_, err := b.Cluster().EnsureTopic(t.Context(), TopicSpec{Name: "t"})
	check(t, err)
	send(t, connect(t, b), "before")
	begin(t, b, "open", "uncommitted")

	check(t, os.CopyFS(left, os.DirFS(dir)))
	check(t, os.Truncate(filepath.Join(left, "partitions", "t-0", "0.idx"), indexEntryBytes))
	b = start(t, left)
	send(t, connect(t, b), "after")
	wantCommitted(t, b, "before", "after")
}
