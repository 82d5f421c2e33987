package embedded

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

func TestEmbeddedBrokersSettingsAreThoseInForce(t *testing.T) {
	client := connect(t, start(t, ""))
	for name, own := range map[string]kafka.Settings{"inherits": nil, "expires": {"retention.ms": "1000"}} {
		_, err := kafka.EnsureTopic(t.Context(), client, kafka.TopicSpec{Name: name, TopicOptions: kafka.TopicOptions{TopicSettings: own}})
		check(t, err)
		settings, err := kafka.TopicSettings(t.Context(), client, name)
		check(t, err)
		if limit, _ := settings.Number("max.message.bytes"); limit != maxBatchBytes || settings.Expires() != (own != nil) {
			t.Errorf("topic %s has the settings %v", name, settings)
		}
	}
}

func TestTopics(t *testing.T) {
	ctx, client := t.Context(), connect(t, start(t, ""))
	if _, err := kafka.LookupTopic(ctx, client, "t"); !errors.Is(err, kafka.ErrNoTopic) {
		t.Errorf("got %v, want kafka.ErrNoTopic", err)
	}
	for _, spec := range []kafka.TopicSpec{{Name: "t", Partitions: 3, Compacted: true}, {Name: "t", Partitions: 5}} {
		topic, err := kafka.EnsureTopic(ctx, client, spec)
		check(t, err)
		settings, err := kafka.TopicSettings(ctx, client, "t")
		check(t, err)
		if topic.Partitions != 3 || !settings.Compacted() {
			t.Errorf("after %+v: %d partitions, compacted: %v", spec, topic.Partitions, settings.Compacted())
		}
	}
	for _, name := range []string{"", "..", "a/b", "a b", "é"} {
		if _, err := kafka.EnsureTopic(ctx, client, kafka.TopicSpec{Name: name}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOffsetsAroundTransactions(t *testing.T) {
	ctx, b := t.Context(), start(t, "")
	client := connect(t, b)
	topic, err := kafka.EnsureTopic(ctx, client, kafka.TopicSpec{Name: "t"})
	check(t, err)
	send(t, client, "plain")
	aborted := begin(t, b, "a", "aborted")
	begin(t, b, "b", "open")
	check(t, aborted.EndTransaction(ctx, kgo.TryAbort))

	for at, want := range map[int64]int64{kafka.Earliest: 0, kafka.LastStable: 2, 0: 0, time.Now().Add(time.Hour).UnixMilli(): 2} {
		if got, err := kafka.StartOffsets(ctx, client, topic, at); err != nil || got[0] != want {
			t.Errorf("start at %d: got %v, %v, want %d", at, got, err, want)
		}
	}
}
