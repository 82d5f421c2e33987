package ingest

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/changelog"
	"freshet/internal/types"
)

// decoder turns records into segments, on one goroutine at a time.
type decoder struct {
	definition Definition
	schema     []types.Type // of events
	rows       *rowWriter
	format     format
	widths     []int // by column: bytes per row in the last segment, to size the next

	truncates bool       // the topic has one partition
	refused   *Rejection // a record to reject although it can be decoded
}

func newDecoder(d Definition) *decoder {
	w := newRowWriter(d)
	out := &decoder{definition: d, schema: append(types.OfColumns(d.Columns), types.Integer()), rows: w, widths: make([]int, len(d.Columns))}
	if d.Options.Format == formatDebezium {
		out.format = newDebeziumFormat(w)
	} else {
		out.format = newJSONFormat(w)
	}
	return out
}

// decode takes consecutive records of one partition, the first of which has the
// given number in the order of arrival.
func (d *decoder) decode(records []*kgo.Record, arrival int64) []*segment {
	var segments []*segment
	for len(records) > 0 {
		kind, snapshot := classify(records[0])
		n := 1
		for ; n < len(records) && kind != segmentEnd; n++ {
			if k, s := classify(records[n]); (k != kind || !bytes.Equal(s, snapshot)) && !records[n].Attrs.IsControl() {
				break
			}
		}
		s := &segment{kind: kind, snapshot: snapshotID(snapshot), partition: records[0].Partition, time: records[0].Timestamp, arrival: arrival}
		if kind == segmentEnd {
			s.readEnd(records[0])
		} else {
			n = d.fill(s, records[:n])
		}
		s.next = records[n-1].Offset + 1
		s.measure()
		segments = append(segments, s)
		records, arrival = records[n:], arrival+int64(n)
	}
	return segments
}

// fill decodes records into s, and returns how many of them s stands for: all,
// unless one is a truncate event.
func (d *decoder) fill(s *segment, records []*kgo.Record) int {
	inSnapshot := s.kind == segmentRows
	s.events = d.newBatch(records)
	d.rows.batch, d.rows.partial = s.events, &s.partial
	defer d.noteWidths(s.events)
	for i, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		position := (s.arrival + int64(i)) << 1
		if inSnapshot {
			position = snapshotPosition(r)
		}
		rows := s.events.Len()
		err := d.decodeRecord(r, position, inSnapshot)
		if err == nil && inSnapshot && len(s.partial.gaps) > 0 {
			err = errors.New("a row of a snapshot must be whole, but it holds Debezium's placeholder for an unchanged value")
		}
		if err == nil {
			s.count++
			continue
		}
		if errors.Is(err, errTruncate) && d.truncates {
			if i == 0 {
				s.kind, s.count, s.events = segmentTruncate, 1, nil
			}
			records = records[:max(i, 1)]
			break
		}
		d.rows.truncate(rows)
		s.rejections, s.rejectedAt = append(s.rejections, newRejection(r, err.Error())), r.Timestamp
		if inSnapshot || d.definition.Options.StopOnError {
			break
		}
		s.count++
	}
	if (d.definition.counted() || len(s.partial.gaps) > 0) && s.kind == segmentChanges {
		s.records = records
	}
	return len(records)
}

func (d *decoder) decodeRecord(r *kgo.Record, position int64, inSnapshot bool) error {
	if d.refused != nil && d.refused.Offset == r.Offset && d.refused.Partition == r.Partition {
		return errors.New(d.refused.Reason)
	}
	for i := range r.Headers {
		if h := &r.Headers[i]; string(h.Value) == arrowContentType && h.Key == "content-type" {
			return errors.New("records that hold an Arrow stream are not supported")
		}
	}
	return d.format.decode(r.Key, r.Value, position, inSnapshot)
}

func (d *decoder) newBatch(records []*kgo.Record) *changelog.Batch {
	b := changelog.NewBatch(d.schema, len(records))
	// One huge value in the last segment must not size this one.
	limit := 2 * len(records[0].Value)
	for i, width := range d.widths {
		if width > 0 {
			b.Columns[i].Data = make([]byte, 0, min(len(records)*min(width, limit), changelog.BatchBytes))
		}
	}
	return b
}

func (d *decoder) noteWidths(b *changelog.Batch) {
	for i := range d.widths {
		if size := len(b.Columns[i].Data); size > 0 && b.Len() > 0 {
			d.widths[i] = size/b.Len() + 1
		}
	}
}
