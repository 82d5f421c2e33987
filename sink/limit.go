package sink

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

const (
	// framingBytes is room for a record's headers and its batch's.
	framingBytes = 400
	// usualBatchBytes bounds batches while no record needs more. Larger ones only cost memory.
	usualBatchBytes = 1 << 20
)

// batchLimit is what a sink knows of its topic's max.message.bytes. If it may not read
// that setting, it starts from a guess and learns from the batches that are refused.
type batchLimit struct {
	kafka.BatchLimit
	// oversized says that some record exceeds the guess or the usual batch.
	oversized bool
}

// forClient returns the size at which the client is to cut batches. It also refuses any larger record
// without asking Kafka. So if a record exceeds a guess, the producer has to cut the batches itself.
func (l *batchLimit) forClient() (bytes int32, producerCuts bool) {
	switch {
	case !l.oversized:
		return min(l.Bytes, usualBatchBytes), false
	case l.Known:
		return l.Bytes, false
	}
	return bufferedBytes, true
}

// learn reports whether an error may come from the sink's own choice of batches, which it has then corrected.
func (l *batchLimit) learn(err error) bool {
	refused, ok := errors.AsType[*tooLargeError](err)
	switch {
	case !ok || refused.exceedsBuffer():
		return false
	case !l.Known && refused.size()+framingBytes <= int(l.Bytes): // so Kafka refused a batch that was within the guess
		return l.Lower()
	case !l.oversized:
		l.oversized = true
		return true
	}
	return false
}

// tooLargeError is the refusal of a batch for its size. It names the batch's first record.
type tooLargeError struct {
	record *kgo.Record
	cause  error
}

func (e *tooLargeError) size() int { return len(e.record.Key) + len(e.record.Value) }

func (e *tooLargeError) exceedsBuffer() bool { return e.size()+framingBytes > bufferedBytes }

func (e *tooLargeError) Unwrap() error { return e.cause }

func (e *tooLargeError) Error() string {
	start := fmt.Sprintf("the record with key %s has %d bytes", showKey(e.record.Key), e.size())
	if e.exceedsBuffer() {
		return fmt.Sprintf("%s, and a sink sends at most %d MiB in one; shorten the row", start, bufferedBytes>>20)
	}
	return fmt.Sprintf("%s; raise max.message.bytes on topic %s, or shorten the row: %v", start, e.record.Topic, e.cause)
}

// showKey returns the start of a record's key, as text.
func showKey(key []byte) string {
	switch {
	case key == nil:
		return "null"
	case key[0] != '{':
		return fmt.Sprintf("%.100q", key)
	}
	return fmt.Sprintf("%.200s", key)
}
