package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoTopic is wrapped by the error for a topic that does not exist.
var ErrNoTopic = errors.New("does not exist")

// Topic is what the cluster says of a topic.
type Topic struct {
	Name       string
	ID         [16]byte // differs once the topic is recreated; zero before Kafka 2.8
	Partitions int32
	leaders    []int32 // by partition
}

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name       string
	Partitions int32 // 0 means 1
	Compacted  bool
}

// CheckTopicName returns an error if Kafka does not allow the name.
func CheckTopicName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || name == "." || name == ".." || len(name) > 249 || strings.Trim(name, allowed) != "" {
		return fmt.Errorf("%q is not a topic name: use 1 to 249 letters, digits, dots, underscores and hyphens", name)
	}
	return nil
}

// LookupTopic asks a broker, never a cache, about a topic. If there is none,
// the error wraps ErrNoTopic.
func LookupTopic(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	found, err := describeTopic(ctx, client, name, false)
	if err != nil {
		return Topic{}, err
	}
	topic := Topic{Name: name, ID: found.TopicID, Partitions: int32(len(found.Partitions)), leaders: make([]int32, len(found.Partitions))}
	for _, p := range found.Partitions {
		if p.Partition >= 0 && p.Partition < topic.Partitions {
			topic.leaders[p.Partition] = p.Leader
		}
	}
	return topic, nil
}

func describeTopic(ctx context.Context, client *kgo.Client, name string, operations bool) (*kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &name}}, operations
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		if len(response.Topics) != 1 || response.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return nil, fmt.Errorf("topic %s %w", name, ErrNoTopic)
		}
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("look up topic %s: %w", name, Explain(err, "DESCRIBE on topic "+name))
	}
	return &response.Topics[0], nil
}

// EnsureTopic returns the topic, which it creates if there is none. An existing
// topic is left as it is, whatever the spec says.
func EnsureTopic(ctx context.Context, client *kgo.Client, spec TopicSpec) (Topic, error) {
	if err := CheckTopicName(spec.Name); err != nil {
		return Topic{}, err
	}
	topic, err := LookupTopic(ctx, client, spec.Name)
	if !errors.Is(err, ErrNoTopic) {
		return topic, err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	var configs map[string]*string
	if spec.Compacted {
		configs = map[string]*string{"cleanup.policy": kadm.StringPtr("compact")}
	}
	_, err = kadm.NewClient(client).CreateTopic(ctx, max(spec.Partitions, 1), -1, configs, spec.Name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return Topic{}, fmt.Errorf("create topic %s: %w", spec.Name, Explain(err, "CREATE on topic "+spec.Name))
	}
	// The news takes a moment to reach every broker.
	for {
		topic, err = LookupTopic(ctx, client, spec.Name)
		if !errors.Is(err, ErrNoTopic) && !kerr.IsRetriable(err) {
			return topic, err
		}
		select {
		case <-ctx.Done():
			return Topic{}, err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
