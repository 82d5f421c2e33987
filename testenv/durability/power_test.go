package durability

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// supply is the power of one engine, from its start to a cut.
//
// A cut keeps an image of what the disk would hold. The engine runs on until it is
// closed, but it writes to a disk that nobody will read and can send nothing more to
// Kafka, so nothing comes of a write that it made after the cut.
type supply struct {
	ctx  context.Context // ends at the cut
	end  context.CancelFunc
	disk *vfs.MemFS

	mu     sync.Mutex
	random *rand.Rand
	aim    *activity // lights the fuse at one of its syncs
	fuse   int       // the writes left before the cut, or -1
	buffer []byte

	image  *vfs.MemFS
	during []string // the activities that were cut
	where  string
}

func newSupply(ctx context.Context, disk *vfs.MemFS, seed uint64, buffer []byte) *supply {
	s := &supply{disk: disk, random: rand.New(rand.NewPCG(seed, 0)), fuse: -1, buffer: buffer}
	s.ctx, s.end = context.WithCancel(ctx)
	return s
}

func (s *supply) on() bool { return s.ctx.Err() == nil }

func (s *supply) fs() vfs.FS { return errorfs.Wrap(s.disk, errorfs.InjectorFunc(s.before)) }

// cutAfter has the power fail after so many more writes.
func (s *supply) cutAfter(writes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fuse = writes
}

// cutIn has the power fail in an activity, or just after it.
func (s *supply) cutIn(a *activity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aim = a
}

// cut has the power fail now, unless it already has.
func (s *supply) cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.image == nil {
		s.during = []string{"a pause between file operations"}
		s.cutLocked("no operation")
	}
}

func (s *supply) before(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind == errorfs.OpFileClose {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.image != nil {
		return nil
	}
	syncs := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
	if s.fuse < 0 && s.aim != nil && syncs && s.random.IntN(s.aim.syncs) == 0 && s.aim.underWay(s.stacks()) {
		s.fuse = s.random.IntN(1 << s.random.IntN(5))
	}
	if s.fuse == 0 {
		s.cutLocked(fmt.Sprintf("operation %d on %s", op.Kind, op.Path))
	}
	if s.fuse > 0 {
		s.fuse--
	}
	return nil
}

func (s *supply) cutLocked(where string) {
	stacks := s.stacks()
	for _, a := range activities {
		if a.underWay(stacks) {
			s.during = append(s.during, a.name)
		}
	}
	s.end() // first, so that whatever Kafka or a client was told is in the image
	kept := []int{0, 0, 25, 50, 90, 100}[s.random.IntN(6)]
	s.image = s.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: s.random})
	s.where = fmt.Sprintf("at %s, during %v, keeping %d%% of what was not synced", where, s.during, kept)
}

func (s *supply) stacks() []string {
	return strings.Split(string(s.buffer[:runtime.Stack(s.buffer, true)]), "\n\n")
}

// dial is the engine's way to Kafka.
func (s *supply) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return poweredConn{conn, s}, nil
}

type poweredConn struct {
	net.Conn
	supply *supply
}

func (c poweredConn) Write(p []byte) (int, error) {
	if err := c.supply.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
