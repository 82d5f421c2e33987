package sink

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

// framingBytes is room for a record's headers and its batch's.
const framingBytes = 400

// batchLimit is what a sink knows of its topic's max.message.bytes. If it may not read
// that setting, it starts from a guess and learns from the batches that are refused.
type batchLimit struct {
	kafka.BatchLimit
	// oversized says that some record exceeds the guess. The client would refuse it unasked,
	// so the client is given no limit, and the producer cuts the batches itself.
	oversized bool
}

// learn reports whether an error may come from a wrong guess, which it has then corrected.
func (l *batchLimit) learn(err error) bool {
	refused, ok := errors.AsType[*tooLargeError](err)
	switch {
	case !ok || l.Known || refused.exceedsBuffer():
		return false
	case refused.size()+framingBytes <= int(l.Bytes): // so Kafka refused a batch that was within the guess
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
