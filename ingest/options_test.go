package ingest

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestOptions(t *testing.T) {
	got := define(t, "A int", "format=DEBEZIUM", "PARTITIONS=3", "START_AT=2026-05-01T02:00:00+02:00", "ON_ERROR=stop", "SNAPSHOT_TIMEOUT=2 hours").Options
	start := time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	if want := (Options{Topic: "t", Format: "debezium", Partitions: 3, StartAt: start, StopOnError: true, SnapshotTimeout: 2 * time.Hour, OnSchemaChange: "ignore"}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for option, want := range map[Option]string{
		{"TOPIC", "a b"}:                   "not a topic name",
		{"SOURCE_TABLE", "orders"}:         "db.table",
		{"FORMAT", "xml"}:                  "must be one of 'json', 'debezium'",
		{"MAX_DELETE_PERCENT", "NaN"}:      "from 0 to 100",
		{"ON_SCHEMA_CHANGE", "drop"}:       "must be one of",
		{"PARTITIONS", "0"}:                "whole number",
		{"START_AT", "yesterday"}:          "'earliest', 'latest' or a timestamp",
		{"SNAPSHOT_TIMEOUT", "5 parsecs"}:  "duration",
		{"SNAPSHOT_TIMEOUT", "1h 30x"}:     "duration",
		{"SNAPSHOT_TIMEOUT", "1m seconds"}: "duration",
		{"PARTITION", "2"}:                 "did you mean PARTITIONS?",
	} {
		_, err := ParseOptions([]Option{{"TOPIC", "t"}, option})
		if bad := new(OptionError); !errors.As(err, &bad) || bad.Index != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", option, err, want)
		}
	}
	if _, err := ParseOptions(nil); err == nil {
		t.Error("no topic was accepted")
	}
}

func TestSnapshotTimeoutIsReadWhole(t *testing.T) {
	for text, want := range map[string]time.Duration{"1h 30m": 90 * time.Minute, "1.5 Hours": 90 * time.Minute, "1  minute": time.Minute} {
		if got, err := parseTimeout(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
