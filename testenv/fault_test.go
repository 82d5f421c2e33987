package testenv_test

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"freshet/testenv"
	"freshet/testenv/port"
)

var faultRounds = flag.Int("faults", 5, "how many kills, or rounds of broker faults, each test of them makes")

func TestKillsUnderLoad(t *testing.T) {
	needProgram(t, "kcat")
	for _, victim := range []string{"server with its broker", "server alone", "broker alone"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			broker := testenv.Start(t, testenv.Options{Binary: testenv.Binary(t), KafkaListen: port.Reserve(t)})
			server, target := broker, broker
			if victim != "server with its broker" {
				server = testenv.Start(t, testenv.Options{Binary: testenv.Binary(t), Brokers: []string{broker.KafkaAddr}})
			}
			if victim == "server alone" {
				target = server
			}
			server.Exec(faultPipeline)
			load := startUpstream(t, broker.KafkaAddr)
			random := rand.New(rand.NewPCG(faultSeed, 0))
			for round := range *faultRounds {
				if round%3 != 2 { // the others land in recovery
					flushEventually(t, server)
				}
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
				if round%10 == 3 {
					target.Restart()
					time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
				}
				target.Crash()
			}
			load.verify(t, server)
		})
	}
}

func TestBrokerFaultsUnderLoad(t *testing.T) {
	needProgram(t, "kcat")
	onEachCluster(t, 3, testBrokerFaults)
}

func testBrokerFaults(t *testing.T, cluster *faultyCluster) {
	env := testenv.Start(t, testenv.Options{Binary: testenv.Binary(t), Brokers: cluster.brokers})
	env.Exec(faultPipeline)
	load := cluster.startUpstream(t)
	for round := range *faultRounds {
		cluster.set(stormy)
		time.Sleep(200 * time.Millisecond)
		switch round % 4 {
		case 0, 1:
			cluster.moveLeaders(t, round)
		case 2:
			cluster.set(away)
			time.Sleep(100 * time.Millisecond)
			cluster.set(stormy)
		case 3:
			env.Crash()
		}
		flushEventually(t, env)
	}
	cluster.set(fair)
	load.verify(t, env)
	t.Log(cluster.faults)
}

func TestRestoredServerCatchesUpAndFencesTheOriginal(t *testing.T) {
	needProgram(t, "kcat")
	t.Parallel()
	onEachCluster(t, 1, testRestoredServer)
}

func testRestoredServer(t *testing.T, cluster *faultyCluster) {
	options := testenv.Options{Binary: testenv.Binary(t), Brokers: cluster.brokers}
	original := testenv.Start(t, options)
	original.Exec(faultPipeline)
	load := cluster.startUpstream(t)
	grow := func(env *testenv.Env) {
		const query = "FLUSH; SELECT COUNT(*) FROM odd"
		before := env.Query(query)[0][0]
		eventually(t, func() error {
			if env.Query(query)[0][0] == before {
				return fmt.Errorf("the table stays at %s rows", before)
			}
			return nil
		})
	}
	grow(original)
	original.Stop()
	options.Dir = t.TempDir()
	if err := os.CopyFS(options.Dir, os.DirFS(original.Dir())); err != nil {
		t.Fatal(err)
	}
	original.Restart()
	grow(original)
	grow(original)

	restored := testenv.Start(t, options)
	eventually(t, func() error {
		if sinks := fmt.Sprint(original.Query("SHOW SINKS")); strings.Count(sinks, "this one is fenced") != 3 {
			return fmt.Errorf("the original's sinks: %s", sinks)
		}
		return nil
	})
	original.Restart()
	grow(restored)
	load.verify(t, restored) // which no step back in time would pass
}

func directoryBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // files come and go
		}
		if info, err := entry.Info(); err == nil && !info.IsDir() {
			total += info.Size()
		}
		return nil
	})
	return total
}

func TestSinkWhoseBrokerIsAwayHoldsNothingUp(t *testing.T) {
	for name, w := range map[string]weather{"away": away, "silent": silent} {
		t.Run(name, func(t *testing.T) {
			onEachCluster(t, 1, func(t *testing.T, c *faultyCluster) { testAbsentBroker(t, c, w) })
		})
	}
}

func testAbsentBroker(t *testing.T, cluster *faultyCluster, w weather) {
	const rows = 20_000
	versions := 4 * *faultRounds
	env := testenv.Start(t, testenv.Options{Brokers: cluster.brokers})
	env.Exec(fmt.Sprintf(`
				ALTER SCHEMA public SET DATA_RETENTION_TIME_IN_DAYS = 0;
				CREATE TABLE t (id INT PRIMARY KEY, v INT);
				INSERT INTO t SELECT SEQ4(), 0 FROM TABLE(GENERATOR(ROWCOUNT => %d));
				CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' AS SELECT id, v, MD5(id || '/' || v) AS h FROM t;
				CREATE SINK s FROM d WITH (TOPIC = 'out');
				FLUSH`, rows))
	files := filepath.Join(env.Dir(), "tables")
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	oneVersion, heapBefore := directoryBytes(files), int64(0)
	cluster.set(w)
	for v := 1; v <= versions; v++ {
		env.Exec("UPDATE t SET v = v + 1; ALTER DYNAMIC TABLE d REFRESH")
		expectRows(t, env, "SELECT MIN(v) FROM d", fmt.Sprint(v))
		if v == 3 {
			heapBefore = heap()
		}
	}
	eventually(t, func() error {
		// To keep each change would take twice as much as there are versions.
		disk, grown := directoryBytes(files), heap()-heapBefore
		if disk > 15*oneVersion || grown > 32<<20 {
			return fmt.Errorf("%d bytes of files for a table of %d, and the heap has grown by %d", disk, oneVersion, grown)
		}
		t.Logf("%d bytes of files for a table of %d, and the heap has grown by %d", disk, oneVersion, grown)
		return nil
	})
	cluster.set(fair)
	flushEventually(t, env)
	if sent := len(env.Consume("out")); sent > 3*rows {
		t.Errorf("%d records, which is more than the net change", sent)
	}
	for _, value := range env.Replay("out") {
		if !strings.Contains(value, fmt.Sprintf(`"v":%d,`, versions)) {
			t.Fatalf("the topic is left with %s", value)
		}
	}
}

func TestLostRecordsHaltAndNameTheRepair(t *testing.T) {
	t.Parallel()
	onEachCluster(t, 1, testLostRecords)
}

func testLostRecords(t *testing.T, cluster *faultyCluster) {
	env := testenv.Start(t, testenv.Options{Brokers: cluster.brokers})
	env.Exec("CREATE TABLE t (id INT PRIMARY KEY) WITH (TOPIC = 'in', PARTITIONS = 1); CREATE SINK s FROM t WITH (TOPIC = 'out')")
	send := func(ids ...int) {
		for _, id := range ids {
			env.Produce("in", testenv.Record{Value: fmt.Sprintf(`{"id":%d}`, id)})
		}
	}
	repair := func(show, statement string) {
		t.Helper()
		eventually(t, func() error {
			_, err := env.Try("FLUSH")
			if state := fmt.Sprint(env.Query(show)); !strings.Contains(fmt.Sprint(err), statement) || !strings.Contains(state, "HALTED") {
				return fmt.Errorf("FLUSH gave %s, and %s gave %s", fmt.Sprint(err), show, state)
			}
			return nil
		})
		env.Restart()
		_, err := env.Try("FLUSH")
		expectText(t, fmt.Sprint(err), statement)
		env.Exec(statement + "; FLUSH")
	}
	send(1)
	env.Exec("FLUSH; ALTER SOURCE t SUSPEND")
	send(2, 3)
	_, err := cluster.admin.DeleteRecords(t.Context(), kadm.Offsets{"in": {0: {Topic: "in", At: 2}}})
	noError(t, err)
	env.Exec("ALTER SOURCE t RESUME")
	repair("SHOW SOURCES", "ALTER SOURCE FRESHET.PUBLIC.T RESET OFFSETS TO (0 = EARLIEST)")

	cluster.recreate(t, "in", 1)
	send(4, 5, 6, 7) // past the old topic's end
	repair("SHOW SOURCES", "ALTER SOURCE FRESHET.PUBLIC.T RESET OFFSETS TO EARLIEST")

	cluster.recreate(t, "out", 2)
	send(8)
	repair("SHOW SINKS", "ALTER SINK FRESHET.PUBLIC.S REPUBLISH")
	expectRows(t, env, "SELECT id FROM t ORDER BY id", "1", "3", "4", "5", "6", "7", "8")
	if got := env.Replay("out"); len(got) != 7 {
		t.Errorf("the sink's topic comes to %v", got)
	}
}
