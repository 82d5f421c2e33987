package engine

import (
	"os"
	"strings"
	"testing"
)

func TestAStoreThatLacksAFileIsRefused(t *testing.T) {
	for _, test := range []struct{ script, lost string }{
		{"CREATE TABLE t (n INT)", "state/*.log"},
		{"CREATE TABLE t (n INT)", "state/marker.manifest.*"},
		{diskSchema, "state/MANIFEST-*"},
		{diskSchema, "state"},
	} {
		dir := t.TempDir()
		h := newHarness(t, diskOptions(dir, nil))
		h.must(test.script)
		h.close()
		files := len(glob(dir, "tables/*"))
		for _, name := range glob(dir, test.lost) {
			if err := os.RemoveAll(name); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 { // a refusal must not make the next start look like the first
			e, err := Open(diskOptions(dir, nil))
			if err == nil {
				_ = e.Close()
			}
			if err == nil || !strings.Contains(err.Error(), "is missing") || len(glob(dir, "tables/*")) != files {
				t.Errorf("without %s: %v, and %d of %d files are left", test.lost, err, len(glob(dir, "tables/*")), files)
			}
		}
	}
}
