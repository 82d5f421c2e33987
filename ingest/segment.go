package ingest

import (
	"bytes"
	"encoding/hex"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/changelog"
)

const (
	headerSnapshot    = "freshet-snapshot"
	headerSnapshotEnd = "freshet-snapshot-end"
	arrowContentType  = "application/vnd.apache.arrow.stream"
)

// An event's position orders it among those of its key. The lowest bit tells
// apart the two events of one record. Above it, an ordinary record has its
// number in the order of arrival. A snapshot's row outlives the session, so it
// has its offset and then its partition.
const (
	partitionBits = 15
	maxPartitions = 1 << partitionBits
)

func snapshotPosition(r *kgo.Record) int64 {
	return (r.Offset<<partitionBits | int64(r.Partition)) << 1
}

func splitSnapshotPosition(position int64) (partition int32, offset int64) {
	return int32(position >> 1 & (maxPartitions - 1)), position >> (1 + partitionBits)
}

type segmentKind uint8

const (
	segmentChanges  segmentKind = iota // ordinary records
	segmentRows                        // rows of one snapshot
	segmentEnd                         // one end record
	segmentTruncate                    // one truncate event
)

// segment is a run of decoded records of one kind, from one partition.
type segment struct {
	kind      segmentKind
	snapshot  string // of segmentRows and segmentEnd
	partition int32
	next      int64     // the offset after its last record
	count     int64     // records, not counting transaction markers
	time      time.Time // of its first record
	size      int64     // bytes of memory

	events  *changelog.Batch
	partial partialRows
	// In a snapshot, and with ON_ERROR = 'stop', a rejection makes the records
	// after it moot, and they are not decoded.
	rejections []Rejection
	rejectedAt time.Time // the time of the last rejected record

	announced int64 // segmentEnd: the rows of the whole snapshot
	noted     bool  // segmentEnd: its partition waits at it
	reserved  int64 // bytes taken from the memory budget

	// The records are kept where they may yet be rejected. Record i has the
	// number arrival+i.
	records []*kgo.Record
	arrival int64
}

// classify returns what a record's headers make it.
func classify(r *kgo.Record) (kind segmentKind, snapshot []byte) {
	for i := range r.Headers {
		switch h := &r.Headers[i]; h.Key {
		case headerSnapshotEnd:
			return segmentEnd, h.Value
		case headerSnapshot:
			kind, snapshot = segmentRows, h.Value
		}
	}
	return kind, snapshot
}

// snapshotID returns a header's value as text: itself, or else in hexadecimal.
func snapshotID(value []byte) string {
	if utf8.Valid(value) {
		return string(value)
	}
	return hex.EncodeToString(value)
}

// readEnd decodes an end record.
func (s *segment) readEnd(r *kgo.Record) {
	s.count = 1
	fields := newObject("rows", "replace_by", "values")
	err := fields.parse(r.Value)
	switch rows := fields.tokens[0]; {
	case err == nil && !(fields.tokens[1].isNull() && fields.tokens[2].isNull()):
		s.rejections = []Rejection{newRejection(r, `"replace_by" is not supported; a snapshot replaces the whole table`)}
	case err != nil || rows.kind != tokenSmall || rows.scale != 0 || rows.digits < 0 || fields.count != fields.present():
		s.rejections = []Rejection{newRejection(r, `the value of an end record must be {"rows": N}, not `+excerpt(r.Value))}
	default:
		s.announced = rows.digits
	}
}

func newRejection(r *kgo.Record, reason string) Rejection {
	return Rejection{
		Partition: r.Partition, Offset: r.Offset, Reason: reason,
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), At: time.Now(),
	}
}

func (s *segment) measure() {
	const overhead = 200 // of a segment, a vector, a record or a rejection
	size := overhead
	if s.events != nil {
		size += s.events.Size() + overhead*len(s.events.Columns)
	}
	for _, r := range s.records {
		size += overhead + len(r.Key) + len(r.Value)
	}
	for _, r := range s.rejections {
		size += overhead + len(r.Reason) + len(r.Key) + len(r.Value)
	}
	s.size = int64(size)
}
