package state

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The default floor is defaultFloor, or a defaultFloorShare-th of a smaller disk.
const (
	defaultFloor      = 1 << 30
	defaultFloorShare = 10
)

// ErrLowDisk is wrapped by the refusal of a write for which there is too little room.
var ErrLowDisk = errors.New("the disk is low")

// Room is the space on a store's disk. Pebble ends the process if it cannot write
// its log, so other writers give way first, in two stages. Below the floor no new data
// is taken in. Below half of it, no large file is written for work under way either.
type Room struct {
	Available, Size int64 // bytes; 0 if the file system does not say
	Floor           int64
	// Low is set below the floor, and stays so until a tenth more than that is available.
	Low bool
}

func (r Room) resumesAt() int64 { return r.Floor + r.Floor/10 }

// gauge is the last reading of a disk.
type gauge struct {
	floor int64 // as in Options

	mu   sync.Mutex
	room Room
}

func (g *gauge) update(usage vfs.DiskUsage) (changed bool) {
	r := &g.room
	r.Available, r.Size, r.Floor = int64(usage.AvailBytes), int64(usage.TotalBytes), max(g.floor, 0)
	if g.floor == 0 {
		r.Floor = min(defaultFloor, r.Size/defaultFloorShare)
	}
	was := r.Low
	r.Low = r.Available < r.Floor || was && r.Available < r.resumesAt()
	return r.Low != was
}

// Room measures the disk, which takes one system call, and logs when it has become low
// or stopped being so. If that call fails, the last reading stands.
func (s *Store) Room() Room {
	g := &s.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	usage, err := s.FS().GetDiskUsage(s.dir)
	switch {
	case err != nil || usage.TotalBytes == 0 || !g.update(usage):
	case g.room.Low:
		s.log.Warn("the disk is low: ingest is paused, and statements that add data are refused",
			"available", mebibytes(g.room.Available), "resumes_at", mebibytes(g.room.resumesAt()))
	default:
		s.log.Info("the disk has room again: ingest resumes", "available", mebibytes(g.room.Available))
	}
	return g.room
}

// CheckFloor returns an ErrLowDisk unless new data may be taken in.
func (s *Store) CheckFloor() error {
	if r := s.Room(); r.Low {
		return r.refusal()
	}
	return nil
}

// CheckReserve returns an ErrLowDisk unless work under way may write a large file.
func (s *Store) CheckReserve() error {
	if r := s.Room(); r.Available < r.Floor/2 {
		return r.refusal()
	}
	return nil
}

// refusal leaves out what is available, so that one shortage is one message.
func (r Room) refusal() error {
	return fmt.Errorf("%w: free space fell below %s (--min-free-disk); writing resumes by itself once %s is free",
		ErrLowDisk, mebibytes(r.Floor), mebibytes(r.resumesAt()))
}

func mebibytes(n int64) string { return fmt.Sprintf("%d MiB", (n+1<<20-1)>>20) }
