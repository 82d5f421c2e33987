package ingest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *rig) keptRejections() (first, count, discarded int64) {
	r.check(scanRejections(r.manager.config.State, r.definition.ID, func(x storedRejection) error {
		if count++; count == 1 {
			first = x.Offset
		}
		return nil
	}))
	discarded, err := r.manager.DiscardedRejections(r.definition.ID)
	r.check(err)
	return first, count, discarded
}

func TestTheOldestRejectionsAreDiscardedAndCounted(t *testing.T) {
	for _, c := range []struct{ records, bytes int }{{maxRejections * 6 / 10, 1}, {3, maxRejectionBytes / 7}} {
		r := newRig(t, "ID int key, V int").create()
		producer := r.client(kgo.ProducerBatchMaxBytes(maxKeptRecord), kgo.MaxBufferedRecords(c.records))
		send := func(records int) {
			texts := make([]string, records)
			for i := range texts {
				texts[i] = strings.Repeat("x", c.bytes)
			}
			r.produce(producer, 0, kgo.RecordHeader{}, texts...)
			r.check(r.catchUp())
		}
		send(c.records)
		if _, count, discarded := r.keptRejections(); count != int64(c.records) || discarded != 0 {
			t.Fatalf("within the limits, %d are kept and %d discarded", count, discarded)
		}
		r.restart()
		send(c.records)
		first, count, discarded := r.keptRejections()
		if discarded == 0 || first != discarded || count+discarded != int64(2*c.records) || count < int64(c.records) {
			t.Fatalf("of %d, %d are kept from offset %d, and %d discarded", 2*c.records, count, first, discarded)
		}
		_, err := r.manager.Purge(r.ctx, r.definition.ID, time.Time{})
		r.check(err)
		send(c.records)
		if _, count, after := r.keptRejections(); count != int64(c.records) || after != discarded {
			t.Fatalf("after a purge, %d are kept and %d more discarded", count, after-discarded)
		}
	}
}

func TestTheOldestOfTooManyOpenSnapshotsIsAbandoned(t *testing.T) {
	r := newRig(t, "ID int key, V int").create()
	var want []string
	for i := range maxOpenSnapshots + 1 {
		r.sendRows(fmt.Sprint(i), 0, kv(i, i))
		want = append(want, fmt.Sprintf("%d=OPEN", i))
	}
	want[0] = "0=ABANDONED 64 newer snapshots"
	r.check(r.catchUp())
	r.wantSnapshots(want...)
}

func TestARecordThatIsTooLargeIsRejectedAndAbridged(t *testing.T) {
	s := newDecoder(define(t, "ID int key")).decode([]*kgo.Record{{Value: make([]byte, maxRecordBytes+1)}}, 0)[0]
	kept := s.rejections[0].abridged()
	if !strings.Contains(kept.Reason, "larger than 64 MiB") || len(kept.Value) != keptStart || kept.Key != nil || !kept.Bodiless {
		t.Errorf("kept %d bytes, because %s", len(kept.Value), kept.Reason)
	}
}

func TestABatchThatUnpacksTooFarHaltsTheTable(t *testing.T) {
	r := newRig(t, "ID int key, V int")
	r.cluster = new(r.brokers)
	r.cluster.Options = []kgo.Opt{kgo.MaxDecompressBatchBytes(1 << 16)} // to spare the memory
	r.create()
	r.send(0, kv(1, 1))
	r.produce(r.client(kgo.ProducerBatchCompression(kgo.ZstdCompression())), 0, kgo.RecordHeader{}, fmt.Sprintf(`{"id":2%*s}`, 1<<17, ""))
	r.wantFailure("RESET OFFSETS TO (0 = 2)")
	if rows := r.rows(); len(rows) != 1 {
		t.Errorf("the record before the batch gave %q", rows)
	}
}
