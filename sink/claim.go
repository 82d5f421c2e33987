package sink

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// claim is a process's right to write a sink's topic. Of two copies of a data
// directory, the last to make its claim has it.
//
// It is the producer epoch of a transactional id under which nothing is ever written.
// The epoch of the sink's real producer would not do: Kafka also raises that when a
// transaction times out, and a sink must outlast that but not a twin.
type claim struct {
	id       string // empty until the claim is made
	producer int64
	epoch    int16
}

// claimSuffix makes the id of a claim from that of the producer.
const claimSuffix = "-claim"

// errFenced is wrapped by the error of a sink that has given way to another copy.
var errFenced = &haltError{"another copy of this data directory has taken over the sink's topic, so this one is fenced"}

// assert makes the claim if this process has not yet, and otherwise checks it.
func (c *claim) assert(ctx context.Context, client *kgo.Client, id string) error {
	if c.id != "" {
		_, err := c.check(ctx, client)
		return err
	}
	granted, err := fence(ctx, client, id)
	if err == nil {
		*c = claim{id, granted.ProducerID, granted.ProducerEpoch}
	}
	return err
}

// check returns errFenced if another process has made a claim since. It reports whether
// this one is sure to stand: a broker before Kafka 3.0 does not say, and any forgets an
// id that has been idle for a week.
func (c *claim) check(ctx context.Context, client *kgo.Client) (sure bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{c.id}
	response, _ := request.RequestWith(ctx, client) // no answer leaves it unsure
	if response == nil || len(response.TransactionStates) != 1 || response.TransactionStates[0].ErrorCode != 0 {
		return false, nil
	}
	if last := response.TransactionStates[0]; last.ProducerID != c.producer || last.ProducerEpoch != c.epoch {
		return false, errFenced
	}
	return true, nil
}

// giveUp closes the producer, and leaves its open transaction to the next. If ctx has
// ended there may be none soon, so it aborts that for the sake of consumers, unless this
// would fence a successor.
func (w *worker) giveUp(ctx context.Context) {
	p := w.producer
	if ctx.Err() != nil && p.open {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		if _, err := w.claim.check(ctx, p.client); err == nil {
			_, _ = fence(ctx, p.client, p.id) // otherwise the transaction times out
		}
	}
	p.close()
	w.producer = nil
}
