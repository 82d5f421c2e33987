package main

import (
	"fmt"
	"strings"
	"testing"

	"freshet/state"
)

func commandLine(args ...string) (status int, output string) {
	root := rootCommand()
	var out strings.Builder
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(root), out.String()
}

func TestExitStatuses(t *testing.T) {
	server := newRig(t).service.SQLAddr()
	t.Setenv("FRESHET_SERVER", server)
	for _, test := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"version"}, 0, fmt.Sprintf("data format: %d\n", state.FormatVersion)},
		{[]string{"--version"}, 0, "data format: "},
		{[]string{"sql", "-c", "SELECT 1"}, 0, "(1 row)"},
		{[]string{"sql", "-c", "SELECT nothing"}, statusFailed, "NOTHING"},
		{[]string{"serv"}, statusUsage, "Did you mean this?\n\tserve\n"},
		{[]string{"help"}, 0, "Exit status:"},
		{[]string{"help", "serve"}, 0, "--data-dir"},
		{[]string{"help", "serv"}, statusUsage, "Did you mean this?\n\tserve\n"},
		{[]string{"help", "sql", "nope"}, statusUsage, "give one command\nSee freshet --help."},
		{[]string{"apply"}, statusUsage, "give one SQL file"},
		{[]string{"discover"}, statusUsage, "give one or more topics"},
		{[]string{"demo", "--sql-listen", "5454"}, statusUsage, "use HOST:PORT"},
		{[]string{"sql", "-c", "SELECT 1", "--server", "5454"}, statusUsage, "HOST:PORT"},
		{[]string{"sql", "--bogus"}, statusUsage, "See freshet sql --help."},
		{[]string{"load", "t"}, statusUsage, "give a table and a file"},
		{[]string{"load", "t", "a.csv", "--decimal", "dot"}, statusUsage, "one of point, comma"},
		{[]string{"load", "t", "a.csv", "--rename", "a"}, statusUsage, "FIELD=COLUMN"},
		{[]string{"restore", "b"}, statusUsage, "data-dir"},
		{[]string{"serve", "--config", "missing.yaml"}, statusUsage, "missing.yaml"},
		{[]string{"demo", "--sql-listen", ":0"}, statusUsage, "without passwords"},
		{[]string{"completion", "csh"}, statusUsage, "bash, zsh or fish"},
		{[]string{"sql", "-c", "SELECT 1", "--tls"}, statusUnreachable, server},
		{[]string{"completion", "bash"}, 0, "__start_freshet"},
		{[]string{"__complete", "sql", "--format", ""}, 0, "jsonl\n"},
		{[]string{"__complete", "help", "se"}, 0, "serve\t"},
	} {
		if status, output := commandLine(test.args...); status != test.status || !strings.Contains(output, test.says) {
			t.Errorf("%q: got status %d and %q, want %d and %q", test.args, status, output, test.status, test.says)
		}
	}
}

func TestEveryCommandHasExamplesWithRealFlags(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		for word := range strings.FieldsSeq(cmd.Example) {
			if name, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flags().Lookup(name) == nil {
				t.Errorf("%s has no flag %s", cmd.Name(), word)
			}
		}
	}
}
