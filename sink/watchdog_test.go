package sink

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestWatchdogCountsAcknowledgementsAndThrottles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, fail := context.WithCancelCause(t.Context())
		defer fail(nil)
		w := newWatchdog(stallTimeout, fail)
		acknowledge := func() { w.OnProduceBatchWritten(kgo.BrokerMetadata{}, testTopic, 0, kgo.ProduceBatchMetrics{}) }
		acknowledge()
		time.Sleep(time.Hour) // nothing is expected

		defer w.watch()()
		for range 10 {
			time.Sleep(stallTimeout - time.Second)
			acknowledge()
		}
		w.OnBrokerThrottle(kgo.BrokerMetadata{}, time.Minute, true)
		acknowledge()
		w.watch()() // the end of an inner wait leaves the outer one watched
		time.Sleep(time.Minute + stallTimeout - time.Second)
		check(t, context.Cause(ctx))

		time.Sleep(2 * time.Second)
		wantError(t, context.Cause(ctx), "no answer from Kafka in 20s")
	})
}
