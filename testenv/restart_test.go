package testenv_test

import (
	"fmt"
	"slices"
	"testing"

	"freshet/internal/kafka/embedded"
	"freshet/testenv"
)

// forEachBroker runs a test on the binary, with its own broker and with one that
// outlives it.
func forEachBroker(t *testing.T, test func(*testing.T, *testenv.Env)) {
	t.Run("default broker", func(t *testing.T) {
		test(t, testenv.Start(t, testenv.Options{Binary: testenv.Binary(t)}))
	})
	t.Run("separate broker", func(t *testing.T) {
		broker, err := embedded.Start(embedded.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(broker.Close)
		test(t, testenv.Start(t, testenv.Options{Binary: testenv.Binary(t), Brokers: []string{broker.Addr()}}))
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
