package testenv_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/kafka"
	"freshet/testenv"
)

// forEachBroker runs a test on the binary, with its own broker and with one that
// outlives it.
func forEachBroker(t *testing.T, test func(*testing.T, *testenv.Env)) {
	t.Run("default broker", func(t *testing.T) {
		test(t, testenv.Start(t, testenv.Options{Binary: realBinary(t)}))
	})
	t.Run("separate broker", func(t *testing.T) {
		broker, err := kafka.StartBroker(kafka.BrokerOptions{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(broker.Close)
		test(t, testenv.Start(t, testenv.Options{Binary: realBinary(t), Brokers: []string{broker.Addr()}}))
	})
}

func TestRestartResumesEverything(t *testing.T) {
	forEachBroker(t, func(t *testing.T, env *testenv.Env) {
		in, out := env.Topic("in"), env.Topic("out")
		env.Exec(fmt.Sprintf(`
			CREATE TABLE p (id INT PRIMARY KEY, price INT) WITH (TOPIC = '%s', PARTITIONS = 2);
			CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM AS SELECT id, price * 2 AS twice FROM p;
			CREATE SINK o FROM d WITH (TOPIC = '%s')`, in, out))
		one, two := testenv.Record{Value: `{"id": 1, "price": 1}`}, testenv.Record{Value: `{"id": 2, "price": 2}`, Partition: 1}
		env.Snapshot(in, "first", one, two)
		env.Exec("FLUSH")

		env.Restart()
		expectRows(t, env, "SELECT * FROM d ORDER BY id", "1 2", "2 4")
		env.Snapshot(in, "second", one, testenv.Record{Value: `{"id": 3, "price": 3}`})
		env.Exec("FLUSH; ALTER DYNAMIC TABLE d REFRESH FULL; FLUSH")

		var got []string
		for _, record := range env.Consume(out) {
			got = append(got, string(record.Key)+string(record.Value))
		}
		want := []string{`{"id":1}{"id":1,"twice":2}`, `{"id":2}{"id":2,"twice":4}`, `{"id":2}`, `{"id":3}{"id":3,"twice":6}`}
		if !slices.Equal(got, want) {
			t.Errorf("the sink sent %q, want %q", got, want)
		}
		_, metrics := env.Get("/metrics")
		expectText(t, metrics, `freshet_sink_records_total{sink="FRESHET.PUBLIC.O"} 2`)
	})
}

func TestKillLosesAndRepeatsNothing(t *testing.T) {
	needProgram(t, "kcat")
	forEachBroker(t, func(t *testing.T, env *testenv.Env) {
		const seed, rounds, perRound, groups = 1, 12, 3000, 50
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		in, events, totals := env.Topic("in"), env.Topic("events"), env.Topic("totals")
		env.Exec(fmt.Sprintf(`
			CREATE TABLE e (n INT, k INT) WITH (TOPIC = '%s', PARTITIONS = 2);
			CREATE DYNAMIC TABLE d TARGET_LAG = '10 milliseconds' AS SELECT n, k FROM e;
			CREATE DYNAMIC TABLE g TARGET_LAG = '10 milliseconds' AS SELECT k, COUNT(*) AS c FROM d GROUP BY k;
			CREATE SINK events FROM d WITH (TOPIC = '%s', FORMAT = 'debezium', PARTITIONS = 3);
			CREATE SINK totals FROM g WITH (TOPIC = '%s', PARTITIONS = 2)`, in, events, totals))
		for round := range rounds {
			var records []testenv.Record
			for n := round * perRound; n < (round+1)*perRound; n++ {
				records = append(records, testenv.Record{Value: fmt.Sprintf(`{"n": %d, "k": %d}`, n, n%groups), Partition: int32(n % 2)})
			}
			env.Produce(in, records...)
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond) // so that kills land at different steps
			env.Crash()
		}
		env.Exec("FLUSH")
		expectRows(t, env, "SELECT COUNT(*), COUNT(DISTINCT n) FROM d", fmt.Sprint(rounds*perRound, rounds*perRound))

		// A consumer that shares no code with the sink.
		read := runProgram(t, "", "kcat", "-C", "-b", env.KafkaAddr, "-t", events, "-e", "-q", "-X", "isolation.level=read_committed")
		seen := make([]int, rounds*perRound)
		for line := range strings.Lines(read.output(t)) {
			var event struct{ After struct{ N int } }
			if err := json.Unmarshal([]byte(line), &event); err != nil {
				t.Fatal(err)
			}
			seen[event.After.N]++
		}
		if n := slices.IndexFunc(seen, func(times int) bool { return times != 1 }); n >= 0 {
			t.Errorf("event %d arrived %d times", n, seen[n])
		}
		replayed := env.Replay(totals)
		for k := range groups {
			if got, want := replayed[fmt.Sprintf(`{"k":%d}`, k)], fmt.Sprintf(`{"k":%d,"c":%d}`, k, rounds*perRound/groups); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}
