package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

// haltError is a finding in the topic that no retry can mend.
type haltError struct{ reason string }

func (e *haltError) Error() string { return e.reason }

func halt(format string, args ...any) error { return &haltError{fmt.Sprintf(format, args...)} }

func halts(err error) bool {
	_, ok := errors.AsType[*haltError](err)
	return ok
}

// connect fences the last producer, learns from the topic what became of its
// last transaction, and starts a new session.
func (w *worker) connect(ctx context.Context) error {
	cluster := w.manager.Cluster
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	topic, err := kafka.LookupTopic(ctx, client, w.Config.Topic)
	if errors.Is(err, kafka.ErrNoTopic) {
		return fmt.Errorf("%w; once it is created again, the sink publishes the whole table to it", err)
	} else if err != nil {
		return err
	}
	if topic.ID != w.point.TopicID && topic.ID != [16]byte{} && w.point.TopicID != [16]byte{} {
		w.startOver(topic)
	}

	id := w.point.transactionalID(cluster)
	if cluster.Embedded {
		// That broker leaves a transaction that was open at a crash with no abort
		// marker, which would hide later commits under the same id.
		id += "-" + w.startID
	}
	if old := w.point.TransactionID; old != "" && old != id {
		// An id under an earlier prefix may be out of reach. Its transaction then
		// times out, and account cannot read past it until it has.
		if err := fence(ctx, client, old); err != nil && !kafka.IsDenied(err) {
			return err
		}
	}
	producer, err := newProducer(ctx, cluster, id, len(w.point.Cursors), kafka.BatchLimit(ctx, client, topic.Name, bufferedBytes))
	if err != nil {
		return err
	}
	session := randomName()
	if w.point.Republish {
		w.point.TransactionID, w.point.Session = id, session
		if err = w.save(); err == nil { // so that the next process can fence this producer
			err = w.republish(ctx, client, topic, producer)
		}
	} else {
		err = w.account(ctx, client, topic)
	}
	if err == nil {
		w.point.TopicID, w.point.TransactionID, w.point.Session = topic.ID, id, session
		err = w.save()
	}
	if err != nil {
		producer.close(false)
		return err
	}
	w.producer = producer
	return nil
}

// startOver forgets a topic that was deleted, in favour of its namesake.
func (w *worker) startOver(topic kafka.Topic) {
	w.logger.Warn("the sink's topic was created anew; publishing the whole table again")
	w.point.TopicID, w.point.Cursors = topic.ID, make([]cursor, topic.Partitions)
	w.point.From, w.point.To, w.point.Label, w.point.Snapshot = position{}, position{}, 0, true
	w.progress.reached(position{})
}

// account moves each cursor to the end of its partition, and settles what it was
// sending. Partitions are judged one by one, because a commit can tear.
func (w *worker) account(ctx context.Context, client *kgo.Client, topic kafka.Topic) error {
	logs, err := kafka.Logs(ctx, client, topic)
	if err != nil {
		return err
	}
	if len(logs) < len(w.point.Cursors) {
		return halt("topic %s has lost partitions", topic.Name)
	}
	for i := range w.point.Cursors {
		if err := w.accountFor(ctx, logs[i], &w.point.Cursors[i]); err != nil {
			return err
		}
	}
	if !w.point.begun() {
		// Nobody has seen any of that version, so a newer one will do.
		w.point.To = position{}
	}
	return nil
}

func (w *worker) accountFor(ctx context.Context, p kafka.Log, at *cursor) error {
	if p.End < at.Offset {
		return halt("%s ends at offset %d, though the sink has seen it reach %d, so the topic has lost records", p, p.End, at.Offset)
	}
	own, version := []byte(w.point.Identity+"/"), strconv.FormatUint(uint64(w.point.label()), 10)
	var found int64
	err := p.Read(ctx, at.Offset, func(record *kgo.Record) error {
		session, mine := bytes.CutPrefix(header(record, writerHeader), own)
		if !mine {
			return nil
		}
		if found++; found > at.Sending || string(session) != w.point.Session || string(header(record, versionHeader)) != version {
			return halt("%s@%d is a record of this sink (version %s) that this data directory did not send, so the directory "+
				"was restored from an older copy, or a second copy is running", p, record.Offset, header(record, versionHeader))
		}
		return nil
	})
	if err != nil {
		return err
	}
	// One record proves the commit; compaction may have taken the others. With
	// none, a sink of upserts can safely say the same again. The cursor may be at the
	// marker of the transaction before, hence the one.
	if found > 0 {
		at.Sent += at.Sending
		w.progress.committed(at.Sending)
	} else if at.Sending > 0 && p.Start > at.Offset+1 && !w.Config.Format.upserts() {
		return halt("%s has expired up to offset %d, so there is no telling whether version %s arrived", p, p.Start, version)
	}
	at.Offset, at.Sending = p.End, 0
	return nil
}

func header(record *kgo.Record, key string) []byte {
	for _, h := range record.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}
