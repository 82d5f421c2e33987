package sink

import (
	"bytes"
	"context"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/changelog"
	"freshet/internal/kafka"
	"freshet/internal/table"
	"freshet/internal/types"
)

// republish takes the place of account after Manager.Republish. It moves the cursors to
// the end of the topic and makes the table's whole contents the next change, under a
// version above any that the topic has seen.
//
// A sink of upserts first deletes the keys that it once published and the table lacks, so
// that the topic adds up to the table again. Both steps must be of one version, so it starts
// over after any failure until the contents are out; saying an upsert twice does no harm.
// Other formats cannot take anything back, and say the contents exactly once more.
func (w *worker) republish(ctx context.Context, client *kgo.Client, topic kafka.Topic, p *producer) error {
	logs, err := kafka.Logs(ctx, client, topic)
	if err != nil {
		return err
	}
	point := &w.point
	logs = logs[:min(len(logs), len(point.Cursors))]
	to := w.manager.newest(w)
	if w.pins[to.at] == nil {
		w.pins[to.at] = to
	} else {
		to.release()
	}
	point.Label = point.label()
	point.From, point.To, point.Snapshot, point.KeySchema = position{}, to.at, true, 0
	w.progress.reached(position{})
	if w.unique != nil {
		w.unique.forget()
		if err := w.unique.advance(ctx, nil, w.pins[to.at]); err != nil {
			return err
		}
	}
	ends := make([]int64, len(logs))
	if w.Config.Format.upserts() {
		ends, err = w.deleteStrays(ctx, logs, p)
	} else {
		for i := 0; i < len(logs) && err == nil; i++ {
			err = w.readOwn(ctx, logs[i], point.Cursors[i].Offset, func(*kgo.Record) error { return nil })
		}
	}
	if err != nil {
		return err
	}
	point.Cursors, point.Republish = point.Cursors[:len(logs)], w.Config.Format.upserts()
	for i, log := range logs {
		point.Cursors[i] = cursor{Offset: max(log.End, ends[i])}
	}
	w.logger.Warn("publishing the whole table again", "version", point.label())
	return nil
}

// readOwn visits the sink's records in a partition, and raises its label to theirs.
func (w *worker) readOwn(ctx context.Context, log kafka.Log, from int64, visit func(*kgo.Record) error) error {
	own := []byte(w.point.Identity + "/")
	return log.Read(ctx, from, func(record *kgo.Record) error {
		if !bytes.HasPrefix(header(record, writerHeader), own) {
			return nil
		}
		if version, err := strconv.ParseUint(string(header(record, versionHeader)), 10, 63); err == nil {
			w.point.Label = max(w.point.Label, table.Version(version))
		}
		return visit(record)
	})
}

// A mention is a row that says where a key was seen: the key, an offset, and the partition
// in which the key is then live, or -1. The table's keys come after every offset.
func mentionSchema() []types.Type {
	return []types.Type{types.Of(types.Varchar), types.Integer(), types.Integer()}
}

func mention(b *changelog.Batch, key []byte, offset int64, liveIn int32) {
	b.Columns[0].AppendString(string(key))
	b.Columns[1].AppendInt(offset)
	b.Columns[2].AppendInt(int64(liveIn))
	b.Weights = append(b.Weights, 1)
}

// deleteStrays commits a tombstone for each of the sink's keys that is live in the topic
// and absent from point.To. It returns where they end in each partition.
func (w *worker) deleteStrays(ctx context.Context, logs []kafka.Log, p *producer) ([]int64, error) {
	to := w.pins[w.point.To]
	if err := w.useColumns(unite(nil, to)); err != nil {
		return nil, err
	}
	if err := w.register(ctx); err != nil {
		return nil, err
	}
	mentions := changelog.Chain(w.topicMentions(ctx, logs), w.tableMentions(to).Until(ctx))
	var last *kgo.Record // the tombstone that the current key needs so far
	var key []byte
	var s *stamp
	settle := func() error {
		if last == nil {
			return nil
		}
		defer p.expectProgress()()
		return p.produce(last)
	}
	err := changelog.Sort(w.manager.Memory, mentionSchema(), changelog.Ascending(0, 1), mentions)(func(b *changelog.Batch) error {
		if s == nil { // the topic has been read, so the label is final
			s = w.encoder.stamp(&w.point)
		}
		for i := range b.Len() {
			if next := b.Columns[0].Bytes(i); !bytes.Equal(next, key) {
				if err := settle(); err != nil {
					return err
				}
				key = bytes.Clone(next)
			}
			if last = nil; b.Columns[2].Ints[i] >= 0 {
				last = &kgo.Record{Topic: w.Config.Topic, Partition: int32(b.Columns[2].Ints[i]), Key: key, Headers: s.headers}
			}
		}
		return nil
	})
	if err == nil {
		err = settle()
	}
	if err != nil || !p.open {
		return p.ends, err
	}
	if err := p.flush(); err != nil {
		return nil, err
	}
	return p.commit()
}

func (w *worker) topicMentions(ctx context.Context, logs []kafka.Log) changelog.Stream {
	return func(emit changelog.Emit) error {
		b := changelog.NewBatch(mentionSchema(), 0)
		for _, log := range logs {
			err := w.readOwn(ctx, log, 0, func(record *kgo.Record) error {
				liveIn := record.Partition
				if record.Value == nil {
					liveIn = -1
				}
				if mention(b, record.Key, record.Offset, liveIn); !b.Full() {
					return nil
				}
				full := b
				b = changelog.NewBatch(mentionSchema(), 0)
				return emit(full)
			})
			if err != nil {
				return err
			}
		}
		return changelog.Batches(b)(emit)
	}
}

func (w *worker) tableMentions(to *contents) changelog.Stream {
	return func(emit changelog.Emit) error {
		s := w.encoder.stamp(&w.point)
		return difference(w.manager.Memory, nil, to, w.columns)(func(rows *changelog.Batch) error {
			changes, records := make([]change, rows.Len()), make([]kgo.Record, rows.Len())
			for i := range changes {
				changes[i].before = row{rows, i} // a delete has the key and no value
			}
			w.encoder.encode(records, changes, s)
			b := changelog.NewBatch(mentionSchema(), len(records))
			for i := range records {
				mention(b, records[i].Key, math.MaxInt64, -1)
			}
			return emit(b)
		})
	}
}
