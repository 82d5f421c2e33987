package rig

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed Follow.java
var followSource []byte

// Follower reads topics as they are written, with Kafka's own Java consumer, read-committed.
type Follower struct {
	consumer *process
	finish   io.Writer
	output   string // a file
}

// Follow returns once a consumer is reading the topics from offset 0. It ends when the cluster closes.
func (k *Kafka) Follow(ctx context.Context, topics ...string) (*Follower, error) {
	if _, err := exec.LookPath("javac"); err != nil {
		return nil, fmt.Errorf("a JDK is %w", ErrMissing)
	}
	java, err := KafkaJars.Java()
	if err != nil {
		return nil, err
	}
	source := filepath.Join(k.dir, "Follow.java")
	if err := os.WriteFile(source, followSource, 0o600); err != nil {
		return nil, err
	}
	output, err := os.CreateTemp(k.dir, "followed-")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	input, finish, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	k.cleanups = append(k.cleanups, func() { _ = finish.Close() })
	consumer := k.process("follower", slices.Concat([]string{"java"}, java, []string{source, strings.Join(k.Brokers, ",")}, topics)...)
	consumer.stdin, consumer.stdout = input, output
	if err := consumer.start(); err != nil {
		return nil, err
	}
	return &Follower{consumer, finish, output.Name()}, consumer.await(ctx, func(context.Context) error {
		info, err := output.Stat()
		if err == nil && info.Size() == 0 {
			err = errors.New("it has not found its topics")
		}
		return err
	})
}

// Finish reads on to the topics' present ends. It returns each topic's records, as lines
// of the form PARTITION|HEADERS|VALUE.
func (f *Follower) Finish() (map[string][]string, error) {
	_, _ = f.finish.Write([]byte{'\n'}) // if it has ended already, wait says why
	if err := f.consumer.wait(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(f.output)
	records := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		if topic, record, found := strings.Cut(line, "|"); found {
			records[topic] = append(records[topic], record)
		}
	}
	return records, err
}
