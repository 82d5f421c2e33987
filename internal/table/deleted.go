package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"freshet/changelog"
	"freshet/state"
)

// A log holds at least its limit of the latest deletes, unless those take more
// than logBytes. It is cut into chunks, and forgets whole ones.
const (
	buriedLimit = 100_000
	movedLimit  = 10_000
	logBytes    = 32 << 20
	chunkBytes  = 256 << 10
)

// recentDeletes is what a keyed table remembers of deleted rows. It cannot be
// derived from the rows, so it is committed with them.
type recentDeletes struct {
	buried deleteLog // keys and versions, the other columns NULL
	moved  deleteLog // whole rows, each with the link of a possible key change
}

func newRecentDeletes() recentDeletes {
	return recentDeletes{buried: deleteLog{tag: 'v', limit: buriedLimit}, moved: deleteLog{tag: 'k', limit: movedLimit, linked: true}}
}

// deleteLog is a queue of deleted rows. Each chunk is a key of state.AreaDeleted:
// the tag, then a rising number as a big-endian uint64. Its value is three
// uvarints (shape, rows, bytes as keys), each row's LinkID if the log is linked,
// and the rows as a stored batch.
type deleteLog struct {
	tag    byte
	limit  int
	linked bool

	loaded     bool
	chunks     []chunkSize // oldest first
	rows, size int         // in them all
	versions   *versionMap // nil until it is asked for
}

type chunkSize struct {
	number     uint64
	rows, size int
}

type chunk struct {
	chunkSize
	shape        *Table
	links, batch []byte
}

func (l *deleteLog) prefix(t *Table) []byte {
	return state.TableKey(t.id, state.AreaDeleted, []byte{l.tag})
}

func (l *deleteLog) key(t *Table, number uint64) []byte {
	return binary.BigEndian.AppendUint64(l.prefix(t), number)
}

// scan visits the stored chunks, oldest first. Their bytes are valid during the call.
func (l *deleteLog) scan(t *Table, visit func(chunk) error) error {
	t.mu.Lock()
	shapes := t.shapes
	t.mu.Unlock()
	err := t.store.state.Scan(l.prefix(t), func(key, value []byte) error {
		var fields [3]uint64
		whole := true
		for i := range fields {
			var n int
			fields[i], n = binary.Uvarint(value)
			value, whole = value[max(n, 0):], whole && n > 0
		}
		var links uint64
		if l.linked {
			links = fields[1] * uint64(len(LinkID{}))
		}
		if !whole || fields[0] >= uint64(len(shapes)) || links > uint64(len(value)) {
			return errors.New("a record is damaged")
		}
		size := chunkSize{binary.BigEndian.Uint64(key[len(key)-8:]), int(fields[1]), int(fields[2])}
		return visit(chunk{size, shapes[fields[0]], value[:links], value[links:]})
	})
	if err != nil {
		return fmt.Errorf("read the recently deleted rows: %w", err)
	}
	return nil
}

// read returns a chunk's rows with the columns that the table has now.
func (c chunk) read(t *Table) (*changelog.Batch, error) {
	return t.adapt(c.shape, changelog.AllColumns(len(t.schema)), func(stored []int) (*changelog.Batch, error) {
		return changelog.Unmarshal(bytes.NewReader(c.batch), c.shape.schema, stored)
	})
}

func (l *deleteLog) load(t *Table) error {
	if l.loaded {
		return nil
	}
	l.chunks, l.rows, l.size = nil, 0, 0
	err := l.scan(t, func(c chunk) error {
		l.push(c.chunkSize)
		return nil
	})
	l.loaded = err == nil
	return err
}

func (l *deleteLog) push(c chunkSize) {
	l.chunks, l.rows, l.size = append(l.chunks, c), l.rows+c.rows, l.size+c.size
}

// findMoved gives key changes the rows that earlier commits deleted.
func (t *Table) findMoved(wanted origins) error {
	identity := t.identity()
	rest := identity.Rest(len(t.schema))
	return t.recent.moved.scan(t, func(c chunk) (err error) {
		var b *changelog.Batch
		for row := range c.rows {
			from := wanted[LinkID(c.links[row*len(LinkID{}):])]
			if from == nil {
				continue
			}
			if b == nil {
				if b, err = c.read(t); err != nil {
					return err
				}
			}
			from.found(identity.Append(nil, b.Columns, row), rest.Append(nil, b.Columns, row))
		}
		return nil
	})
}

// versionMap is the buried log by key, encoded for one shape.
type versionMap struct {
	table  *Table
	column int
	latest map[string]burial
	keys   [][]string // by chunk, oldest first
}

type burial struct {
	version []byte
	chunk   uint64
}

func (t *Table) buriedVersions(column int) (*versionMap, error) {
	l := &t.recent.buried
	if m := l.versions; m != nil && m.table == t && m.column == column {
		return m, nil
	}
	m := &versionMap{table: t, column: column, latest: map[string]burial{}}
	err := l.scan(t, func(c chunk) error {
		b, err := c.read(t)
		if err == nil {
			m.push(c.number, b)
		}
		return err
	})
	if err == nil {
		l.versions = m
	}
	return m, err
}

// version returns the version with which a key was last deleted, or nil.
func (m *versionMap) version(key []byte) []byte { return m.latest[string(key)].version }

func (m *versionMap) push(chunk uint64, b *changelog.Batch) {
	identities, versions := m.table.identity().Encode(b), changelog.Ascending(m.column).Encode(b)
	var keys []string
	for row := range b.Len() {
		if !b.Columns[m.column].IsNull(row) {
			key := string(identities.Key(row))
			keys, m.latest[key] = append(keys, key), burial{versions.Key(row), chunk}
		}
	}
	m.keys = append(m.keys, keys)
}

func (m *versionMap) pop(chunk uint64) {
	for _, key := range m.keys[0] {
		if m.latest[key].chunk == chunk {
			delete(m.latest, key)
		}
	}
	m.keys[0], m.keys = nil, m.keys[1:]
}
