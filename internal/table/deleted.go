package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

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

// deleteNotes is what one write adds to a log.
type deleteNotes struct {
	table  *Table
	log    *deleteLog
	forget bool // empty the log instead
	list   []deleteNote
	rows   []byte // encoded
}

type deleteNote struct {
	position   int64
	link       LinkID
	start, end int
}

func (w *Write) noteDeletes(l *deleteLog) *deleteNotes {
	w.notes = append(w.notes, &deleteNotes{table: w.table, log: l})
	return w.notes[len(w.notes)-1]
}

func (n *deleteNotes) add(key, rest []byte, position int64, link LinkID) {
	start := len(n.rows)
	n.rows = append(append(n.rows, key...), rest...)
	if n.list = append(n.list, deleteNote{position, link, start, len(n.rows)}); len(n.list) < 2*n.log.limit && len(n.rows) < 2*logBytes {
		return
	}
	n.trim()
	var rows []byte
	for i := range n.list {
		note := &n.list[i]
		rows = append(rows, n.rows[note.start:note.end]...)
		note.start, note.end = len(rows)-(note.end-note.start), len(rows)
	}
	n.rows = rows
}

// trim puts the notes in order, and drops those that the later ones crowd out.
func (n *deleteNotes) trim() {
	slices.SortFunc(n.list, func(a, b deleteNote) int { return cmp.Compare(a.position, b.position) })
	from := len(n.list)
	for size := 0; from > 0 && len(n.list)-from < n.log.limit && size < logBytes; from-- {
		size += n.list[from-1].end - n.list[from-1].start
	}
	n.list = slices.Delete(n.list, 0, from)
}

// save adds the notes to the stored log, and drops the chunks that they crowd out.
func (n *deleteNotes) save(txn *state.Txn) error {
	t, l := n.table, n.log
	if n.forget {
		txn.DeletePrefix(l.prefix(t))
		txn.OnCommit(func() { l.loaded, l.versions = false, nil })
	}
	if len(n.list) == 0 {
		return nil
	}
	if err := l.load(t); err != nil {
		return err
	}
	n.trim()
	next := *l // l may have room for the new chunks, but they count only once it takes them
	var batches []*changelog.Batch
	for list := n.list; len(list) > 0; {
		var c chunkSize
		if len(next.chunks) > 0 {
			c.number = next.chunks[len(next.chunks)-1].number + 1
		}
		for ; c.rows < len(list) && c.size < chunkBytes; c.rows++ {
			c.size += list[c.rows].end - list[c.rows].start
		}
		record, b := n.marshal(list[:c.rows], c.size)
		txn.Set(l.key(t, c.number), record)
		next.push(c)
		batches, list = append(batches, b), list[c.rows:]
	}
	all := next.chunks
	for c := all[0]; next.rows-c.rows >= l.limit || next.size-c.size >= logBytes; c = next.chunks[0] {
		txn.Delete(l.key(t, c.number))
		next.chunks, next.rows, next.size = next.chunks[1:], next.rows-c.rows, next.size-c.size
	}
	txn.OnCommit(func() {
		if *l = next; l.versions == nil {
			return
		}
		for i, b := range batches {
			l.versions.push(all[len(all)-len(batches)+i].number, b)
		}
		for _, c := range all[:len(all)-len(l.chunks)] {
			l.versions.pop(c.number)
		}
	})
	return nil
}

func (n *deleteNotes) marshal(list []deleteNote, size int) ([]byte, *changelog.Batch) {
	t := n.table
	var record []byte
	for _, field := range []int{t.shape.Number, len(list), size} {
		record = binary.AppendUvarint(record, uint64(field))
	}
	entries := changelog.NewEntries(len(list), size)
	for _, note := range list {
		if entries.Append(n.rows[note.start:note.end], nil, 1); n.log.linked {
			record = append(record, note.link[:]...)
		}
	}
	b := t.identity().Whole(len(t.schema)).DecodeAll(entries, t.schema)
	return changelog.Marshal(record, b), b
}
