package state

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestAStoreOpensAfterACutWhileItOpened(t *testing.T) {
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 0))
	var mu sync.Mutex
	var images []*vfs.MemFS
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; op.Kind == errorfs.OpFileSync && i < 12; i++ {
			images = append(images, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random}))
		}
		return nil
	}))
	for range 2 {
		check(t, must(Open("/store", Options{FS: watched})).Close())
	}
	for i, image := range images {
		s, err := Open("/store", Options{FS: image})
		if err != nil {
			t.Fatalf("cut %d of %d: %v", i+1, len(images), err)
		}
		check(t, s.Close())
	}
}
