package durability

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

// replica is a table as a read-committed consumer of its sink sees it. It refuses a
// history with a gap or a repeat.
type replica struct {
	table   string
	columns []string
	upserts bool // the format is json, and not debezium

	counts     map[string]int    // by row
	byKey      map[string]string // the row
	versions   map[string]int    // by key: that of its last change
	partitions map[int32]*cursor
}

type cursor struct {
	offset  int64
	version int
	ended   bool // that version's last record has come
}

func newReplica(table string, upserts bool, columns ...string) *replica {
	return &replica{
		table: table, columns: columns, upserts: upserts,
		counts: map[string]int{}, byKey: map[string]string{}, versions: map[string]int{}, partitions: map[int32]*cursor{},
	}
}

func newReplicas() []*replica {
	return []*replica{
		newReplica("totals", true, "grp", "n", "total", "edition"),
		newReplica("joined", false, "id", "grp", "val", "note", "stocked"),
		newReplica("seen", false, "grp", "val"),
	}
}

// follow reads the topic to its end, where no version may be unfinished.
func (r *replica) follow(ctx context.Context, client *kgo.Client) error {
	ctx = context.WithoutCancel(ctx) // a request that is given up takes the client's connection along
	topic, err := kafka.LookupTopic(ctx, client, r.table+".out")
	if err != nil {
		return err
	}
	logs, err := kafka.Logs(ctx, client, topic)
	for partition, log := range logs {
		at := cmp.Or(r.partitions[int32(partition)], &cursor{ended: true})
		r.partitions[int32(partition)] = at
		if err := log.Read(ctx, at.offset, func(record *kgo.Record) error { return r.apply(at, record) }); err != nil {
			return err
		}
		if !at.ended {
			return fmt.Errorf("%s stops in the middle of version %d", log, at.version)
		}
	}
	return err
}

func (r *replica) apply(at *cursor, record *kgo.Record) error {
	headers := map[string]int{}
	for _, h := range record.Headers {
		headers[h.Key], _ = strconv.Atoi(string(h.Value))
	}
	version, key := headers["freshet-version"], string(record.Key)
	if at.ended && version <= at.version || !at.ended && version != at.version {
		return fmt.Errorf("version %d follows %+v", version, *at)
	}
	var change struct{ Before, After map[string]json.RawMessage }
	var err error
	if !r.upserts {
		err = json.Unmarshal(record.Value, &change)
	} else if record.Value != nil {
		err = json.Unmarshal(record.Value, &change.After)
	}
	before, after := r.line(change.Before), r.line(change.After)
	if r.upserts {
		before = r.byKey[key]
	}
	switch {
	case err != nil:
		return err
	case before == after, key != "" && r.versions[key] == version:
		return fmt.Errorf("%s %s is a repeat", key, record.Value)
	case before != "" && r.counts[before] == 0, key != "" && before != r.byKey[key]:
		return fmt.Errorf("%s %s does not follow from %q", key, record.Value, r.byKey[key])
	}
	r.counts[before]--
	r.counts[after]++
	r.byKey[key], r.versions[key] = after, version
	*at = cursor{offset: record.Offset + 1, version: version, ended: headers["freshet-version-end"] == version}
	return nil
}

// line returns a row as execute does, or "" for none.
func (r *replica) line(fields map[string]json.RawMessage) string {
	if fields == nil {
		return ""
	}
	values := make([]string, len(r.columns))
	for i, column := range r.columns {
		if values[i] = strings.Trim(string(fields[column]), `"`); values[i] == "null" {
			values[i] = "NULL"
		}
	}
	return strings.Join(values, ",")
}

func (r *replica) lines() (lines []string) {
	for line, n := range r.counts {
		if line != "" {
			lines = append(lines, slices.Repeat([]string{line}, n)...)
		}
	}
	return lines
}
