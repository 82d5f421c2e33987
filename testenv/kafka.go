package testenv

import "github.com/twmb/franz-go/pkg/kgo"

// Record is a Kafka record to send. An empty key or value is sent as null.
type Record struct {
	Key, Value string
	Partition  int32
}

// Produce sends records to a topic that exists, and waits until it has them.
func (e *Env) Produce(topic string, records ...Record) {
	e.t.Helper()
	e.produce(topic, records, nil)
}

func (e *Env) produce(topic string, records []Record, headers []kgo.RecordHeader) {
	e.t.Helper()
	sent := make([]*kgo.Record, len(records))
	for i, r := range records {
		sent[i] = &kgo.Record{Topic: topic, Partition: r.Partition, Key: orNull(r.Key), Value: orNull(r.Value), Headers: headers}
	}
	e.check(e.kafka.ProduceSync(e.t.Context(), sent...).FirstErr())
}

func orNull(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}
