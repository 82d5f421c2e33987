package main

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed FlinkRunner.java
var flinkRunner []byte

// flinkState is a way to configure Flink's state.
type flinkState struct {
	name, label string
	onDisk      bool
	settings    []string
}

func flinkStates() []flinkState {
	const rocksDB = "state.backend.type=rocksdb"
	return []flinkState{
		{"rocksdb", "Flink, RocksDB", true, []string{rocksDB}},
		{"minibatch", "Flink, RocksDB with mini-batch", true, []string{
			rocksDB, "table.exec.mini-batch.enabled=true", "table.exec.mini-batch.allow-latency=1s", "table.exec.mini-batch.size=50000",
		}},
		{"heap", "Flink, heap", false, []string{"state.backend.type=hashmap"}},
	}
}

// flinkJob is a query over the files that appendFiles wrote to dir.
type flinkJob struct {
	shape       shape
	state       flinkState
	dir, format string
}

// flink is a JVM that runs FlinkRunner. It takes no checkpoints, reads files and
// writes nothing, and RocksDB gets as much memory as Freshet has by default.
type flink struct {
	cmd     *exec.Cmd
	jobs    io.Writer
	answers *bufio.Scanner
	log     bytes.Buffer
	warm    map[string]bool // formats that it has read at full size
}

func (b *bench) startFlink(ctx context.Context) (*flink, error) {
	config, err := os.ReadFile(filepath.Join(b.flinkHome, "conf", "config.yaml"))
	if err != nil {
		return nil, fmt.Errorf("-flink is not Flink's directory: %w", err)
	}
	source := filepath.Join(b.dir, "FlinkRunner.java")
	if err := os.WriteFile(source, flinkRunner, 0o600); err != nil {
		return nil, err
	}
	// The parallel collector gives the best throughput.
	args := []string{"-Xms4g", "-Xmx6g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + b.dir, "-cp", filepath.Join(b.flinkHome, "lib", "*")}
	for setting := range strings.Lines(string(config)) {
		if options, found := strings.CutPrefix(strings.TrimSpace(setting), "all:"); found {
			args = append(args, strings.Fields(options)...)
		}
	}
	f := &flink{cmd: exec.CommandContext(ctx, "java", append(args, source)...), warm: map[string]bool{}}
	f.cmd.Stderr = &f.log
	if f.jobs, err = f.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := f.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	f.answers = bufio.NewScanner(answers)
	if err := f.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start Flink, which needs a JDK: %w", err)
	}
	return f, nil
}

func (b *bench) stopFlink() {
	if b.flink != nil {
		_ = b.flink.cmd.Process.Kill()
		_ = b.flink.cmd.Wait()
		b.flink = nil
	}
}

// runFlink runs a job that ends in the given statement. It passes on the changes
// that a SELECT yields, and returns the net runtime of any other statement.
func (b *bench) runFlink(ctx context.Context, job flinkJob, statement string, change func(added bool, row []byte)) (took time.Duration, err error) {
	if b.flink == nil {
		if b.flink, err = b.startFlink(ctx); err != nil {
			return 0, err
		}
	}
	f := b.flink
	var parts []string
	for _, part := range append(job.setUp(), statement) {
		parts = append(parts, strings.NewReplacer("\n", " ", "\t", " ").Replace(part))
	}
	_, err = fmt.Fprintln(f.jobs, strings.Join(parts, "\t"))
	for err == nil && f.answers.Scan() {
		switch answer := f.answers.Bytes(); {
		case bytes.HasPrefix(answer, []byte("+")), bytes.HasPrefix(answer, []byte("-")):
			change(answer[0] == '+', answer[1:])
		case bytes.HasPrefix(answer, []byte("done ")):
			milliseconds, err := strconv.Atoi(string(answer[len("done "):]))
			return time.Duration(milliseconds) * time.Millisecond, err
		}
	}
	b.stopFlink()
	return 0, errors.Join(fmt.Errorf("%s failed:\n%s", job.state.label, &f.log), err)
}

// setUp returns the job's settings and tables.
func (job flinkJob) setUp() []string {
	settings := []string{
		"parallelism.default=" + strconv.Itoa(cores()), "pipeline.object-reuse=true", "restart-strategy.type=none",
		"taskmanager.memory.managed.size=2g", "rest.bind-port=0",
	}
	for _, address := range []string{"rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"} {
		settings = append(settings, address+"=127.0.0.1")
	}
	var parts []string
	for _, setting := range slices.Concat(settings, job.state.settings) {
		parts = append(parts, "SET "+setting)
	}
	format := map[string]string{formatJSON: "json", formatDebezium: "debezium-json"}[job.format]
	table := func(name, columns string) string {
		return fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = '%s')", name, columns, filepath.Join(job.dir, name), format)
	}
	return append(parts,
		table("products", "product_id BIGINT PRIMARY KEY NOT ENFORCED, product_name STRING, category STRING, price DECIMAL(10,2)"),
		table("orders", "order_id BIGINT PRIMARY KEY NOT ENFORCED, product_id BIGINT, quantity INT, order_date TIMESTAMP(3)"))
}

// checkFlink returns an error unless the job yields the wanted rows.
func (b *bench) checkFlink(ctx context.Context, job flinkJob, want digest) error {
	// Over a source that only appends, Flink sends a product's latest order without
	// retracting the one before.
	upserts := job.shape.name == latestShape().name && job.format == formatJSON
	var got digest
	byProduct := map[string][]byte{}
	_, err := b.runFlink(ctx, job, job.shape.query, func(added bool, row []byte) {
		switch {
		case upserts && added:
			byProduct[strings.Split(string(row), "|")[1]] = slices.Clone(row)
		case upserts:
		case added:
			got.add(row)
		default:
			got.remove(row)
		}
	})
	for _, row := range byProduct {
		got.add(row)
	}
	if err != nil {
		return err
	}
	return got.check(job.state.label, want)
}

// timeFlink returns the job's best warm net runtime, into a sink that discards
// its rows. The JVM's first run over each format does not count.
func (b *bench) timeFlink(ctx context.Context, job flinkJob) (time.Duration, error) {
	measure := func() (time.Duration, error) {
		return b.runFlink(ctx, job, "CREATE TABLE discarded WITH ('connector' = 'blackhole') AS "+job.shape.query, nil)
	}
	if b.flink == nil || !b.flink.warm[job.format] {
		if _, err := measure(); err != nil {
			return 0, err
		}
		b.flink.warm[job.format] = true
	}
	return bestOf(b.reps, measure)
}

// besideFlink prints Freshet's time beside that of each chosen configuration. The
// target applies to the faster of those that keep their state on disk.
func (b *bench) besideFlink(what string, freshet time.Duration, measure func(flinkState) (time.Duration, error)) error {
	goal := target{atLeast: 3}
	if b.flinkHome == "" {
		b.print(speedup(what, freshet, "Flink", 0, goal))
		return nil
	}
	b.logf("Freshet took %s; running Flink", formatDuration(freshet))
	var lines []line
	best := -1
	for _, state := range flinkStates() {
		if !slices.Contains(strings.Split(b.flinkStates, ","), state.name) {
			continue
		}
		took, err := measure(state)
		if err != nil {
			return err
		}
		l := speedup(what, freshet, state.label, took, target{})
		if state.onDisk && (best < 0 || l.ratio < lines[best].ratio) {
			best = len(lines)
		}
		lines = append(lines, l)
	}
	for i, l := range lines {
		if i == best {
			l.target = goal
		}
		b.print(l)
	}
	return nil
}
