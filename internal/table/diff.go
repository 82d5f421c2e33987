package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"freshet/changelog"
	"freshet/state"
)

// indexLayout is the fingerprint of a table's index, which maps the key (or,
// in a counted table, the whole row) to a count and the remaining columns.
const indexLayout = "table index 1"

// slot is what a table holds under one key: count copies of one row.
type slot struct {
	rest  []byte // the encoded columns outside the key
	count int64
}

// resolver decides what a key holds after its events.
type resolver interface {
	// positioned reports whether events have a position as their last column.
	positioned() bool
	// apply folds in one event. A key's events come by position, or else by value.
	apply(now *slot, stored slot, e event) error
	// finish follows the last event of a key.
	finish(now slot)
}

type event struct {
	position int64
	rest     []byte
	weight   int64
}

// DuplicateKeyError says that two rows would have had one primary key.
type DuplicateKeyError struct {
	Row *changelog.Batch // one of them
}

func (*DuplicateKeyError) Error() string { return "two rows have the same primary key" }

// exactRows resolves weighted rows.
type exactRows struct{}

func (*exactRows) positioned() bool { return false }

func (*exactRows) finish(slot) {}

func (*exactRows) apply(now *slot, stored slot, e event) error {
	if e.weight > 0 {
		now.rest = e.rest
	} else if stored.count+e.weight < 0 || !bytes.Equal(e.rest, stored.rest) {
		return state.ErrInconsistent
	}
	now.count += e.weight
	return nil
}

// differ walks sorted events and a table's index together. It edits the index,
// and emits the rows that really change.
type differ struct {
	table    *Table
	resolver resolver
	identity changelog.Layout // the index's key
	whole    changelog.Layout // identity, then the other columns
	editor   *state.Editor
	// In an overwrite, old is at the first stored entry not yet accounted for.
	old     *state.Cursor
	oldMore bool

	key         []byte // nil before the first event
	stored, now slot
	value       []byte
	out         *changelog.Decoder
}

func (t *Table) identity() changelog.Layout {
	if len(t.spec.Key) == 0 {
		return changelog.Ascending(AllColumns(len(t.schema))...)
	}
	return changelog.Ascending(t.spec.Key...)
}

// diff returns the change that events make to an indexed table. In an
// overwrite, keys start out empty and those not mentioned end so.
func (w *Write) diff(events changelog.Stream, r resolver, overwrite bool) changelog.Stream {
	return func(emit changelog.Emit) error {
		t, width := w.table, len(w.table.schema)
		d := &differ{table: t, resolver: r, identity: t.identity(), whole: t.identity().Whole(width)}
		d.out = changelog.NewDecoder(d.whole, t.schema, emit)
		layout := d.whole
		if r.positioned() {
			layout = slices.Concat(d.identity, changelog.Ascending(width), d.identity.Rest(width))
		}
		sorter := changelog.NewSorter(t.store.memory)
		defer sorter.Close()
		if err := sorter.AddAll(events.Until(w.ctx), layout); err != nil {
			return err
		}
		if err := w.openIndex(); err != nil {
			return err
		}
		return d.run(w.index.Index(0), sorter, overwrite)
	}
}

func (d *differ) run(index *state.Index, events *changelog.Sorter, overwrite bool) error {
	if overwrite {
		d.old = index.Cursor()
		d.oldMore = d.old.Seek(nil)
	}
	d.editor = index.Editor()
	err := events.Drain(d.consume)
	if err == nil {
		err = d.finishKey()
	}
	if err == nil {
		err = d.deleteOld(nil)
	}
	// A failed read can cause any of the other errors, so it comes first.
	indexErr := d.editor.Close()
	if overwrite {
		indexErr = errors.Join(indexErr, d.old.Close())
	}
	return cmp.Or(indexErr, d.out.Close(err))
}

func (d *differ) consume(entries *changelog.Entries) error {
	positioned := d.resolver.positioned()
	for i, weight := range entries.Weights {
		entry := entries.Key(i)
		size := d.identity.Size(entry)
		if !bytes.Equal(entry[:size], d.key) {
			if err := d.startKey(entry[:size]); err != nil {
				return err
			}
		}
		e := event{rest: entry[size:], weight: weight}
		if positioned {
			e.position, e.rest = changelog.DecodeIntKey(e.rest)
		}
		if err := d.resolver.apply(&d.now, d.stored, e); err != nil {
			return err
		}
	}
	return nil
}

func (d *differ) startKey(key []byte) error {
	if err := d.finishKey(); err != nil {
		return err
	}
	d.key, d.stored, d.now = key, slot{}, slot{}
	if d.old == nil {
		if value, found := d.editor.Get(key); found {
			d.stored = d.table.decodeSlot(value)
			d.now = d.stored
		}
		return nil
	}
	if err := d.deleteOld(key); err != nil {
		return err
	}
	if d.oldMore && bytes.Equal(d.old.Key, key) {
		d.stored = d.table.decodeSlot(d.old.Value)
	}
	return nil
}

func (d *differ) finishKey() error {
	if d.key == nil {
		return nil
	}
	d.resolver.finish(d.now)
	if d.now.count > 1 && len(d.table.spec.Key) > 0 {
		var row changelog.Entries
		row.Append(d.key, d.now.rest, 1)
		return &DuplicateKeyError{Row: d.whole.DecodeAll(&row, d.table.schema)}
	}
	err := d.set(d.key, d.stored, d.now)
	if d.old != nil && d.stored.count > 0 {
		d.oldMore = d.old.Next()
	}
	return err
}

// deleteOld deletes the stored keys below one or, given nil, all that are left.
func (d *differ) deleteOld(below []byte) error {
	for d.oldMore && (below == nil || bytes.Compare(d.old.Key, below) < 0) {
		if err := d.set(d.old.Key, d.table.decodeSlot(d.old.Value), slot{}); err != nil {
			return err
		}
		d.oldMore = d.old.Next()
	}
	return nil
}

func (d *differ) set(key []byte, stored, now slot) error {
	retract, insert := stored.count, now.count
	if bytes.Equal(stored.rest, now.rest) {
		retract, insert = max(stored.count-now.count, 0), max(now.count-stored.count, 0)
	}
	if retract == 0 && insert == 0 {
		return nil
	}
	var err error
	if retract > 0 {
		err = d.out.Add(key, stored.rest, -retract)
	}
	if insert > 0 && err == nil {
		err = d.out.Add(key, now.rest, insert)
	}
	if now.count == 0 {
		d.editor.Delete(key)
	} else {
		d.value = append(changelog.AppendIntKey(d.value[:0], now.count), now.rest...)
		d.editor.Put(key, d.value)
	}
	return err
}

func (t *Table) decodeSlot(value []byte) slot {
	count, rest := changelog.DecodeIntKey(value)
	return slot{rest: t.pad(rest), count: count}
}

// openIndex opens the table's index, which it first rebuilds if a crash or a
// failed commit left it incomplete.
func (w *Write) openIndex() (err error) {
	t := w.table
	if w.before.Rows() == 0 {
		w.index = t.store.state.NewSpace(t.id, t.indexFingerprint())
		return nil
	}
	if w.index, err = t.store.state.OpenSpace(t.id, t.indexFingerprint()); w.index != nil || err != nil {
		return err
	}
	t.store.log.Info("rebuilding a table's key index", "table_id", t.id)
	if err := w.rebuildIndex(); err != nil {
		return err
	}
	if w.index, err = t.store.state.OpenSpace(t.id, t.indexFingerprint()); w.index == nil && err == nil {
		return errDropped
	}
	return err
}

func (w *Write) rebuildIndex() error {
	t := w.table
	identity := t.identity()
	sorter := changelog.NewSorter(t.store.memory)
	defer sorter.Close()
	rows := w.before.Scan(AllColumns(len(t.schema))).Until(w.ctx)
	if err := sorter.AddAll(rows, identity.Whole(len(t.schema))); err != nil {
		return err
	}
	space := t.store.state.NewSpace(t.id, t.indexFingerprint())
	defer space.Abort()
	editor := space.Index(0).Editor()
	var value []byte
	err := sorter.Drain(func(entries *changelog.Entries) error {
		for i, count := range entries.Weights {
			entry := entries.Key(i)
			size := identity.Size(entry)
			value = append(changelog.AppendIntKey(value[:0], count), entry[size:]...)
			editor.Put(entry[:size], value)
		}
		return w.ctx.Err()
	})
	if err := errors.Join(err, editor.Close()); err != nil {
		return err
	}
	txn := t.store.state.Begin()
	defer txn.Abort()
	if err := space.Commit(txn); err != nil {
		return err
	}
	return txn.Commit()
}
