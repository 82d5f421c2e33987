package ingest

import (
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"freshet/internal/table"
)

// partialRows notes, beside a batch of events, the values that Postgres left out
// of them because they are stored out of line (TOAST) and did not change. Both
// lists are in the order of their rows.
//
// The commit fills in the values. If it cannot, it rejects the record.
type partialRows struct {
	gaps  []keptValue
	links []link

	history historyNotes // whatever else only the commit can settle
}

type keptValue struct {
	row, column int
	event       eventID // in the first of a row's, if the event has one
}

type link struct {
	row int
	id  table.LinkID
}

func (p *partialRows) truncate(rows int) {
	for len(p.gaps) > 0 && p.gaps[len(p.gaps)-1].row >= rows {
		p.gaps = p.gaps[:len(p.gaps)-1]
	}
	for len(p.links) > 0 && p.links[len(p.links)-1].row >= rows {
		p.links = p.links[:len(p.links)-1]
	}
}

// keep is called in place of appending column i of the upsert being written. The
// column keeps the value that is stored under the row's key, unless the event
// is then linked.
func (w *rowWriter) keep(i int) error {
	if len(w.key) == 0 || w.isKey[i] {
		return fmt.Errorf("%s holds Debezium's placeholder for an unchanged value, and there is no primary key to find that value by; set REPLICA IDENTITY FULL on the source table", w.columns[i].Name)
	}
	w.batch.Columns[i].AppendNull()
	w.partial.gaps = append(w.partial.gaps, keptValue{row: w.batch.Len(), column: i})
	return nil
}

// link marks the event that was just appended as one half of a key change. An
// upsert then takes the values that it keeps from the row that the delete with
// the same id removed, in this commit or an earlier one.
//
// Call it for every delete that may be such a half, and for creates. Do not call
// it for an update that leaves the key alone. The id is anything that only the
// two halves share: their position in the source's log, the old key followed by
// the new one or, if they are one record, its partition and offset.
func (w *rowWriter) link(id []byte) {
	row, gaps := w.batch.Len()-1, w.partial.gaps
	if len(w.key) > 0 && (w.batch.Weights[row] < 0 || len(gaps) > 0 && gaps[len(gaps)-1].row == row) {
		w.partial.links = append(w.partial.links, link{row, xxh3.Hash128(id).Bytes()})
	}
}

// identify gives the last event its eventID, if it has gaps and a position in the source's log.
func (w *rowWriter) identify(data []byte, position *token) {
	gaps := w.partial.gaps
	first := len(gaps)
	for first > 0 && gaps[first-1].row == w.batch.Len()-1 {
		first--
	}
	if first < len(gaps) && !position.isNull() {
		gaps[first].event = eventID(xxh3.HashSeed(w.record.Key, xxh3.Hash(w.values.spell(data, position))))
	}
}

// describePartialRows adds a segment's gaps and links to those of the earlier ones.
func (s *segment) describePartialRows(o *table.MergeOptions) {
	positions := s.positions()
	for _, gap := range s.partial.gaps {
		o.Gaps = append(o.Gaps, table.Gap{Position: positions[gap.row], Column: gap.column})
	}
	for _, l := range s.partial.links {
		o.Links = append(o.Links, table.Link{Position: positions[l.row], ID: l.id, Delete: s.events.Weights[l.row] < 0, Partition: s.partition})
	}
}

func unknownReason(column string, p table.Problem) string {
	cause := "the table has no row with this key"
	if p == table.UnknownLink {
		cause = "no recent delete removed the row from before its key changed"
	}
	return fmt.Sprintf("%s holds Debezium's placeholder for an unchanged value, and %s; set REPLICA IDENTITY FULL on the source table, or snapshot it again", column, cause)
}

// linkAt links the last event by a position in the source's log, if there is one.
func (w *rowWriter) linkAt(data []byte, position *token) {
	if position.kind == tokenSmall {
		w.metadata.text = strconv.AppendInt(w.metadata.text[:0], position.digits, 10)
		w.link(w.metadata.text)
	} else if !position.isNull() {
		w.link(position.text(data))
	}
}

// linkWithin links the last event to the other one of its record.
func (w *rowWriter) linkWithin() {
	id := append(strconv.AppendInt(w.metadata.text[:0], int64(w.record.Partition), 10), '@')
	w.metadata.text = strconv.AppendInt(id, w.record.Offset, 10)
	w.link(w.metadata.text)
}
