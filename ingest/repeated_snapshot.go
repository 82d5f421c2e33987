package ingest

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A connector that starts without stored offsets takes its snapshot again, and then streams from
// the end of that one. It never sends the deletes that happened in between. The rows that the
// new snapshot lacks cannot just be deleted, because it may have had a filter, and its
// events do not say. So its rows are applied, and its first record is also listed as rejected.

// sourceEvent is a change event that may be the first of its source table, or of a snapshot.
type sourceEvent struct {
	table          string // with the name of its connector
	millis         int64  // by the database's clock
	startsSnapshot bool
	partition      int32
	offset         int64
	sent           time.Time
}

// snapshotWatch notes those events.
type snapshotWatch struct {
	rows                       *rowWriter
	origin                     *origin
	connector, millis, marking int // slots of origin
}

func newSnapshotWatch(w *rowWriter, o *origin) snapshotWatch {
	return snapshotWatch{rows: w, origin: o, connector: o.want("name"), millis: o.want("ts_ms"), marking: o.want("snapshot")}
}

// note is called for each row that has been appended. The first of a segment is enough to show that
// its table has had events, and where a topic mixes tables, each has the start of its snapshot too.
func (s *snapshotWatch) note(r *kgo.Record, isRead bool) {
	notes, starts := &s.rows.partial.history, false
	if isRead {
		marking := s.origin.part(s.marking)
		starts = string(marking) == "first" || string(marking) == "first_in_data_collection"
	}
	if millis := &s.origin.tokens[s.millis]; (starts || len(notes.sourceEvents) == 0) && s.origin.present && millis.kind == tokenSmall {
		connector := string(s.origin.part(s.connector))
		notes.sourceEvents = append(notes.sourceEvents, sourceEvent{
			table: s.origin.String() + " from " + connector, millis: millis.digits, startsSnapshot: starts,
			partition: r.Partition, offset: r.Offset, sent: r.Timestamp,
		})
	}
}

// findRepeatedSnapshots returns a notice for each snapshot of a table that has had earlier events.
// Both clocks must agree on that: a change that is sent after the first snapshot may have
// committed before that snapshot's own time, and may be read first from another partition.
func (h *history) findRepeatedSnapshots(changes changeList) (notices []storedRejection) {
	for _, s := range changes {
		for _, e := range s.partial.history.sourceEvents {
			key := h.key(tagFirstEvent, e.table)
			stored := h.get(key)
			if stored == nil {
				h.set(key, binary.AppendVarint(binary.AppendVarint(nil, e.millis), e.sent.UnixMilli()))
				continue
			}
			happened, size := binary.Varint(stored)
			sent, _ := binary.Varint(stored[size:])
			if e.startsSnapshot && happened < e.millis && sent <= e.sent.UnixMilli() {
				reason := fmt.Sprintf("Debezium began another snapshot of %s here. Its rows are applied, but if the connector had lost its offsets, "+
					"rows that were deleted meanwhile are still in this table. To keep only this snapshot and what follows it, "+
					"use CREATE OR REPLACE TABLE with START_AT = '%s'", e.table, e.sent.UTC().Format("2006-01-02 15:04:05.000"))
				notices = append(notices, newNotice(e.partition, e.offset, e.sent, reason))
			}
		}
	}
	return notices
}
