package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryWorkloadRunsScaledDown(t *testing.T) {
	temp, profiles := t.TempDir(), t.TempDir()
	b := &bench{dir: t.TempDir()}
	if err := b.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", temp)
	flags := []string{"-binary", b.binary, "-peers=false", "-scale", "0.001"}

	var out bytes.Buffer
	if err := run(t.Context(), flags, &out, t.Output()); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, w := range workloads() {
		if !strings.Contains(out.String(), "| "+w.name+" |") {
			t.Errorf("no line for %s in\n%s", w.name, &out)
		}
	}
	if !strings.Contains(out.String(), "not the stated workloads") || strings.Contains(out.String(), "| yes |") {
		t.Errorf("a scaled run passes for a full one:\n%s", &out)
	}

	if err := run(t.Context(), append(flags, "-profile", profiles, "load/join"), io.Discard, t.Output()); err != nil {
		t.Fatal(err)
	}
	profile, err := os.ReadFile(filepath.Join(profiles, "load-join.pprof"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := gzip.NewReader(bytes.NewReader(profile)); err != nil {
		t.Errorf("the profile is not one: %v", err)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind %v (%v)", left, err)
	}
}

func TestChoose(t *testing.T) {
	chosen, err := choose([]string{"latency", "update/*/skewed", "*/latest"})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, w := range chosen {
		names = append(names, w.name)
	}
	want := []string{
		"load/latest", "update/latest/random", "update/join/skewed", "update/aggregate/skewed", "update/latest/skewed",
		"latency/quiet", "latency/rebuilding",
	}
	if !slices.Equal(names, want) {
		t.Errorf("chose %v, want %v", names, want)
	}
	if _, err := choose([]string{"load", "lod"}); err == nil {
		t.Error("a pattern that matches nothing was accepted")
	}
}

func TestCheckNoticesOneCent(t *testing.T) {
	data := newShop(1, 100, 2000)
	for _, q := range []shape{joinShape(), aggregateShape()} {
		before := q.compute(data)
		data.cents[data.orders[1].product]++
		if before.check(q.name, q.compute(data)) == nil {
			t.Errorf("%s: a changed price went unnoticed", q.name)
		}
	}
}
