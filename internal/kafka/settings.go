package kafka

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Settings are a topic's settings by Kafka's names, including those that it takes from the broker.
type Settings map[string]string

// TopicSettings asks the cluster for a topic's settings. That needs DESCRIBE_CONFIGS,
// which a user who reads or writes the topic may lack.
func TopicSettings(ctx context.Context, client *kgo.Client, topic string) (Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	settings := Settings{}
	for _, resource := range described {
		if resource.Err != nil {
			err = resource.Err
		}
		for _, config := range resource.Configs {
			settings[config.Key] = config.MaybeValue()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings of topic %s: %w", topic, Explain(err, "DESCRIBE_CONFIGS on topic "+topic))
	}
	return settings, nil
}

// Compacted reports whether Kafka deletes a record once a later one has its key.
func (s Settings) Compacted() bool { return strings.Contains(s["cleanup.policy"], "compact") }

// Number returns a numeric setting, and whether the cluster gave it.
func (s Settings) Number(name string) (int64, bool) {
	n, err := strconv.ParseInt(s[name], 10, 64)
	return n, err == nil
}

// BatchLimit returns the size of the largest batch worth sending to a topic, up to
// most. A client that may not read the topic's settings assumes Kafka's default.
func BatchLimit(ctx context.Context, client *kgo.Client, topic string, most int32) int32 {
	const least, withinDefault = 512, 1_000_000
	settings, _ := TopicSettings(ctx, client, topic)
	if limit, known := settings.Number("max.message.bytes"); known {
		return int32(min(max(limit, least), int64(most)))
	}
	return withinDefault
}
