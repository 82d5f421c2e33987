package testenv_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"freshet/testenv"
)

// buildBinary builds the command once, when a test first needs it. Tests that run
// under the race detector get a command that does too.
var buildBinary func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "freshet-binary-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	buildBinary = sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "freshet")
		race, cgo := "-race=false", "CGO_ENABLED=0"
		if underRaceDetector() {
			race, cgo = "-race", "CGO_ENABLED=1"
			// A race must end the command at once: one that is killed has no exit status to tell by.
			if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"); err != nil {
				return "", fmt.Errorf("configure the race detector: %w", err)
			}
		}
		build := exec.Command("go", "build", race, "-o", path, "freshet/cmd/freshet")
		build.Env = append(os.Environ(), cgo)
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build the binary: %w\n%s", err, output)
		}
		return path, nil
	})
	m.Run()
}

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func realBinary(t *testing.T) string {
	t.Helper()
	path, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not installed", name)
	}
}

// outcome is how a program ended.
type outcome struct {
	stdout, stderr string
	status         int
}

func runProgram(t *testing.T, stdin, program string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := testenv.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// output returns what a program that has to succeed wrote.
func (o outcome) output(t *testing.T) string {
	t.Helper()
	if o.status != 0 {
		t.Fatalf("exit status %d\n%s\n%s", o.status, o.stdout, o.stderr)
	}
	return o.stdout
}

// expectRows checks a query's rows, each written with spaces between its values.
func expectRows(t *testing.T, env *testenv.Env, query string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range env.Query(query) {
		got = append(got, strings.Join(row, " "))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s\ngot  %q\nwant %q", query, got, want)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
