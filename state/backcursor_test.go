package state

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestBackCursorReadsAcrossPages(t *testing.T) {
	store, err := Open("", Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	const keys = 1000
	key := func(i int) []byte { return fmt.Appendf(nil, "%020d", i) }
	space, txn := store.NewSpace(1, ""), store.Begin()
	editor := space.Index(0).Editor()
	for i := range keys {
		editor.Add(key(2*i), int64(i+1))
	}
	if err := errors.Join(editor.Close(), space.Commit(txn), txn.Commit()); err != nil {
		t.Fatal(err)
	}
	if space, err = store.OpenSpace(1, ""); err != nil {
		t.Fatal(err)
	}
	c, r := space.Index(0).BackCursor(), rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		target := r.IntN(2*keys + 10)
		found, want := c.SeekBelow(key(target)), min((target+1)/2, keys)
		for steps := r.IntN(100); steps > 0 && want > 0; steps, want = steps-1, want-1 {
			if !found || string(c.Key) != string(key(2*want-2)) {
				t.Fatalf("below %d: got %s, want entry %d", target, c.Key, want)
			}
			found = c.Prev()
		}
		if found != (want > 0) {
			t.Fatalf("below %d: found is %v with %d entries left", target, found, want)
		}
	}
	if err := errors.Join(c.Close(), store.Close()); err != nil {
		t.Fatal(err)
	}
}
