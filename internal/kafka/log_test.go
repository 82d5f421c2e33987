package kafka

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestSkipGapUnpacksNoMoreThanItsClientMay(t *testing.T) {
	b := start(t, "")
	client := connect(t, b, kgo.MaxDecompressBatchBytes(1<<10))
	topic, err := EnsureTopic(t.Context(), client, TopicSpec{Name: "t"})
	check(t, err)
	send(t, connect(t, b, kgo.ProducerBatchCompression(kgo.GzipCompression())), strings.Repeat("a", 1<<16))
	if next, err := SkipGap(t.Context(), client, topic, 0, 0); next != 0 || !errors.Is(err, kgo.ErrMaxDecompress) {
		t.Errorf("got offset %d, %v", next, err)
	}
}
