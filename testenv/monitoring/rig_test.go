// Package monitoring_test checks the metrics, and the alerts, dashboard and runbook
// that rest on them, against a running Freshet and a real Prometheus.
package monitoring_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"freshet/testenv"
)

const (
	configsDir = "../../configs/"
	manualPath = "../../docs/monitoring.md"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not installed", name)
	}
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	needProgram(t, "promtool")
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

// eventually calls try until it succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// scrape returns the value of each of Freshet's own series, by its text less the
// prefix and the default schema.
func scrape(t *testing.T, env *testenv.Env) map[string]float64 {
	t.Helper()
	_, page := env.Get("/metrics")
	values := map[string]float64{}
	for line := range strings.Lines(strings.ReplaceAll(page, "FRESHET.PUBLIC.", "")) {
		if sample, ours := strings.CutPrefix(strings.TrimSpace(line), "freshet_"); ours {
			space := strings.LastIndexByte(sample, ' ')
			value, err := strconv.ParseFloat(sample[space+1:], 64)
			check(t, err)
			values[sample[:space]] = value
		}
	}
	return values
}

// expect waits until each series meets its condition, written as "series = 1" or "series > 0".
func expect(t *testing.T, env *testenv.Env, conditions ...string) {
	t.Helper()
	eventually(t, func() error {
		values := scrape(t, env)
		for _, condition := range conditions {
			words := strings.Fields(condition)
			bound, err := strconv.ParseFloat(words[2], 64)
			check(t, err)
			got, found := values[words[0]]
			if met := map[string]bool{"=": got == bound, ">": got > bound}[words[1]]; !found || !met {
				return fmt.Errorf("want %s, got %v (present: %v)", condition, got, found)
			}
		}
		return nil
	})
}

// rule is an alert or a recording rule.
type rule struct {
	Alert, Record, Expr string
	Annotations         map[string]string
}

func readRules(t *testing.T) (rules []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	check(t, yaml.Unmarshal([]byte(read(t, configsDir+"alerts.yml")), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}
