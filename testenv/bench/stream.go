package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	streamedOrders = 2_000_000
	streamingLag   = "TARGET_LAG = '1 second'"

	// sampleDivisor sizes the data on which Flink's results are checked. Its timed
	// runs cannot be, since collecting their rows would slow them.
	sampleDivisor = 20
)

// load times Freshet from the first CREATE TABLE until FLUSH returns, with the
// products and orders already in topics as JSON. Flink reads the same from files.
func (b *bench) load(ctx context.Context, q shape) error {
	data := b.streamedShop(1)
	want := q.compute(data)
	took, err := bestOf(b.reps, func() (time.Duration, error) {
		s, err := b.serve(ctx)
		if err != nil {
			return 0, err
		}
		defer s.close()
		if err := s.fill(ctx, data.feeds(formatJSON)...); err != nil {
			return 0, err
		}
		took, err := s.timeSQL(ctx, "", append(sourcesSQL(formatJSON), q.create("result", streamingLag), "FLUSH")...)
		if err != nil {
			return 0, err
		}
		return took, s.check(ctx, "result", want)
	})
	if err != nil {
		return err
	}
	what := fmt.Sprintf("%s products, %s orders", formatCount(data.productCount()), formatCount(data.orderCount()))
	return b.besideFlink(what, took, func(state flinkState) (time.Duration, error) {
		sample := b.streamedShop(sampleDivisor)
		job, err := b.flinkJob(q, state, formatJSON, "sample", sample.feeds(formatJSON))
		if err != nil {
			return 0, err
		}
		if err := b.checkFlink(ctx, job, q.compute(sample)); err != nil {
			return 0, err
		}
		if job, err = b.flinkJob(q, state, formatJSON, "load", data.feeds(formatJSON)); err != nil {
			return 0, err
		}
		return b.timeFlink(ctx, job)
	})
}

// update times Debezium updates and deletes of orders, against tables that are
// loaded and up to date.
//
// For Freshet the changes wait in an open Kafka transaction, and the clock runs
// from its commit until FLUSH returns. Flink cannot pause between the two, so its
// time is a run over the load and the changes, less a run over the load. For the
// same reason products do not change: Flink would apply their changes before it
// had read the orders that they match.
func (b *bench) update(ctx context.Context, q shape, skewed bool) error {
	data := b.streamedShop(1)
	changes, final := data.churn(b.seed, skewed)
	want := q.compute(final)
	took, err := bestOf(b.reps, func() (time.Duration, error) { return b.updateFreshet(ctx, q, data, changes, want) })
	if err != nil {
		return err
	}
	name := fmt.Sprintf("changes-skewed-%t", skewed)
	return b.besideFlink(formatCount(data.orderCount())+" changes", took, func(state flinkState) (time.Duration, error) {
		sample := b.streamedShop(sampleDivisor)
		sampleChanges, sampleFinal := sample.churn(b.seed, skewed)
		job, err := b.flinkJob(q, state, formatDebezium, "sample-"+name, append(sample.feeds(formatDebezium), sampleChanges))
		if err != nil {
			return 0, err
		}
		if err := b.checkFlink(ctx, job, q.compute(sampleFinal)); err != nil {
			return 0, err
		}
		if job, err = b.flinkJob(q, state, formatDebezium, "load", data.feeds(formatDebezium)); err != nil {
			return 0, err
		}
		load, err := b.shared(state.label+", "+q.name, func() (time.Duration, error) { return b.timeFlink(ctx, job) })
		if err != nil {
			return 0, err
		}
		if job, err = b.flinkJob(q, state, formatDebezium, name, append(data.feeds(formatDebezium), changes)); err != nil {
			return 0, err
		}
		both, err := b.timeFlink(ctx, job)
		if err != nil {
			return 0, err
		}
		b.logf("%s: %s with the changes, %s without", state.label, formatDuration(both), formatDuration(load))
		return max(both-load, time.Millisecond), nil // noise can exceed a scaled run's difference
	})
}

func (b *bench) updateFreshet(ctx context.Context, q shape, data *shop, changes feed, want digest) (time.Duration, error) {
	s, err := b.serve(ctx)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if err := s.fill(ctx, data.feeds(formatDebezium)...); err != nil {
		return 0, err
	}
	if err := s.exec(ctx, append(sourcesSQL(formatDebezium), "FLUSH", q.create("result", streamingLag))...); err != nil {
		return 0, err
	}
	client, err := s.client(kgo.TransactionalID("changes"), kgo.TransactionTimeout(10*time.Minute))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	if err := client.BeginTransaction(); err != nil {
		return 0, fmt.Errorf("begin the changes: %w", err)
	}
	if err := produce(ctx, client, changes); err != nil {
		return 0, err
	}
	took, err := s.time(ctx, "", func() error {
		if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return fmt.Errorf("commit the changes: %w", err)
		}
		return s.exec(ctx, "FLUSH")
	})
	if err != nil {
		return 0, err
	}
	return took, s.check(ctx, "result", want)
}

func (b *bench) streamedShop(divisor int) *shop {
	return newShop(b.seed, b.scaled(statedProducts/divisor), b.scaled(streamedOrders/divisor))
}

// churn returns as many changes as there are orders, and the shop that they
// leave. One in ten deletes any order. The others update any order or, if skewed,
// one drawn by Zipf's law, the hottest getting about a tenth of the updates.
func (s *shop) churn(seed uint64, skewed bool) (feed, *shop) {
	final := &shop{cents: s.cents, orders: slices.Clone(s.orders)}
	random := newRandom(seed + 1)
	live := random.Perm(s.orderCount()) // each id less 1, hottest first
	zipf := rand.NewZipf(random, 1.1, 1, uint64(len(live)-1))
	changes := make([]change, len(live))
	for i := range changes {
		rank, deleted := random.IntN(len(live)), i%10 == 9
		if skewed && !deleted {
			rank = int(zipf.Uint64()) % len(live)
		}
		c := change{id: live[rank] + 1, before: final.orders[live[rank]+1]}
		if deleted {
			live[rank], live = live[len(live)-1], live[:len(live)-1]
		} else {
			c.after = s.revise(c.before, random)
		}
		changes[i], final.orders[c.id] = c, c.after
	}
	return changeFeed(formatDebezium, len(changes), func(i int) change { return changes[i] }), final
}

// flinkJob returns a job over the feeds. Their files are written once for each
// format and name.
func (b *bench) flinkJob(q shape, state flinkState, format, name string, feeds []feed) (flinkJob, error) {
	job := flinkJob{shape: q, state: state, format: format, dir: filepath.Join(b.dir, format+"-"+name)}
	if _, err := os.Stat(job.dir); err == nil {
		return job, nil
	}
	partial, err := os.MkdirTemp(b.dir, "partial-")
	if err != nil {
		return job, err
	}
	if err := appendFiles(partial, feeds...); err != nil {
		return job, err
	}
	return job, os.Rename(partial, job.dir)
}
