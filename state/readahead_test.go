package state

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"freshet/changelog"
)

func TestReadAheadSparesTheEditorItsReads(t *testing.T) {
	const keys, stride = 100_000, 1000
	key := func(i int) []byte { return fmt.Appendf(nil, "%08d", i) }
	s := open(t, vfs.NewMem())
	sp := s.NewSpace(7, "f")
	editor := sp.Index(0).Editor()
	for i := range keys {
		editor.Put(key(i), bytes.Repeat(key(i), 5))
	}
	check(t, editor.Close())
	commit(t, sp)

	misses := func(first int, hint bool) int64 {
		var scattered changelog.Entries
		for i := first; i < keys; i += stride {
			scattered.Append(key(i), nil, 1)
		}
		editor := must(s.OpenSpace(7, "f")).Index(0).Editor()
		if hint {
			editor.ReadAhead(&scattered)
			editor.ahead.Wait()
		}
		before := s.db.Metrics().BlockCache.Misses
		for i := range scattered.Len() {
			if value, _ := editor.Get(scattered.Key(i)); !bytes.Equal(value, bytes.Repeat(scattered.Key(i), 5)) {
				t.Errorf("%s has the value %q", scattered.Key(i), value)
			}
		}
		check(t, editor.Close())
		return s.db.Metrics().BlockCache.Misses - before
	}
	if alone, helped := misses(0, false), misses(stride/2, true); helped > alone/2 {
		t.Errorf("the editor missed the cache %d times after the hint, and %d times without", helped, alone)
	}
}
