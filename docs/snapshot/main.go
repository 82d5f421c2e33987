// Snapshot replaces a table's rows with those of a JSON Lines file.
//
// Usage: snapshot BROKER TOPIC FILE
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: snapshot BROKER TOPIC FILE")
	}
	id := rand.Text()
	if err := send(context.Background(), os.Args[1], os.Args[2], os.Args[3], id); err != nil {
		log.Fatal(err)
	}
	fmt.Println(id)
}

func send(ctx context.Context, broker, topic, path, id string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx, topic)
	if err = errors.Join(err, topics.Error()); err != nil {
		return err
	}
	partitions := len(topics[topic].Partitions)

	sent := kgo.AbortingFirstErrPromise(client)
	produce := func(partition int, header string, value []byte) {
		headers := []kgo.RecordHeader{{Key: header, Value: []byte(id)}}
		client.Produce(ctx, &kgo.Record{Partition: int32(partition), Headers: headers, Value: value}, sent.Promise())
	}
	rows, lines := 0, bufio.NewScanner(file)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		if row := bytes.TrimSpace(lines.Bytes()); len(row) > 0 {
			produce(rows%partitions, "freshet-snapshot", bytes.Clone(row))
			rows++
		}
	}
	// Without its end records, a snapshot that was cut short never takes effect.
	if err := errors.Join(lines.Err(), sent.Err()); err != nil {
		return err
	}
	for partition := range partitions {
		produce(partition, "freshet-snapshot-end", fmt.Appendf(nil, `{"rows": %d}`, rows))
	}
	return sent.Err()
}
