package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/table"
)

// Retried counts what became of a table's rejected records.
type Retried struct {
	Applied    int64
	Superseded int64 // dropped, because later records have set or deleted their rows
	Rejected   int64 // kept, with the reason brought up to date
}

// attempt is a rejected record that is being retried.
type attempt struct {
	storedRejection
	order    int64  // the latest timestamp in its partition up to it
	problem  string // why it stays rejected; empty if it need not
	events   int    // that it decodes into
	outdated int    // those of them that a later record supersedes
	inTopic  bool   // the topic still has it
}

// retry is one round of Retry, which is one commit.
type retry struct {
	source   *source
	offsets  []int64           // committed
	rejected map[int32][]int64 // by partition, ascending: the offsets that are rejected still
	attempts []*attempt        // in the order in which they take effect; an event's record number is an index
	changes  changeList
	outdated map[int64]bool // the positions of superseded events
}

// Retry decodes a table's rejected records as it would now, and applies those that are
// good. It never lets one undo a record that came after it: see retry.readOn. The table
// reads nothing meanwhile. After an error, the counts are of what has been committed.
func (m *Manager) Retry(ctx context.Context, id uint64) (counts Retried, err error) {
	err = m.repair(id, func(s *source, st *step) error {
		rejected := map[int32][]int64{}
		err := scanRejections(m.config.State, id, func(r storedRejection) error {
			if !r.Former && !r.Applied {
				rejected[r.Partition] = append(rejected[r.Partition], r.Offset)
			}
			return nil
		})
		if err != nil {
			return err
		}
		var attempts []*attempt
		var size int64
		round := func() error {
			r := &retry{source: s, offsets: st.checkpoint.Offsets, rejected: rejected, attempts: attempts, outdated: map[int64]bool{}}
			attempts, size = nil, 0
			return r.run(ctx, &counts)
		}
		err = scanRejections(m.config.State, id, func(r storedRejection) error {
			if kind, _ := classify(r.record()); kind != segmentChanges || r.Bodiless {
				counts.Rejected++ // a snapshot is all or nothing, and has to be sent again
				return nil
			}
			const overhead = 1000
			attempts, size = append(attempts, &attempt{storedRejection: r}), size+int64(overhead+2*len(r.Key)+2*len(r.Value))
			if size < s.config.Memory.Budget()/8 {
				return nil
			}
			return round()
		})
		if err != nil || len(attempts) == 0 {
			return err
		}
		return round()
	})
	return counts, err
}

// record returns the rejected record as it was read.
func (r *storedRejection) record() *kgo.Record {
	return &kgo.Record{Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: time.UnixMilli(r.Timestamp)}
}

func (r *retry) run(ctx context.Context, counts *Retried) error {
	latest := map[int32]int64{}
	for _, a := range r.attempts {
		a.order = max(a.Timestamp, latest[a.Partition])
		latest[a.Partition] = a.order
	}
	slices.SortStableFunc(r.attempts, func(a, b *attempt) int { return cmp.Compare(a.order, b.order) })
	if err := r.decode(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(r.attempts, func(a *attempt) bool { return a.problem == "" }) {
		if err := r.readOn(ctx); err != nil {
			return fmt.Errorf("look for records that came after the rejected ones: %w", err)
		}
	}
	return r.commit(ctx, counts)
}

// retryDecoder returns a decoder that goes on after a bad record, and drops no column.
func (s *source) retryDecoder(ctx context.Context, d Definition) *decoder {
	d.Options.StopOnError = false
	decoder := newDecoder(d)
	decoder.rows.fields.outdated = math.MaxInt64
	decoder.rows.avro = newAvroSchemas(ctx, s.config.Registry)
	return decoder
}

// decode turns the attempts into changes, a run of one partition at a time.
func (r *retry) decode(ctx context.Context) error {
	decoder := r.source.retryDecoder(ctx, r.source.definition)
	for first := 0; first < len(r.attempts); {
		var records []*kgo.Record
		for _, a := range r.attempts[first:min(len(r.attempts), first+minTaskRecords)] {
			if len(records) > 0 && (a.Partition != records[0].Partition || a.Offset <= records[len(records)-1].Offset) {
				break
			}
			record := a.record()
			record.Topic = r.source.topic // which names the subject of an Avro schema
			records = append(records, record)
		}
		next := first + len(records)
		for _, s := range decoder.decode(records, int64(first)) {
			switch {
			case s.failure != nil:
				return fmt.Errorf("%s: %w", r.source.locate(s.partition, s.next), s.failure)
			case s.kind == segmentDrift:
				e := &evolution{record: "it", edits: s.drift.additions()}
				r.attempts[s.arrival].problem, next = e.Error()+"; add that with ALTER TABLE", int(s.arrival)+1
				continue
			}
			for _, rejection := range s.rejections {
				r.attempts[first+indexOfOffset(records, rejection.Offset)].problem = rejection.Reason
			}
			for _, t := range s.partial.history.tombstones { // a retry does not know whose they are
				r.attempts[recordNumber(t.position)].problem = unclearTombstone
			}
			for _, position := range s.positions() {
				r.attempts[recordNumber(position)].events++
			}
			r.changes = append(r.changes, s)
		}
		first = next
	}
	return ctx.Err()
}

func indexOfOffset(records []*kgo.Record, offset int64) int {
	i, _ := slices.BinarySearchFunc(records, offset, func(r *kgo.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return i
}

// commit merges the events that are left, and brings the rejected records up to date.
func (r *retry) commit(ctx context.Context, counts *Retried) error {
	s := r.source
	for _, changes := range r.changes {
		changes.keepEvents(func(position int64) bool {
			a := r.attempts[recordNumber(position)]
			return a.problem == "" && a.outdated < a.events && !r.outdated[position]
		})
	}
	w, refused, err := s.merge(ctx, r.changes)
	if err != nil {
		return err
	}
	var writes []*table.Write
	if w != nil {
		defer w.Abort()
		writes = append(writes, w)
	}
	reasons := map[[2]int64]string{}
	for _, rejection := range refused {
		reasons[[2]int64{int64(rejection.Partition), rejection.Offset}] = rejection.Reason
	}
	txn, after, settled := s.config.State.Begin(), *counts, map[[2]int64]bool{}
	defer txn.Abort()
	for _, a := range r.attempts {
		place := [2]int64{int64(a.Partition), a.Offset}
		switch a.Reason = cmp.Or(a.problem, reasons[place]); {
		case a.Reason != "":
			after.Rejected++
			if err := put(txn, a.key(s.definition.ID), a.storedRejection); err != nil {
				return err
			}
			continue
		case a.events > 0 && a.outdated == a.events:
			after.Superseded++
		default:
			after.Applied++
		}
		txn.Delete(a.key(s.definition.ID))
		settled[place] = settled[place] || !a.Former
	}
	if err := s.config.Tables.Commit(txn, writes...); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	for partition, offsets := range r.rejected {
		r.rejected[partition] = slices.DeleteFunc(offsets, func(offset int64) bool { return settled[[2]int64{int64(partition), offset}] })
	}
	*counts = after
	return nil
}

// keepEvents leaves a segment only the events at some positions.
func (s *segment) keepEvents(keep func(position int64) bool) {
	var kept []int32
	moved := make([]int, s.events.Len()) // each row's new number, or -1
	for row, position := range s.positions() {
		if moved[row] = -1; keep(position) {
			moved[row], kept = len(kept), append(kept, int32(row))
		}
	}
	var partial partialRows
	for _, gap := range s.partial.gaps {
		if gap.row = moved[gap.row]; gap.row >= 0 {
			partial.gaps = append(partial.gaps, gap)
		}
	}
	for _, l := range s.partial.links {
		if l.row = moved[l.row]; l.row >= 0 {
			partial.links = append(partial.links, l)
		}
	}
	s.events, s.partial = s.events.Take(kept), partial
}
