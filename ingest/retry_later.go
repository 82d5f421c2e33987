package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/changelog"
	"freshet/internal/kafka"
)

// laterRecords finds out what the records after some rejected ones have done to their
// rows. A table does not know when each row was last set, and remembers few deletes,
// so this reads the topic again and decodes only the keys.
type laterRecords struct {
	*retry
	decoder   *decoder // nil if the records can neither replace nor delete a row
	keys      changelog.Layout
	versions  [2]int // the VERSION_COLUMN of the table and of decoder's events, or -1
	events    map[string][]retriedEvent
	byPlace   map[[2]int64]*attempt
	snapshots map[string]Snapshot // the last with each id
	key       []byte
}

type retriedEvent struct {
	segment *segment
	row     int
}

// readOn marks the events that later records have superseded, and gives a problem to each
// attempt of which that cannot be told. A record is later if it has a higher offset or, in
// another partition, no lower a timestamp. Records that are rejected still do not count.
func (r *retry) readOn(ctx context.Context) error {
	topic, logs, err := r.source.logs(ctx)
	if err != nil {
		return err
	}
	l, err := r.newLaterRecords(ctx)
	if err != nil {
		return err
	}
	starts, err := l.starts(ctx, topic)
	if err != nil {
		return err
	}
	for partition, end := range r.offsets {
		if err := l.read(ctx, logs[partition], starts[partition], end); err != nil {
			return err
		}
	}
	for _, a := range r.attempts {
		if !a.inTopic && (l.decoder != nil || l.appliedSince(a)) {
			a.doubt("the topic no longer has it")
		}
	}
	return nil
}

// doubt keeps a record rejected, unless it is known to be superseded.
func (a *attempt) doubt(cause string) {
	if a.problem == "" && a.outdated < a.events {
		a.problem = "it can be read now, but " + cause + ", so it might undo a later change; send it again if it still holds"
	}
}

func (a *attempt) precedes(record *kgo.Record) bool {
	if record.Partition == a.Partition && !a.Former {
		return a.Offset < record.Offset
	}
	return a.Timestamp <= record.Timestamp.UnixMilli()
}

func (r *retry) newLaterRecords(ctx context.Context) (*laterRecords, error) {
	d := r.source.definition
	l := &laterRecords{
		retry: r, versions: [2]int{-1, -1}, keys: changelog.Ascending(changelog.AllColumns(len(d.Key))...),
		events: map[string][]retriedEvent{}, byPlace: map[[2]int64]*attempt{}, snapshots: map[string]Snapshot{},
	}
	for _, a := range r.attempts {
		if !a.Former {
			l.byPlace[[2]int64{int64(a.Partition), a.Offset}] = a
		}
	}
	snapshots, err := loadSnapshots(r.source.config.State, d.ID)
	if err != nil {
		return nil, err
	}
	for _, s := range snapshots {
		if l.snapshots[s.ID].State != Applied || s.State == Applied {
			l.snapshots[s.ID] = s.Snapshot
		}
	}
	if d.keyed() {
		layout := changelog.Ascending(d.Key...)
		for _, s := range r.changes {
			for row := range s.events.Len() {
				l.key = layout.Append(l.key[:0], s.events.Columns, row)
				l.events[string(l.key)] = append(l.events[string(l.key)], retriedEvent{s, row})
			}
		}
		columns := slices.Clone(d.Key)
		if o, err := d.mergeOptions(); err != nil {
			return nil, err
		} else if o.Versioned && !slices.Contains(columns, o.Version) {
			l.versions, columns = [2]int{o.Version, len(columns)}, append(columns, o.Version)
		}
		d = d.narrowed(columns)
	}
	if d.keyed() || d.counted() {
		d.Options.OnSchemaChange = schemaIgnore
		l.decoder = r.source.retryDecoder(ctx, d)
		l.decoder.truncates = len(r.offsets) == 1
	}
	return l, nil
}

// starts returns, for each partition, an offset that no later record lies before.
func (l *laterRecords) starts(ctx context.Context, topic kafka.Topic) ([]int64, error) {
	oldest := int64(math.MaxInt64)
	for _, a := range l.attempts {
		oldest = min(oldest, a.Timestamp)
	}
	starts, err := kafka.StartOffsets(ctx, l.source.admin, topic, max(oldest, 0))
	if err != nil {
		return nil, err
	}
	for _, a := range l.byPlace {
		starts[a.Partition] = min(starts[a.Partition], a.Offset)
	}
	return starts, nil
}

// read weighs the records of a partition from one offset up to another.
func (l *laterRecords) read(ctx context.Context, log kafka.Log, from, to int64) error {
	var records []*kgo.Record
	log.End = min(log.End, to)
	err := log.Read(ctx, from, func(record *kgo.Record) error {
		if record.Offset >= to {
			return errEnough
		}
		if _, rejected := slices.BinarySearch(l.rejected[record.Partition], record.Offset); rejected {
			if a := l.byPlace[[2]int64{int64(record.Partition), record.Offset}]; a != nil {
				a.inTopic = bytes.Equal(a.Value, record.Value)
			}
			return nil
		}
		switch kind, snapshot := classify(record); {
		case kind == segmentEnd:
			l.weighSnapshot(snapshotID(snapshot), record)
		case kind == segmentChanges && l.decoder != nil:
			records = append(records, record)
		}
		if len(records) < minTaskRecords {
			return nil
		}
		defer func() { records = records[:0] }()
		return l.weighChanges(records)
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	return l.weighChanges(records)
}

// weighSnapshot takes in an end record. A whole snapshot supersedes all that lies before it.
func (l *laterRecords) weighSnapshot(id string, record *kgo.Record) {
	var end segment
	end.readEnd(record)
	snapshot, known := l.snapshots[id]
	if appends := end.scope != nil && len(end.scope.By) == 0 && !l.source.definition.keyed(); appends || known && snapshot.State != Applied {
		return
	}
	for _, a := range l.attempts {
		switch {
		case a.Partition != record.Partition || !a.precedes(record):
		case known && snapshot.Finished.Before(a.At): // the end record was sent twice
		case known && end.scope == nil:
			a.outdated = a.events
		default:
			a.doubt(fmt.Sprintf("snapshot %s may have replaced its row", id))
		}
	}
}

func (l *laterRecords) appliedSince(a *attempt) bool {
	for _, snapshot := range l.snapshots {
		if snapshot.State == Applied && !snapshot.Finished.Before(a.At) {
			return true
		}
	}
	return false
}

// weighChanges takes in some ordinary records of one partition.
func (l *laterRecords) weighChanges(records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	for _, s := range l.decoder.decode(records, 0) {
		switch {
		case s.failure != nil:
			return s.failure
		case s.kind == segmentTruncate:
			l.eachBefore(records[s.arrival], func(a *attempt) { a.outdated = a.events })
		case s.bootstrap != notBootstrap:
			l.eachBefore(records[s.arrival], func(a *attempt) { a.doubt("a bootstrap may have replaced its row") })
		case s.events != nil && l.source.definition.keyed():
			for row, position := range s.positions() {
				l.weighEvent(s.events, row, records[recordNumber(position)])
			}
			for _, r := range s.rejections {
				cause := "the key of " + l.source.locate(r.Partition, r.Offset) + " cannot"
				l.eachBefore(records[indexOfOffset(records, r.Offset)], func(a *attempt) { a.doubt(cause) })
			}
		}
	}
	return nil
}

func (l *laterRecords) eachBefore(record *kgo.Record, visit func(*attempt)) {
	for _, a := range l.attempts {
		if a.precedes(record) {
			visit(a)
		}
	}
}

// weighEvent supersedes the earlier events of a key, other than those of a higher version.
func (l *laterRecords) weighEvent(b *changelog.Batch, row int, record *kgo.Record) {
	l.key = l.keys.Append(l.key[:0], b.Columns, row)
	for _, e := range l.events[string(l.key)] {
		position := e.segment.positions()[e.row]
		a := l.attempts[recordNumber(position)]
		if l.outdated[position] || !a.precedes(record) || l.outranks(e, b, row) {
			continue
		}
		l.outdated[position], a.outdated = true, min(a.outdated+1, a.events)
	}
}

// outranks reports whether VERSION_COLUMN would have had a later event ignored after e.
func (l *laterRecords) outranks(e retriedEvent, b *changelog.Batch, row int) bool {
	if l.versions[0] < 0 {
		return false
	}
	own, other := e.segment.events.Columns[l.versions[0]], b.Columns[l.versions[1]]
	switch {
	case own.IsNull(e.row):
		return false
	case other.IsNull(row):
		return b.Weights[row] > 0
	}
	return other.Compare(row, own, e.row) < 0
}
