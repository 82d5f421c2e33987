package testenv_test

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"freshet/testenv"
)

// startUntil starts the binary, and returns its output up to a line that matches
// ready. The function that it returns interrupts it, and expects a clean exit.
func startUntil(t *testing.T, ready string, variables []string, args ...string) (output string, interrupt func()) {
	t.Helper()
	cmd := testenv.Command(testenv.Binary(t), args...)
	cmd.Env = append(cmd.Env, variables...)
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(pipe); !strings.Contains(output, ready); output += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("it ended early:\n%s", output)
		}
	}
	return output, func() {
		t.Helper()
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Fatalf("after SIGINT: %v", err)
		}
	}
}

func addressAfter(t *testing.T, label, text string) string {
	t.Helper()
	match := regexp.MustCompile(label + `(127\.0\.0\.1:\d+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no address after %q in:\n%s", label, text)
	}
	return match[1]
}

func TestDemo(t *testing.T) {
	scratch := t.TempDir()
	story, interrupt := startUntil(t, "Metrics", []string{"TMPDIR=" + scratch}, "demo", "--keep")
	expectText(t, story, "INCREMENTAL", "REINITIALIZE", "500 rows and 0 tombstones", "All checks passed")
	server := addressAfter(t, "--server ", story)
	count := runProgram(t, "", testenv.Binary(t), "sql", "--server", server, "--format", "csv", "-c", "SELECT COUNT(*) AS n FROM category_revenue")
	expectText(t, count.output(t), "N\n5\n")
	for _, sign := range []string{ // of the live load
		"orders WHERE id > 500100",
		"INFORMATION_SCHEMA.REJECTED_RECORDS",
		"INFORMATION_SCHEMA.SNAPSHOTS WHERE snapshot_id = 'catalogue-1' AND state = 'APPLIED'",
	} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
			if runProgram(t, "", testenv.Binary(t), "sql", "--server", server, "--format", "csv", "-c", "SELECT COUNT(*) AS n FROM "+sign).output(t) != "N\n0\n" {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("no rows in %s", sign)
			}
		}
	}
	interrupt()
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind (%v)", left, err)
	}
}

func TestSQLCommand(t *testing.T) {
	binary := testenv.Binary(t)
	server := testenv.Start(t, testenv.Options{Binary: binary}).SQLAddr
	file := filepath.Join(t.TempDir(), "orders.sql")
	if err := os.WriteFile(file, []byte("INSERT INTO t VALUES (2);\nSELECT totl FROM t;\nINSERT INTO t VALUES (3);"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		stdin string
		args  []string
		want  outcome
	}{
		{"", []string{"--server", server, "sql", "-c", "CREATE TABLE t (total INT)", "-c", "INSERT INTO t VALUES (1)"},
			outcome{stdout: "CREATE TABLE\nINSERT 0 1\n"}},
		{"", []string{"sql", "-f", file, "--format", "csv", "--server", server},
			outcome{stderr: file + ":2:8: no column TOTL in T; did you mean TOTAL?\n", status: 1}},
		{"SELECT SUM(total) AS s FROM t", []string{"sql", "--server=" + server, "--format", "json"},
			outcome{stdout: "[\n  {\"S\":3}\n]\n"}},
		{"", []string{"sql", "--server", server, "--format", "xml"},
			outcome{stderr: "the format is table, csv, json, jsonl or parquet, not \"xml\"\n", status: 2}},
	} {
		if got := runProgram(t, test.stdin, binary, test.args...); got != test.want {
			t.Errorf("%q:\ngot  %+v\nwant %+v", test.args, got, test.want)
		}
	}
}

func TestServeTakesAFileVariablesAndAPipeline(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "freshet.yaml")
	settings := "sql_listen: 127.0.0.1:0\nhttp_listen: 127.0.0.1:0\nkafka_listen: 127.0.0.1:0\npipeline: ../configs/shop.sql\nmemory: 1GiB\n"
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	variables := []string{"FRESHET_DATA_DIR=" + filepath.Join(dir, "data"), "FRESHET_MEMORY=256MiB", "GOMEMLIMIT="}
	var server string
	for range 2 { // the second start finds the pipeline in place
		log, interrupt := startUntil(t, "msg=serving", variables, "serve", "--config", file, "--pprof")
		server = addressAfter(t, "sql=", log)
		expectText(t, runProgram(t, "", testenv.Binary(t), "sql", "--server", server, "-c", "FLUSH; SHOW SINKS").output(t), "PRODUCT_REVENUE_OUT")
		for path, want := range map[string]string{
			"/readyz": "ready", "/debug/pprof/": "goroutine", "/metrics": "go_gc_gomemlimit_bytes 2.68435456e+08",
		} {
			response, err := http.Get("http://" + addressAfter(t, "http=", log) + path)
			if err != nil {
				t.Fatal(err)
			}
			var page strings.Builder
			if err := response.Write(&page); err != nil {
				t.Fatal(err)
			}
			expectText(t, page.String(), "200 OK", want)
		}
		interrupt()
	}
	if got := runProgram(t, "", testenv.Binary(t), "sql", "--server", server, "-c", "FLUSH"); got.status != 3 {
		t.Errorf("with the server gone: %+v", got)
	} else {
		expectText(t, got.stderr, "cannot reach Freshet at "+server)
	}
}
