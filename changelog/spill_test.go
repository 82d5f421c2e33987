package changelog

import (
	"errors"
	"strings"
	"testing"
)

func TestADamagedSpillIsReported(t *testing.T) {
	dir := t.TempDir()
	sorter := NewSorter(NewMemory(0, dir))
	defer sorter.Close()
	entries := &Entries{}
	for i := range int64(200_000) {
		entries.Append(AppendIntKey(nil, i), nil, 1)
	}
	if err := sorter.Add(entries); err != nil {
		t.Fatal(err)
	}
	if _, err := sorter.overflow.file.WriteAt([]byte{7}, 0); err != nil { // the first weight
		t.Fatal(err)
	}
	if err := sorter.Drain(func(*Entries) error { return nil }); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v, want damage to a file in %s", err, dir)
	}
}
