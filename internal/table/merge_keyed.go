package table

import (
	"bytes"
	"cmp"
	"slices"

	"freshet/changelog"
)

// rules is MergeOptions in terms of an encoded row's rest: its fields outside the key.
type rules struct {
	MergeOptions
	fieldOf   []int  // by column; -1 for the key's
	preserved []bool // by field
	versionAt int    // the version's field, or -1
	null      []byte // a NULL field

	buried  *versionMap  // nil if the table has no version
	burials *deleteNotes // where to add to them, unless nil
	scratch []byte
}

func (w *Write) newRules(o MergeOptions) (*rules, error) {
	t := w.table
	rest := t.identity().Rest(len(t.schema))
	r := &rules{MergeOptions: o, fieldOf: slices.Repeat([]int{-1}, len(t.schema)), versionAt: -1, null: nullKey()}
	for i, field := range rest {
		r.fieldOf[field.Column] = i
		r.preserved = append(r.preserved, slices.Contains(o.Preserve, field.Column))
	}
	if !o.Versioned || r.fieldOf[o.Version] < 0 { // rows with one key agree on the key's columns
		return r, nil
	}
	r.versionAt, r.burials = r.fieldOf[o.Version], w.noteDeletes(&t.recent.buried)
	var err error
	r.buried, err = t.buriedVersions(o.Version)
	return r, err
}

func nullKey() []byte {
	v := &changelog.Vector{}
	v.AppendNull()
	return changelog.Ascending(0).Append(nil, []*changelog.Vector{v}, 0)
}

// cutField returns the first field of an encoded row, and the others.
func cutField(row []byte) (field, others []byte) {
	size := changelog.Layout{{}}.Size(row)
	return row[:size], row[size:]
}

// version returns a row's encoded version. It is nil, and so below all others,
// if it is NULL or the table has none.
func (r *rules) version(rest []byte) []byte {
	var field []byte
	for range r.versionAt + 1 {
		field, rest = cutField(rest)
	}
	if bytes.Equal(field, r.null) {
		return nil
	}
	return field
}

// combine appends to dst a row with some fields taken from another.
func (r *rules) combine(dst, rest, other []byte, taken func(field int) bool) []byte {
	for i := range r.preserved {
		var field, instead []byte
		field, rest = cutField(rest)
		if instead, other = cutField(other); taken(i) {
			field = instead
		}
		dst = append(dst, field...)
	}
	return dst
}

// update returns what a row becomes when its key is set again. It is valid until
// the rules are next used.
func (r *rules) update(old, rest []byte) []byte {
	if len(r.Preserve) == 0 {
		return rest
	}
	r.scratch = r.combine(r.scratch[:0], rest, old, func(field int) bool { return r.preserved[field] })
	return r.scratch
}

// bury remembers the version of a deleted key.
func (r *rules) bury(key, version []byte, position int64) {
	if version == nil || r.burials == nil {
		return
	}
	row := r.scratch[:0]
	for i := range r.preserved {
		if i == r.versionAt {
			row = append(row, version...)
		} else {
			row = append(row, r.null...)
		}
	}
	r.scratch = row
	r.burials.add(key, row, position, LinkID{})
}

// keyedEvents resolves the changes to a keyed table.
type keyedEvents struct {
	*rules
	inherited   map[int64][]byte // by position: the row from before a key change, or nil if unknown
	watched     []Link           // the deletes whose rows go into moved
	moved       *deleteNotes
	filled, row []byte

	// Once an event has deleted the current key, its version is in floor.
	deleted   bool
	deletedAt int64
	floor     []byte
}

func (*keyedEvents) positioned() bool { return true }

func (r *keyedEvents) apply(c *cell, e event) error {
	if e.weight < 0 {
		r.delete(c, e)
	} else {
		r.upsert(c, e)
	}
	return nil
}

// current returns the version that an event must reach.
func (r *keyedEvents) current(c *cell) []byte {
	switch {
	case c.now.count > 0:
		return r.version(c.now.rest)
	case r.deleted:
		return r.floor
	}
	return r.buried.version(c.key)
}

func (r *keyedEvents) upsert(c *cell, e event) {
	rest, known, problem := e.rest, true, UnknownValue
	gaps := r.gapsAt(e.position)
	if len(gaps) > 0 {
		source := c.now.rest
		if old, linked := r.inherited[e.position]; linked {
			source, problem = old, UnknownLink
		}
		if known = source != nil; known {
			r.filled = r.combine(r.filled[:0], rest, source, func(field int) bool {
				return slices.ContainsFunc(gaps, func(g Gap) bool { return r.fieldOf[g.Column] == field })
			})
			rest = r.filled
		}
	}
	// A late event needs no values, but it takes a version to be late.
	datable := known || !slices.Contains(gaps, Gap{e.position, r.Version})
	switch {
	case r.versionAt >= 0 && datable && bytes.Compare(r.version(rest), r.current(c)) < 0:
		return
	case !known:
		r.report(e.position, problem)
		return
	case c.now.count > 0:
		rest = r.update(c.now.rest, rest)
	}
	if len(gaps) > 0 || len(r.Preserve) > 0 {
		r.row = append(r.row[:0], rest...)
		rest = r.row
	}
	c.now = slot{rest: rest, count: 1}
}

func (r *keyedEvents) gapsAt(position int64) []Gap {
	if len(r.Gaps) == 0 {
		return nil
	}
	from, _ := slices.BinarySearchFunc(r.Gaps, position, func(g Gap, p int64) int { return cmp.Compare(g.Position, p) })
	to := from
	for to < len(r.Gaps) && r.Gaps[to].Position == position {
		to++
	}
	return r.Gaps[from:to]
}

func (r *keyedEvents) delete(c *cell, e event) {
	if r.versionAt >= 0 {
		version, current := r.version(e.rest), r.current(c)
		switch {
		case version == nil && c.now.count > 0:
			version = current
		case version == nil || bytes.Compare(version, current) < 0:
			return
		}
		r.deleted, r.deletedAt, r.floor = true, e.position, bytes.Clone(version)
	}
	if link, ok := linkAt(r.watched, e.position); ok && c.now.count > 0 {
		r.moved.add(c.key, c.now.rest, e.position, link.ID)
	}
	c.now = slot{}
}

func (r *keyedEvents) finish(c *cell) {
	if r.deleted && c.now.count == 0 {
		r.bury(c.key, r.floor, r.deletedAt)
	}
	r.deleted = false
}
