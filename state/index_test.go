package state

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fs vfs.FS) *Store {
	s := must(Open("", Options{FS: fs}))
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func commit(t *testing.T, sp *Space) {
	txn := sp.store.Begin()
	check(t, sp.Commit(txn))
	check(t, txn.Commit())
	sp.Abort()
}

func contents(t *testing.T, index *Index) map[string]string {
	all, cursor := map[string]string{}, index.Cursor()
	for more := cursor.Seek(nil); more; more = cursor.Next() {
		all[string(cursor.Key)] = string(cursor.Value)
	}
	check(t, cursor.Close())
	return all
}

func TestIndexAgreesWithAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	s, model := open(t, vfs.NewMem()), map[string]string{}
	commit(t, s.NewSpace(7, "f"))
	randomKeys := func(n int) []string {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = fmt.Sprint(r.IntN(30000))
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	for round, edits := range []int{3, 500, 40000, 1, 200, 90000, 50, 200000, 10, 3000} {
		space := must(s.OpenSpace(7, "f"))
		index := space.Index(3)
		editor := index.Editor()
		for _, key := range randomKeys(edits) {
			got, found := editor.Get([]byte(key))
			if want, exists := model[key]; found != exists || string(got) != want {
				t.Fatalf("round %d: %s is %q, want %q", round, key, got, want)
			}
			if edits > 100000 || r.IntN(4) == 0 {
				editor.Delete([]byte(key))
				delete(model, key)
			} else if r.IntN(8) > 0 {
				model[key] = strings.Repeat("v", []int{0, 9, 200, 30, 30, 3000}[r.IntN(6)])
				editor.Put([]byte(key), []byte(model[key]))
			}
		}
		check(t, editor.Close())
		if round%2 == 0 {
			check(t, index.Settle())
			if !maps.Equal(contents(t, index), model) {
				t.Fatalf("round %d: the edits are not visible before the commit", round)
			}
		}
		commit(t, space)

		index = must(s.OpenSpace(7, "f")).Index(3)
		if !maps.Equal(contents(t, index), model) {
			t.Fatalf("round %d: the committed index differs", round)
		}
		cursor, sorted := index.Cursor(), slices.Sorted(maps.Keys(model))
		for _, key := range randomKeys(300) {
			at, _ := slices.BinarySearch(sorted, key)
			if found := cursor.Seek([]byte(key)); found != (at < len(sorted)) || found && string(cursor.Key) != sorted[at] {
				t.Fatalf("round %d: seeking %s finds %q", round, key, cursor.Key)
			}
		}
		check(t, cursor.Close())
	}
}

func fill(t *testing.T, index *Index, entries int) {
	editor := index.Editor()
	for i := range entries {
		editor.Add(fmt.Appendf(nil, "%0100d", i), 1)
	}
	check(t, editor.Close())
}

func TestASpaceIsWholeOrAbsent(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := open(t, fs)
	afterCrash := func() *Space { return must(open(t, fs.CrashClone(vfs.CrashCloneCfg{})).OpenSpace(1, "f")) }
	space := s.NewSpace(1, "f")
	fill(t, space.Index(0), 10)
	commit(t, space)
	if must(s.OpenSpace(1, "other")) != nil {
		t.Error("a space opens under another fingerprint")
	}

	rebuilt := s.NewSpace(1, "f")
	index := rebuilt.Index(0)
	fill(t, index, 30000)
	check(t, index.Settle())
	if got := len(contents(t, afterCrash().Index(0))); got != 10 {
		t.Errorf("an unfinished rebuild leaves %d entries, want the old 10", got)
	}
	rebuilt.Abort()

	space = must(s.OpenSpace(1, "f"))
	fill(t, space.Index(0), 30000)
	txn := s.Begin()
	check(t, space.Commit(txn))
	if afterCrash() != nil {
		t.Error("a half-written space opens")
	}
	check(t, txn.Commit())
	if got := len(contents(t, afterCrash().Index(0))); got != 30000 {
		t.Errorf("the committed space has %d entries", got)
	}

	commit(t, s.NewSpace(1, "f"))
	check(t, s.Scan(TableKey(1, areaIndexes, nil), func(key, _ []byte) error { return fmt.Errorf("page %x outlives its space", key) }))
}

func TestRetractingNothingFails(t *testing.T) {
	editor := open(t, vfs.NewMem()).NewSpace(1, "f").Index(0).Editor()
	editor.Add([]byte("absent"), -1)
	if err := editor.Close(); !errors.Is(err, ErrInconsistent) {
		t.Errorf("got %v", err)
	}
}
