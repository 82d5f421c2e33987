package durability

import (
	"errors"
	"os"
	"strings"
	"testing"

	"freshet/internal/engine"
	"freshet/internal/kafka"
	"freshet/internal/kafka/embedded"
)

// A table that reads the topic back stands for a consumer.
func TestArrowSinkOfEveryTypeReconciles(t *testing.T) {
	broker, err := embedded.Start(embedded.Options{})
	check(t, err)
	defer broker.Close()
	run := func(dir, script string) ([]string, error) {
		e, err := engine.Open(engine.Options{Dir: dir, Cluster: kafka.Cluster{Brokers: []string{broker.Addr()}}})
		check(t, err)
		session := e.NewSession("tester", "")
		lines, err := execute(t.Context(), session, script)
		session.Close()
		return lines, errors.Join(err, e.Close())
	}
	must := func(dir, script string) []string {
		t.Helper()
		lines, err := run(dir, script)
		check(t, err)
		return lines
	}
	copyOf := func(dir string) string {
		image := t.TempDir()
		check(t, os.CopyFS(image, os.DirFS(dir)))
		return image
	}
	const columns = `i INT PRIMARY KEY, n NUMBER(9,0), p NUMBER(9,2), big NUMBER(38,4), f FLOAT, b BOOLEAN, s VARCHAR(9), d DATE, t TIME,
		ntz TIMESTAMP_NTZ, ltz TIMESTAMP_LTZ, v VARIANT`
	const insert = `INSERT INTO t SELECT 1, -7, 1.50, 123456789012345678901234567890.5, 'NaN'::FLOAT, TRUE, 'ü', '1969-12-31', '12:34:56.789',
		'2020-01-02 03:04:05', '2020-01-02 03:04:05Z', PARSE_JSON('{"b":[1.0,1e30,null],"a":"\\u00e9"}');
		INSERT INTO t (i, f, v) SELECT 2, -0.0::FLOAT, PARSE_JSON('null'); INSERT INTO t (i) VALUES (3); FLUSH;`
	const later = "UPDATE t SET n = 5; FLUSH; ALTER TABLE t ADD COLUMN extra INT; UPDATE t SET extra = 1 WHERE i = 1; FLUSH;"
	original := t.TempDir()
	must(original, "CREATE TABLE t ("+columns+"); CREATE SINK o FROM t WITH (TOPIC = 'o', FORMAT = 'arrow', PARTITIONS = 2); FLUSH")
	empty := copyOf(original)
	must(original, insert)
	filled := copyOf(original)
	must(original, later)

	if _, err := run(copyOf(filled), "FLUSH"); err == nil || !strings.Contains(err.Error(), "the field extra, which the table lacks") {
		t.Errorf("got %v", err)
	}
	for _, restored := range []struct{ dir, script string }{{filled, ""}, {empty, "INSERT INTO t (i, extra) VALUES (3, 3);"}} {
		must(restored.dir, "ALTER SINK o SUSPEND; ALTER TABLE t ADD COLUMN extra INT; "+restored.script+"ALTER SINK o RESUME; FLUSH")
		got := must(t.TempDir(), "CREATE TABLE t ("+columns+", extra INT) WITH (TOPIC = 'o', FORMAT = 'debezium'); FLUSH; SELECT * FROM t")
		check(t, compare(got, must(restored.dir, "SELECT * FROM t")))
	}
}
