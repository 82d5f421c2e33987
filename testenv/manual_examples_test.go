package testenv_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"freshet/testenv"
)

// TestManualExamples runs each page's sql and sh blocks in order, on a server and in
// a directory of the page's own. The sql blocks share one session. A comment on the
// line before a block changes that:
//
//	<!-- not run: REASON -->  it needs something that the test does not set up
//	<!-- output -->           it is not run, but is part of what the last sh block printed
//
// Lines that start with go build or test Freshet, and are left out.
func TestManualExamples(t *testing.T) {
	for _, p := range readManual(t) {
		if !slices.ContainsFunc(p.blocks, block.runs) {
			continue
		}
		t.Run(filepath.Base(p.path), func(t *testing.T) {
			t.Parallel()
			env := testenv.Start(t, testenv.Options{Binary: testenv.Binary(t), KafkaListen: "127.0.0.1:0"})
			work := newWorkspace(t, env)
			var printed string
			for _, b := range p.blocks {
				switch {
				case b.mark == "output":
					if !strings.Contains(squeeze(printed), squeeze(b.text)) {
						t.Errorf("%s:%d: the output is\n%s", p.path, b.line, printed)
					}
				case !b.runs():
				case b.language == "sql":
					if _, err := env.Try(b.text); err != nil {
						t.Fatalf("%s:%d: %v", p.path, b.line, err)
					}
				default:
					printed = work.run(t, p, b)
				}
			}
		})
	}
}

var goCommand = regexp.MustCompile(`(?m)^go .*\n`)

// script returns the commands of an sh block that the test runs.
func (b block) script() string { return goCommand.ReplaceAllString(b.text, "") }

func (b block) runs() bool {
	return !strings.HasPrefix(b.mark, "not run: ") && (b.language == "sql" || b.language == "sh" && b.script() != "")
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// examplePrograms are all that an example finds on its PATH, so that one which would
// install or start something else fails.
var examplePrograms = []string{"bash", "cat", "curl", "date", "grep", "head", "kcat", "mkdir", "psql", "sed", "sh", "sleep"}

// leavesTheTest matches an absolute path, a URL or an address.
var leavesTheTest = regexp.MustCompile(`[\s=>]/\w|://\w|localhost|[\w.]:\d{4}\b|\s-h \w`)

// prelude has `freshet serve` return once it is serving, as if by Ctrl-C.
const prelude = `set -euo pipefail
freshet() {
	if [[ ${1-} != serve ]]; then "$binary" "$@"; return; fi
	: >serve.log
	"$binary" "$@" --sql-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 --kafka-listen 127.0.0.1:0 2>>serve.log &
	until grep -q serving serve.log; do
		kill -0 $! || { cat serve.log >&2; return 1; }
		sleep 0.05
	done
	kill $! && wait $!
}
`

// workspace runs a page's sh blocks, in a directory that has the repository's examples.
type workspace struct {
	dir       string
	variables []string
	addresses []string // pairs: a default address as the manual writes it, and the server's
}

func newWorkspace(t *testing.T, env *testenv.Env) workspace {
	t.Helper()
	dir, bin := t.TempDir(), t.TempDir()
	for _, examples := range []string{"configs", "docs/snapshot"} {
		if err := os.CopyFS(filepath.Join(dir, examples), os.DirFS(filepath.Join(root, examples))); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range examplePrograms {
		if path, err := exec.LookPath(name); err == nil {
			if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	_, sqlPort, _ := net.SplitHostPort(env.SQLAddr)
	return workspace{
		dir:       dir,
		variables: []string{"PATH=" + bin, "HOME=" + dir, "binary=" + testenv.Binary(t), "FRESHET_SERVER=" + env.SQLAddr},
		addresses: []string{
			"127.0.0.1:9092", env.KafkaAddr, "127.0.0.1:5454", env.SQLAddr, "127.0.0.1:8454", env.HTTPAddr,
			"-h 127.0.0.1 -p 5454", "-h 127.0.0.1 -p " + sqlPort,
		},
	}
}

// run returns what a block that has to succeed printed.
func (w workspace) run(t *testing.T, p page, b block) string {
	t.Helper()
	for _, name := range examplePrograms {
		if name == "bash" || slices.Contains(strings.Fields(b.text), name) {
			needProgram(t, name)
		}
	}
	script, rest := b.script(), b.script()
	for pair := range slices.Chunk(w.addresses, 2) {
		script, rest = strings.ReplaceAll(script, pair[0], pair[1]), strings.ReplaceAll(rest, pair[0], "@")
	}
	if outside := leavesTheTest.FindString(rest); outside != "" {
		t.Fatalf("%s:%d: %q leaves the test's directory or server; change it, or mark the block <!-- not run: REASON -->", p.path, b.line, outside)
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "bash", "-c", prelude+script)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.dir, w.variables, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s:%d: %v\n%s%s", p.path, b.line, err, &stdout, &stderr)
	}
	return stdout.String()
}
