package sink

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"freshet/internal/kafka"
	testrig "freshet/testenv/rig"
)

// loans holds each test's borrowed cluster, so that all of its rigs see the same topics.
var loans sync.Map

// borrowedCluster returns the Apache Kafka that the tests were given, or nil if there is none.
func borrowedCluster(t testing.TB) *kafka.Cluster {
	if cluster, borrowed := loans.Load(t); borrowed {
		return cluster.(*kafka.Cluster)
	}
	brokers := testrig.Borrow(t)
	if brokers == nil {
		return nil
	}
	cluster := &kafka.Cluster{Brokers: brokers}
	loans.Store(t, cluster)
	t.Cleanup(func() { loans.Delete(t) })
	return cluster
}

// separateCluster gives a rig brokers that outlive it: Apache Kafka if it can be borrowed, or else fake ones.
func separateCluster(t *testing.T, o *rigOptions) {
	if o.cluster = borrowedCluster(t); o.cluster == nil {
		fakeCluster(t, o)
	}
}

// fakeCluster gives a rig three fake brokers that outlive it, and take faults.
func fakeCluster(t *testing.T, o *rigOptions) *kfake.Cluster {
	fake := must(kfake.NewCluster(kfake.NumBrokers(3)))(t)
	t.Cleanup(fake.Close)
	o.cluster = &kafka.Cluster{Brokers: fake.ListenAddrs()}
	return fake
}

// expireTopic deletes all of the test topic's records, as retention would.
func expireTopic(t *testing.T, cluster *kafka.Cluster) {
	client := must(cluster.Client())(t)
	defer client.Close()
	admin := kadm.NewClient(client)
	// Kafka does not delete records from a topic that is only compacted.
	policy := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}
	must(admin.AlterTopicConfigs(t.Context(), policy, testTopic))(t)
	ends := must(admin.ListEndOffsets(t.Context(), testTopic))(t).Offsets()
	eventually(t, func() error { return must(admin.DeleteRecords(t.Context(), ends))(t).Error() })
}
