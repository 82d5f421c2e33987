// Bench measures the freshet binary beside Flink and DuckDB, and prints a Markdown
// table of each ratio and its target.
//
//	go run ./testenv/bench -flink DIR -duckdb FILE     # everything
//	go run ./testenv/bench -peers=false load 'update/join/*'
//	go run ./testenv/bench -scale 0.1 -profile /tmp/profiles overwrite/join
//
// Freshet runs with default settings and full durability. Every row of every result
// is checked against the same query computed in Go, outside the timed span. A wrong
// result fails the run; a missed target does not. Each workload's function says what
// it times.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options holds the flags.
type options struct {
	binary, profiles    string
	flinkHome, duckPath string
	flinkStates         string
	peers, points, list bool
	reps                int
	scale               float64
	seed                uint64
}

// bench is one run of the program.
type bench struct {
	options
	dir      string // temporary
	out, log io.Writer
	workload string // the one that is running

	flink     *flink                   // nil until needed
	peerTimes map[string]time.Duration // measurements that several workloads share
}

type workload struct {
	name string
	run  func(*bench, context.Context) error
}

func workloads() []workload {
	var all []workload
	addShapes := func(format string, shapes []shape, run func(*bench, context.Context, shape) error) {
		for _, q := range shapes {
			all = append(all, workload{fmt.Sprintf(format, q.name), func(b *bench, ctx context.Context) error { return run(b, ctx, q) }})
		}
	}
	streamed, recomputed := []shape{joinShape(), aggregateShape(), latestShape()}, []shape{joinShape(), aggregateShape()}
	addShapes("load/%s", streamed, (*bench).load)
	addShapes("update/%s/random", streamed, func(b *bench, ctx context.Context, q shape) error { return b.update(ctx, q, false) })
	addShapes("update/%s/skewed", streamed, func(b *bench, ctx context.Context, q shape) error { return b.update(ctx, q, true) })
	addShapes("build/%s", recomputed, (*bench).build)
	addShapes("overwrite/%s", recomputed, (*bench).overwrite)
	return append(all,
		workload{"adaptive/plain", func(b *bench, ctx context.Context) error { return b.adaptive(ctx, false) }},
		workload{"adaptive/sink", func(b *bench, ctx context.Context) error { return b.adaptive(ctx, true) }},
		workload{"latency/quiet", func(b *bench, ctx context.Context) error { return b.latency(ctx, false) }},
		workload{"latency/rebuilding", func(b *bench, ctx context.Context) error { return b.latency(ctx, true) }},
		workload{"growth/rows", (*bench).growthInRows},
		workload{"growth/commits", (*bench).growthInCommits},
		workload{"memory", (*bench).memory},
		workload{"tpch", (*bench).tpch},
		workload{"clustering", (*bench).clustering},
	)
}

// choose returns the workloads whose name, or a leading part of it, matches a
// pattern. No patterns choose all.
func choose(patterns []string) ([]workload, error) {
	all := workloads()
	if len(patterns) == 0 {
		return all, nil
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(w workload) bool { return w.matches(pattern) }) {
			return nil, fmt.Errorf("no workload matches %q; -list shows them, and flags go first", pattern)
		}
	}
	return slices.DeleteFunc(all, func(w workload) bool { return !slices.ContainsFunc(patterns, w.matches) }), nil
}

func (w workload) matches(pattern string) bool {
	for name := w.name; name != "."; name = path.Dir(name) {
		if matched, _ := path.Match(pattern, name); matched {
			return true
		}
	}
	return false
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, log io.Writer) (o options, patterns []string, err error) {
	flags := flag.NewFlagSet("bench [flags] [workload or pattern ...]", flag.ContinueOnError)
	flags.SetOutput(log)
	flags.StringVar(&o.binary, "binary", "", "the freshet `program`; built from this module if not given")
	flags.StringVar(&o.flinkHome, "flink", os.Getenv("FLINK_HOME"), "Flink's `directory`, which holds lib and conf (or $FLINK_HOME)")
	flags.StringVar(&o.flinkStates, "flink-states", "rocksdb,minibatch,heap", "which of Flink's `configurations` to run")
	flags.StringVar(&o.duckPath, "duckdb", os.Getenv("DUCKDB"), "DuckDB's command-line `program` (or $DUCKDB, or duckdb on the PATH)")
	flags.BoolVar(&o.peers, "peers", true, "run Flink and DuckDB")
	flags.IntVar(&o.reps, "reps", 1, "runs of each load, update, build and overwrite, by Freshet and by its peer; the best counts")
	flags.Float64Var(&o.scale, "scale", 1, "multiply every size and duration by this `factor`")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the data and its changes")
	flags.StringVar(&o.profiles, "profile", "", "save the server's CPU profile of each timed span in this `directory`")
	flags.BoolVar(&o.points, "points", false, "log every point of the adaptive sweep")
	flags.BoolVar(&o.list, "list", false, "name the workloads and exit")
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if o.reps < 1 || !(o.scale > 0 && o.scale <= 10) {
		return o, nil, errors.New("-reps must be at least 1, and -scale above 0 and at most 10")
	}
	for state := range strings.SplitSeq(o.flinkStates, ",") {
		if !slices.ContainsFunc(flinkStates(), func(s flinkState) bool { return s.name == state }) {
			return o, nil, fmt.Errorf("-flink-states takes rocksdb, minibatch and heap, not %q", state)
		}
	}
	return o, flags.Args(), nil
}

// run writes the table to out, and everything else to log.
func run(ctx context.Context, args []string, out, log io.Writer) (err error) {
	o, patterns, err := parseFlags(args, log)
	if err != nil {
		return err
	}
	chosen, err := choose(patterns)
	if err != nil {
		return err
	}
	if o.list {
		for _, w := range chosen {
			fmt.Fprintln(out, w.name)
		}
		return nil
	}
	b := &bench{options: o, out: out, log: log, peerTimes: map[string]time.Duration{}}
	if b.dir, err = os.MkdirTemp("", "freshet-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	defer b.stopFlink()
	if err := b.prepare(ctx); err != nil {
		return err
	}
	b.printHeading()
	var failed []string
	for _, w := range chosen {
		b.workload = w.name
		began := time.Now()
		if err := w.run(b, ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			b.print(line{what: "**failed**"})
			b.logf("%v", err)
			failed = append(failed, w.name)
		}
		b.logf("took %s with set-up and checks", formatDuration(time.Since(began)))
		debug.FreeOSMemory()
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

// prepare finds the programs. It leaves the path of an absent peer empty.
func (b *bench) prepare(ctx context.Context) error {
	if !b.peers {
		b.flinkHome, b.duckPath = "", ""
	} else if b.duckPath == "" {
		b.duckPath, _ = exec.LookPath("duckdb")
	}
	if b.profiles != "" {
		if err := os.MkdirAll(b.profiles, 0o750); err != nil {
			return err
		}
	}
	if b.binary != "" {
		return nil
	}
	b.binary = filepath.Join(b.dir, "freshet")
	build := exec.CommandContext(ctx, "go", "build", "-o", b.binary, "freshet/cmd/freshet")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build freshet: %w\n%s", err, output)
	}
	return nil
}

// scaled returns a stated size at this run's scale.
func (b *bench) scaled(size int) int { return max(int(float64(size)*b.scale), 10) }

// cores is Flink's parallelism, DuckDB's threads and each input topic's partitions.
func cores() int { return runtime.NumCPU() }

// bestOf returns the shortest of n measurements.
func bestOf(n int, measure func() (time.Duration, error)) (time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		var err error
		if times[i], err = measure(); err != nil {
			return 0, err
		}
	}
	return slices.Min(times), nil
}

// shared measures a peer only once in a run.
func (b *bench) shared(key string, measure func() (time.Duration, error)) (time.Duration, error) {
	if took, known := b.peerTimes[key]; known {
		return took, nil
	}
	took, err := measure()
	if err == nil {
		b.peerTimes[key] = took
	}
	return took, err
}
