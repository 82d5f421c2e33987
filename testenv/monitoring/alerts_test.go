package monitoring_test

import (
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"freshet/testenv"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	var file struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Expected  []any `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	check(t, yaml.Unmarshal([]byte(read(t, configsDir+"alerts_test.yml")), &file))
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Checks {
			if len(c.Expected) > 0 {
				fires[c.Alertname] = true
			} else {
				quiet[c.Alertname] = true
			}
		}
	}
	for _, r := range readRules(t) {
		if r.Alert != "" && (!fires[r.Alert] || !quiet[r.Alert]) {
			t.Errorf("%s needs a test in which it fires, and one in which it does not", r.Alert)
		}
	}
	promtool(t, "", "check", "config", "--lint-fatal", configsDir+"prometheus.yml")
	promtool(t, "", "test", "rules", configsDir+"alerts_test.yml")
}

func TestEveryAlertHasARunbookEntryThatRuns(t *testing.T) {
	t.Parallel()
	manual := read(t, manualPath)
	for _, r := range readRules(t) {
		if r.Alert == "" {
			continue
		}
		_, entry, _ := strings.Cut(manual, "\n### "+r.Alert+"\n")
		if entry, _, _ = strings.Cut(entry, "\n### "); !strings.Contains(entry, "```sql") {
			t.Errorf("%s has no runbook entry with a statement to run", r.Alert)
		}
		if got, want := r.Annotations["runbook"], "docs/monitoring.md#"+strings.ToLower(r.Alert); got != want {
			t.Errorf("%s links to %s, want %s", r.Alert, got, want)
		}
	}
	env := testenv.Start(t, testenv.Options{KafkaListen: "127.0.0.1:0"})
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		env.Exec(block[1])
	}
	// Of the statements in the text, some are refused unless there is something to repair.
	for _, inline := range regexp.MustCompile("`((?:ALTER|SELECT) [^`.]*)`").FindAllStringSubmatch(manual, -1) {
		if _, err := env.Try(inline[1]); err != nil && !strings.HasSuffix(inline[1], "SKIP RECORD") && !strings.HasSuffix(inline[1], "ABORT SNAPSHOT") {
			t.Errorf("%s: %v", inline[1], err)
		}
	}
}
