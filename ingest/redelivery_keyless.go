package ingest

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"
)

// A table with no primary key takes an insert that is sent again for a second row. It can at least
// say so. Each start of a connector is a new run, and a run that repeats anything comes to the
// position in the source's log at which the run before it ended.

const headerRunID = "__debezium.context.runId"

const resentReason = "Debezium has restarted and sent this change again, with others before it. The table has no primary key, " +
	"so it has applied them twice and may hold extra rows; declare a key and replace the table, which reads the topic again"

// connectorRun is the changes of one run, within a segment.
type connectorRun struct {
	id, connector string
	positions     []eventID
	offsets       []int64
}

// runWatch notes the runs.
type runWatch struct {
	rows      *rowWriter
	origin    *origin
	connector int   // a slot of origin
	position  []int // likewise: Postgres's, then MySQL's
	text      []byte
}

func newRunWatch(w *rowWriter, o *origin) *runWatch {
	return &runWatch{rows: w, origin: o, connector: o.want("name"), position: []int{o.want("lsn"), o.want("file"), o.want("pos"), o.want("row")}}
}

// note is called for each insert, update and delete that has been appended.
func (w *runWatch) note(r *kgo.Record) {
	id := header(r.Headers, headerRunID)
	if id == nil || !w.origin.present {
		return
	}
	w.text = w.text[:0]
	for _, slot := range w.position {
		if t := &w.origin.tokens[slot]; !t.isNull() {
			w.text = append(append(w.text, w.rows.values.spell(w.origin.data, t)...), ' ')
		}
	}
	if len(w.text) == 0 {
		return
	}
	runs := &w.rows.partial.history.runs
	if len(*runs) == 0 || (*runs)[len(*runs)-1].id != string(id) {
		*runs = append(*runs, connectorRun{id: string(id), connector: string(w.origin.part(w.connector))})
	}
	run := &(*runs)[len(*runs)-1]
	run.positions, run.offsets = append(run.positions, eventID(xxh3.Hash(w.text))), append(run.offsets, r.Offset)
}

// storedRun is the latest run of a connector in one partition.
type storedRun struct {
	ID          string  `json:"id"`
	Offset      int64   `json:"offset"` // of its last change
	Last        eventID `json:"last"`
	PreviousEnd eventID `json:"previous_end,omitempty"` // where the run before it ended, until it has come there too
}

// findResentChanges returns a notice for each run that has repeated changes.
func (h *history) findResentChanges(changes changeList) (notices []storedRejection) {
	for _, s := range changes {
		for _, run := range s.partial.history.runs {
			key := append(sourceKey(h.source.definition.ID, tagRun, uint64(s.partition)), run.connector...)
			var stored storedRun
			// After a reset of the offsets, it is the table that repeats changes, as it was asked to.
			if json.Unmarshal(h.get(key), &stored) != nil || run.offsets[0] <= stored.Offset {
				stored = storedRun{}
			}
			if stored.ID != run.id {
				stored.ID, stored.PreviousEnd = run.id, stored.Last
			}
			if i := slices.Index(run.positions, stored.PreviousEnd); i >= 0 {
				notices = append(notices, newNotice(s.partition, run.offsets[i], s.time, resentReason))
				stored.PreviousEnd = 0
			}
			last := len(run.positions) - 1
			stored.Offset, stored.Last = run.offsets[last], run.positions[last]
			value, _ := json.Marshal(stored) // it has only strings and numbers
			h.set(key, value)
		}
	}
	return notices
}
