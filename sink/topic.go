package sink

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
)

const (
	existingHint = "use a new topic, or add EXISTING_RECORDS = 'keep' to publish the whole table after them"
	lossHint     = "or add LOSSY_TOPIC = 'allow' if no consumer needs those records"
)

func (o Options) topicSpec() kafka.TopicSpec {
	return kafka.TopicSpec{Name: o.Topic, Partitions: o.Partitions, Compacted: o.Format.upserts(), TopicOptions: o.TopicOptions}
}

// firstCheckpoint creates the topic if it is missing, checks that it suits the sink,
// and returns the checkpoint of a sink that has yet to write to it.
func (w *worker) firstCheckpoint(ctx context.Context) (checkpoint, error) {
	cluster := w.manager.config.Cluster
	client, err := cluster.Client()
	if err != nil {
		return checkpoint{}, err
	}
	defer client.Close()
	topic, err := kafka.EnsureTopic(ctx, client, w.Options.topicSpec())
	if err != nil {
		return checkpoint{}, err
	}
	if err := w.checkTopic(ctx, client, topic); err != nil {
		return checkpoint{}, err
	}
	ends, err := kafka.ListOffsets(ctx, client, topic, kafka.LastStable)
	if err != nil {
		return checkpoint{}, err
	}
	point := checkpoint{Format: checkpointFormat, Identity: randomName(), TopicID: topic.ID}
	if cluster.SASL != nil || cluster.TLS != nil {
		// Any other failure is for the running sink to retry.
		if _, err := fence(ctx, client, point.transactionalID(cluster)); kafka.IsDenied(err) {
			return checkpoint{}, err
		}
	}
	for _, end := range ends {
		point.Cursors = append(point.Cursors, cursor{Offset: end})
	}
	return point, nil
}

func (w *worker) checkTopic(ctx context.Context, client *kgo.Client, topic kafka.Topic) error {
	if err := kafka.CheckACL(ctx, client, topic.Name, kmsg.ACLOperationWrite, kmsg.ACLOperationRead); err != nil {
		return err
	}
	settings, err := kafka.TopicSettings(ctx, client, topic.Name)
	switch {
	case kafka.IsDenied(err): // that ACL is optional
		w.logger.Warn("cannot check that the topic's cleanup policy suits the sink", "error", err)
	case err != nil:
		return err
	default:
		if err := w.Options.checkCleanup(settings, "on the topic"); err != nil {
			return err
		}
	}
	if err := w.Options.topicSpec().CheckExisting(topic, settings); err != nil || w.Options.KeepExisting {
		return err
	}
	return checkEmpty(ctx, client, topic)
}

// checkCleanup fails if a topic with these settings would refuse the sink's records, or
// delete some that are needed to arrive at the table. Where says where to change a setting.
//
// Events may expire: consumers of events expect to read them within the topic's retention.
func (o Options) checkCleanup(settings kafka.Settings, where string) error {
	switch {
	case settings.Compacted() && (o.Format == Arrow || !o.Keyed):
		return fmt.Errorf("this sink's records have no key, so Kafka would refuse them on the compacted topic %s; set cleanup.policy=delete %s", o.Topic, where)
	case o.AllowLoss:
	case settings.Compacted() && !o.Format.upserts():
		return fmt.Errorf("compaction of topic %s would delete all but the last event of each key; set cleanup.policy=delete %s, %s", o.Topic, where, lossHint)
	case settings.Expires() && o.Format.upserts():
		return fmt.Errorf("the retention of topic %s would delete the only record of each row that does not change; set cleanup.policy=compact %s, %s", o.Topic, where, lossHint)
	}
	return nil
}

// checkEmpty refuses a topic that holds a committed record. The sink would never
// retract it, so the topic would not add up to the table.
func checkEmpty(ctx context.Context, client *kgo.Client, topic kafka.Topic) error {
	logs, err := kafka.Logs(ctx, client, topic)
	for i := 0; i < len(logs) && err == nil; i++ {
		err = logs[i].Read(ctx, 0, func(*kgo.Record) error {
			return fmt.Errorf("topic %s already holds records, which this sink would never update or delete; %s", topic.Name, existingHint)
		})
	}
	return err
}
