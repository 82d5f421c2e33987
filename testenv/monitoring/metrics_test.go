package monitoring_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/kafka/embedded"
	"freshet/testenv"
)

// startPipeline runs a topic of two partitions through T, D and E into the sink O.
func startPipeline(t *testing.T) *testenv.Env {
	t.Helper()
	env := testenv.Start(t, testenv.Options{KafkaListen: "127.0.0.1:0"})
	env.Exec(`
		CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH (TOPIC = 't', PARTITIONS = 2);
		CREATE DYNAMIC TABLE d TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS SELECT id, 10 / n AS share FROM t;
		CREATE DYNAMIC TABLE e TARGET_LAG = DOWNSTREAM AS SELECT id FROM d;
		CREATE SINK o FROM e WITH (TOPIC = 'o', KEY = (id))`)
	return env
}

func TestMetricsAreCleanAndDocumented(t *testing.T) {
	t.Parallel()
	env := startPipeline(t)
	env.Produce("t", testenv.Record{Value: `{"id": 1, "n": 1, "extra": 1}`})
	env.Exec(`ALTER TABLE t CLUSTER BY (n); CREATE DYNAMIC TABLE "a""b\ é" TARGET_LAG = DOWNSTREAM AS SELECT id FROM t; FLUSH`)
	_, page := env.Get("/metrics")

	_, list, _ := strings.Cut(read(t, manualPath), "\n## Metrics\n")
	list, _, _ = strings.Cut(list, "\n## ")
	documented := map[string]bool{}
	for _, cell := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(list, -1) {
		for name := range strings.SplitSeq(cell[1], ", ") {
			documented[strings.Trim(name, "`")] = true
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE freshet_(\w+)`).FindAllStringSubmatch(page, -1) {
		if !documented[family[1]] {
			t.Errorf("the manual lacks %s", family[1])
		}
		delete(documented, family[1])
	}
	for name := range documented {
		t.Errorf("the server lacks %s", name)
	}
	promtool(t, page, "check", "metrics")
}

func TestSeriesFollowTheirObject(t *testing.T) {
	t.Parallel()
	env := startPipeline(t)
	env.Produce("t", testenv.Record{Value: `{"id": 1, "n": 1, "extra": 1}`}, testenv.Record{Value: "{"})
	env.Exec("FLUSH")
	label := regexp.MustCompile(`(?:table|sink)="([^"]*)"`)
	for _, step := range []struct {
		sql, names string
		holds      []string
	}{
		{"ALTER TABLE t CLUSTER BY (n)", "D E O T", nil},
		{"ALTER TABLE t RENAME TO u; ALTER DYNAMIC TABLE d RENAME TO f; ALTER SINK o RENAME TO p", "E F P U", []string{
			`rejected_records_total{table="U"} = 1`, `refresh_rows_total{change="inserted",table="F"} = 1`, `sink_records_total{sink="P"} = 1`,
		}},
		{"CREATE DYNAMIC TABLE g TARGET_LAG = '1 hour' AS SELECT 1 AS one FROM u; CREATE DYNAMIC TABLE h TARGET_LAG = '2 hours' AS SELECT 2 AS one FROM u;" +
			"ALTER DYNAMIC TABLE g SWAP WITH h", "E F G H P U", []string{
			`table_target_lag_seconds{table="G"} = 7200`,
			`refreshes_total{action="NONE",state="FAILED",table="G"} = 0`, `refreshes_total{action="NONE",state="FAILED",table="H"} = 0`,
		}},
		{"CREATE OR REPLACE DYNAMIC TABLE g TARGET_LAG = '3 hours' AS SELECT id FROM u", "E F G H P U", []string{`table_target_lag_seconds{table="G"} = 10800`}},
		{"DROP SINK p; DROP DYNAMIC TABLE e; DROP DYNAMIC TABLE g", "F H U", nil},
		{"UNDROP DYNAMIC TABLE g", "F G H U", []string{`table_failing{table="G"} = 0`}},
		{"DROP TABLE u CASCADE", "", nil},
		{"CREATE SCHEMA s; CREATE TABLE s.t (id INT) WITH (TOPIC = 't'); CREATE DYNAMIC TABLE s.d TARGET_LAG = DOWNSTREAM AS SELECT id FROM s.t",
			"FRESHET.S.D FRESHET.S.T", nil},
		{"DROP SCHEMA s CASCADE", "", nil},
	} {
		env.Exec(step.sql)
		names := map[string]bool{}
		for series := range scrape(t, env) {
			if match := label.FindStringSubmatch(series); match != nil {
				names[match[1]] = true
			}
		}
		if got := strings.Join(slices.Sorted(maps.Keys(names)), " "); got != step.names {
			t.Fatalf("after %s\nthere are series for %q, want %q", step.sql, got, step.names)
		}
		expect(t, env, step.holds...)
	}
}

func TestWatchedCountersStartAtZero(t *testing.T) {
	t.Parallel()
	env := startPipeline(t)
	env.Restart()
	expect(t, env,
		`rejected_records_total{table="T"} = 0`, `snapshots_total{state="ABANDONED",table="T"} = 0`, `refresh_scanned_bytes_total{table="D"} = 0`,
		`refreshes_total{action="REINITIALIZE",state="SUCCEEDED",table="D"} = 0`, `refreshes_total{action="INCREMENTAL",state="FAILED",table="D"} = 0`)
}

func TestTroubleShowsUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	env := startPipeline(t)
	env.Produce("t", testenv.Record{Value: `{"id": 1, "n": 0}`})
	expect(t, env, `table_failing{table="D"} = 1`, `table_failing{table="E"} = 0`, `table_lag_seconds{table="E"} > 0`)
	env.Restart()
	expect(t, env, `table_failing{table="D"} = 1`)
	env.Produce("t", testenv.Record{Value: `{"id": 1, "n": 1}`})
	expect(t, env, `table_failing{table="D"} = 0`, `table_lag_seconds{table="E"} = 0`)

	env.Exec("ALTER SOURCE t SET (ON_ERROR = 'stop')")
	env.Produce("t", testenv.Record{Value: "{"})
	expect(t, env, `source_state{state="HALTED",table="T"} = 1`, `source_state{state="RUNNING",table="T"} = 0`)
	env.Exec("ALTER SOURCE t SKIP RECORD")
	expect(t, env, `source_state{state="HALTED",table="T"} = 0`, `rejected_records_total{table="T"} = 1`)

	env.Exec("ALTER DYNAMIC TABLE d SUSPEND; ALTER SINK o SUSPEND")
	expect(t, env, `table_suspended{table="E"} = 1`, `sink_suspended{sink="O"} = 1`)
}

func TestStuckSnapshotShowsAcrossARestart(t *testing.T) {
	t.Parallel()
	env := startPipeline(t)
	producer, err := kafka.Cluster{Brokers: []string{env.KafkaAddr}}.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, err)
	end := &kgo.Record{Topic: "t", Value: []byte(`{"rows": 0}`), Headers: []kgo.RecordHeader{{Key: "freshet-snapshot-end", Value: []byte("a")}}}
	err = producer.ProduceSync(t.Context(), end).FirstErr()
	producer.Close()
	check(t, err)

	stuck := []string{`snapshot_open_seconds{table="T"} > 0`, `snapshot_waiting_partitions{table="T"} = 1`}
	expect(t, env, stuck...)
	env.Restart()
	expect(t, env, stuck...)
	env.Exec("ALTER SOURCE t ABORT SNAPSHOT")
	expect(t, env, `snapshot_open_seconds{table="T"} = 0`, `snapshot_waiting_partitions{table="T"} = 0`, `snapshots_total{state="ABANDONED",table="T"} = 1`)
}

func TestKafkaOutageShows(t *testing.T) {
	t.Parallel()
	broker, err := embedded.Start(embedded.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	check(t, err)
	running := true
	t.Cleanup(func() {
		if running {
			broker.Close()
		}
	})
	env := testenv.Start(t, testenv.Options{Brokers: []string{broker.Addr()}})
	env.Exec(`CREATE TABLE t (id INT) WITH (TOPIC = 't', PARTITIONS = 1);
		CREATE TABLE u (id INT PRIMARY KEY); CREATE SINK o FROM u WITH (TOPIC = 'o'); INSERT INTO u VALUES (1); FLUSH`)
	expect(t, env, `kafka_request_duration_seconds_count{request="produce"} > 0`, `kafka_request_duration_seconds_count{request="end_transaction"} > 0`,
		"kafka_sent_bytes_total > 0", "kafka_received_bytes_total > 0", "kafka_connects_total > 0", "kafka_connect_errors_total = 0")
	running = false
	broker.Close()
	expect(t, env, "kafka_connect_errors_total > 0", `source_state{state="RETRYING",table="T"} = 1`)
}

func TestSpillsAndWritesAreCounted(t *testing.T) {
	t.Parallel()
	const budget = 64 << 20
	env := testenv.Start(t, testenv.Options{MemoryBytes: budget})
	expect(t, env, fmt.Sprint("memory_budget_bytes = ", budget), "memory_spilled_bytes_total = 0")
	env.Exec(`CREATE TABLE t AS SELECT SEQ8() AS id, LPAD(SEQ8()::VARCHAR, 1000, 'x') AS wide FROM TABLE(GENERATOR(ROWCOUNT => 50000));
		SELECT MAX(n) FROM (SELECT ROW_NUMBER() OVER (PARTITION BY wide ORDER BY id) AS n FROM t)`)
	expect(t, env, "memory_spilled_bytes_total > 0", "memory_spill_file_bytes = 0", "memory_reserved_bytes = 0",
		`table_bytes{table="T"} > 0`, "pebble_log_bytes_total > 0", "pebble_sync_duration_seconds_count > 0")
}
