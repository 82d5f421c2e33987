package ingest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/sql"
)

const (
	formatJSON     = "json"
	formatDebezium = "debezium"

	defaultSnapshotTimeout = 10 * time.Minute
)

// Option is one NAME = value of a table's WITH clause.
type Option struct{ Name, Value string }

// Options is a checked WITH clause, made by ParseOptions. It can be stored as JSON.
type Options struct {
	Topic           string        `json:"topic"`
	Format          string        `json:"format"`
	Partitions      int32         `json:"partitions,omitempty"` // 0: not given
	StartAt         int64         `json:"start_at"`             // as kafka.ListOffsets takes it
	StopOnError     bool          `json:"stop_on_error,omitempty"`
	TimestampUnit   string        `json:"timestamp_unit,omitempty"`
	DecimalEncoding string        `json:"decimal_encoding,omitempty"`
	SnapshotTimeout time.Duration `json:"snapshot_timeout"`
}

// OptionError says which option ParseOptions refused.
type OptionError struct {
	Index int // in the list that was passed
	Err   error
}

func (e *OptionError) Error() string { return e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// ParseOptions checks a WITH clause without contacting Kafka. Names, and values
// that are keywords, may be in either case. The error for a bad option is an
// *OptionError.
func ParseOptions(list []Option) (Options, error) {
	o := Options{Format: formatJSON, StartAt: kafka.Earliest, SnapshotTimeout: defaultSnapshotTimeout}
	for i, option := range list {
		if err := o.set(strings.ToUpper(option.Name), option.Value); err != nil {
			return Options{}, &OptionError{Index: i, Err: err}
		}
	}
	if o.Topic == "" {
		return Options{}, errors.New("a table fed by Kafka needs a topic: WITH (TOPIC = 'name')")
	}
	return o, nil
}

func (o *Options) set(name, value string) (err error) {
	switch name {
	case "TOPIC":
		o.Topic = value
		return kafka.CheckTopicName(value)
	case "FORMAT":
		if slices.Contains([]string{"avro", "maxwell", "canal"}, strings.ToLower(value)) {
			return fmt.Errorf("FORMAT = '%s' is not supported; use 'json' or 'debezium'", value)
		}
		o.Format, err = oneOf(name, value, formatJSON, formatDebezium)
	case "PARTITIONS":
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 1 || n > maxPartitions {
			return fmt.Errorf("PARTITIONS must be a whole number from 1 to %d, not '%s'", maxPartitions, value)
		}
		o.Partitions = int32(n)
	case "START_AT":
		o.StartAt, err = parseStart(value)
	case "ON_ERROR":
		value, err = oneOf(name, value, "reject", "stop")
		o.StopOnError = value == "stop"
	case "TIMESTAMP_UNIT":
		o.TimestampUnit, err = oneOf(name, value, "s", "ms", "us", "ns")
	case "DECIMAL_ENCODING":
		o.DecimalEncoding, err = oneOf(name, value, "base64", "string")
	case "SNAPSHOT_TIMEOUT":
		o.SnapshotTimeout, err = parseTimeout(value)
	case "ON_SCHEMA_CHANGE":
		if !strings.EqualFold(value, "ignore") {
			return fmt.Errorf("ON_SCHEMA_CHANGE = '%s' is not supported; only 'ignore' is", value)
		}
	case "SOURCE_TABLE", "VERSION_COLUMN", "MAX_DELETE_PERCENT", "MERGE_UPDATE_COLUMNS", "MERGE_EXCLUDE_COLUMNS", "DEAD_LETTER_TOPIC":
		return fmt.Errorf("the option %s is not supported", name)
	default:
		known := []string{"TOPIC", "FORMAT", "PARTITIONS", "START_AT", "ON_ERROR", "TIMESTAMP_UNIT", "DECIMAL_ENCODING", "SNAPSHOT_TIMEOUT"}
		if closest := sql.Closest(name, known); closest != "" {
			return fmt.Errorf("no table option %s; did you mean %s?", name, closest)
		}
		return fmt.Errorf("no table option %s; the options are %s", name, strings.Join(known, ", "))
	}
	return err
}

func oneOf(name, value string, allowed ...string) (string, error) {
	if lower := strings.ToLower(value); slices.Contains(allowed, lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%s must be one of '%s', not '%s'", name, strings.Join(allowed, "', '"), value)
}

func parseStart(value string) (int64, error) {
	switch strings.ToLower(value) {
	case "earliest":
		return kafka.Earliest, nil
	case "latest":
		return kafka.LastStable, nil
	}
	text := strings.Replace(strings.Replace(value, "T", " ", 1), " +", "+", 1)
	for _, layout := range []string{time.DateTime + "Z07:00", time.DateTime + "Z07", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return max(at.UnixMilli(), 0), nil
		}
	}
	return 0, fmt.Errorf("START_AT must be 'earliest', 'latest' or a timestamp such as '2026-05-01 12:00:00', not '%s'", value)
}

// parseTimeout reads '10 minutes' or '10m'.
func parseTimeout(value string) (time.Duration, error) {
	text := strings.ToLower(strings.TrimSpace(value))
	if count, unit, ok := strings.Cut(text, " "); ok {
		short := map[string]string{"millisecond": "ms", "second": "s", "minute": "m", "hour": "h"}
		text = count + short[strings.TrimSuffix(strings.TrimSpace(unit), "s")]
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, fmt.Errorf("SNAPSHOT_TIMEOUT must be a duration such as '10 minutes', not '%s'", value)
	}
	return timeout, nil
}
