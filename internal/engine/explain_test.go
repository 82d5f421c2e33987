package engine

import (
	"regexp"
	"testing"
)

func TestExplainDynamicTable(t *testing.T) {
	h := newHarness(t, Options{})
	h.must(`CREATE TABLE t (k INT, v INT); INSERT INTO t VALUES (1, 1), (1, 2), (2, 3);
		CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM AS SELECT k, SUM(v) AS v FROM t GROUP BY k;
		CREATE DYNAMIC TABLE r TARGET_LAG = DOWNSTREAM AS SELECT k, RANDOM() AS r FROM t`)
	expect := func(script string, lines ...string) {
		t.Helper()
		got := h.must(script)
		for _, line := range lines {
			if !regexp.MustCompile(`(?m)^ *` + line).MatchString(got) {
				t.Errorf("no line %s in\n%s", line, got)
			}
		}
	}
	const explain = "EXPLAIN DYNAMIC TABLE d"
	expect(explain, `Aggregate .* \| 2 \| [1-9]\d*$`, `Scan .* \| 3 \| 0$`, `Key: \(K\)`, `Refresh mode: ADAPTIVE`, `Next refresh: NO_DATA`)
	expect("INSERT INTO t VALUES (3, 3); "+explain, `Next refresh: INCREMENTAL`, `Estimated incremental cost: [\d.]+ ms`, `Estimated rebuild cost: [\d.]+ ms`)
	expect("FLUSH; "+explain, `Aggregate .* \| 3 \| `, `Scan .* \| 4 \| `)
	expect("EXPLAIN DYNAMIC TABLE r", `Scan .* \| 4 \| 0$`, `Refresh mode: FULL \(RANDOM`, `Next refresh: FULL`, `Estimated incremental cost: none`)
	expect("CREATE OR REPLACE TABLE t (k INT, v INT); "+explain, `Scan .* \| NULL \| 0$`, `Next refresh: REINITIALIZE \(its query or an input was replaced\)`)
}
