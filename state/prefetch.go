package state

import "sync"

const (
	prefetchReaders = 16
	// Fewer keys gain nothing, and more share pages, which the disk reads ahead.
	fewestPrefetched = prefetchReaders
	mostPrefetched   = 8192
)

// Prefetch brings the pages of n rising keys into the cache, if the space is too
// large to stay there. A pass waits for one read at a time; this overlaps them.
// It is only a hint, so it leaves errors for the pass to find.
func (x *Index) Prefetch(n int, key func(i int) []byte) {
	if x == nil || x.empty || n < fewestPrefetched || n > mostPrefetched || !x.space.outgrowsCache() {
		return
	}
	var readers sync.WaitGroup
	for reader := range prefetchReaders {
		readers.Go(func() {
			var p pages
			p.open(x, nil)
			for i := reader * n / prefetchReaders; i < (reader+1)*n/prefetchReaders; i++ {
				if !p.covers(key(i)) {
					p.seek(key(i))
				}
			}
			_ = p.close()
		})
	}
	readers.Wait()
}

func (sp *Space) outgrowsCache() bool {
	return sp.store.SpaceBytes(sp.table) > sp.store.options.CacheSize/2
}
