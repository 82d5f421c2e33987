package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestSizesCoverEveryKindOfTable(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	h := newHarness(t, Options{Registerer: registry})
	expect := func(want string) {
		t.Helper()
		families, err := registry.Gather()
		var got []string
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if len(m.GetLabel()) == 0 {
					continue
				}
				name := strings.TrimPrefix(m.GetLabel()[0].GetValue(), "FRESHET.PUBLIC.")
				switch family.GetName() {
				case "freshet_table_rows":
					got = append(got, fmt.Sprint(name, "=", m.GetGauge().GetValue()))
				case "freshet_state_bytes":
					got = append(got, name)
				}
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("got %v and error %v, want %s", got, err, want)
		}
	}
	h.must("CREATE TABLE t (n INT PRIMARY KEY) AS SELECT 1 UNION ALL SELECT 2; CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM AS SELECT MAX(n) AS n FROM t")
	expect("D T D=1 T=2")
	h.must("DROP DYNAMIC TABLE d")
	expect("T T=2")
	h.close()
	expect("")
}
