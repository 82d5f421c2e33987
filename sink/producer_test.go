package sink

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

// The client would abort such a transaction, and report success.
func TestNothingCommitsBeforeTheClientKnowsItsPartitions(t *testing.T) {
	broker := must(kafka.StartBroker(kafka.BrokerOptions{}))(t)
	defer broker.Close()
	p := must(newProducer(t.Context(), broker.Cluster(), "id", 1, 1<<20))(t)
	defer p.close()
	check(t, p.produce(&kgo.Record{Topic: "unknown", Value: []byte("x")}))
	defer time.AfterFunc(100*time.Millisecond, func() { p.fail(errStalled) }).Stop()
	if err := p.commit(); err == nil {
		t.Error("the commit succeeded")
	}
}
