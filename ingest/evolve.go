package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/internal/sql"
	"freshet/internal/table"
)

// A table counts this many unknown fields by name, and the rest as one.
const (
	maxUnknownFields = 100
	maxUnknownName   = 200 // bytes
	otherFields      = "(other fields)"
)

// Evolver changes a table's columns on behalf of its source.
type Evolver interface {
	// Evolve makes all the edits durable, or none, and returns the table's new
	// definition. The source writes nothing meanwhile. It must give up when ctx ends.
	Evolve(ctx context.Context, edits []sql.ColumnEdit) (Definition, error)
}

// CheckRescale fails if giving column i another scale would change what its records mean.
func (d Definition) CheckRescale(i int) error {
	o, err := d.columnOptions(i)
	if err == nil && defaultEncoding(d.Columns[i].Type, d.Options, o).logical == logicalDecimal {
		err = errors.New("DECIMAL_ENCODING = 'base64' reads records at the column's scale, so their values would shift")
	}
	return err
}

// Evolves reports whether records can change the table's columns.
func (o Options) Evolves() bool {
	return o.OnSchemaChange == schemaAppend || o.OnSchemaChange == schemaSync
}

// evolution ends a session just before a record that needs other columns. Everything
// earlier is committed first, then the columns change, and the next session starts at
// that record. A crash anywhere in between only has it found again.
type evolution struct {
	record    string
	partition int32
	offset    int64
	edits     []sql.ColumnEdit
}

// Error says what the record asks for.
func (e *evolution) Error() string {
	var list []string
	for _, edit := range e.edits {
		if name := sql.Quote(edit.Column.Name); edit.Action == sql.AddColumn {
			list = append(list, fmt.Sprintf("has the new field %s %s", name, edit.Column.Type))
		} else {
			list = append(list, "has a schema without the column "+name)
		}
	}
	return e.record + " " + strings.Join(list, " and ")
}

func (d *drift) additions() (edits []sql.ColumnEdit) {
	for _, column := range d.added {
		edits = append(edits, sql.ColumnEdit{Action: sql.AddColumn, Column: sql.ColumnDef{Column: column}})
	}
	return edits
}

// takeDrift ends the session at a record that differs from the table.
func (q *sequencer) takeDrift(s *segment) {
	d := &q.source.definition
	e := &evolution{record: q.source.locate(s.partition, s.next), partition: s.partition, offset: s.next, edits: s.drift.additions()}
	// Partitions are read at their own pace. A record from before one that another
	// partition has delivered may just predate the column, and must not cost its values.
	if newest := q.newestBeside(s.partition); newest > 0 && s.time.UnixMilli() <= newest {
		q.source.outdated.Store(newest)
	} else {
		for _, column := range s.drift.missing {
			e.edits = append(e.edits, sql.ColumnEdit{Action: sql.DropColumn, Column: sql.ColumnDef{Column: d.Columns[column]}})
		}
	}
	switch {
	case len(e.edits) == 0:
		q.halt(errReread)
	case d.Options.Evolves():
		q.halt(e)
	default:
		halt := haltf("%s (ON_SCHEMA_CHANGE = 'fail'); make the table match with ALTER TABLE, and it goes on from there", e.Error())
		q.halt(q.source.stuckAt(e.partition, e.offset, e.Error(), halt))
	}
}

// newestBeside returns the time of the newest record taken from any other partition.
func (q *sequencer) newestBeside(partition int32) (newest int64) {
	for i, at := range q.fields.Times {
		if i != int(partition) {
			newest = max(newest, at)
		}
	}
	return newest
}

// evolve makes the change that ended a session. It returns errReread if it did.
func (s *source) evolve(ctx context.Context, e *evolution) error {
	d, err := s.definition.Evolver.Evolve(ctx, e.edits)
	if err != nil {
		return s.stuckAt(e.partition, e.offset, e.Error(), fmt.Errorf("%s, and the table waits there: %w", e.Error(), err))
	}
	s.log.Info("columns changed", "cause", e.Error())
	s.adopt(d)
	return errReread
}

// adopt takes over other columns and options, between sessions. It leaves alone the parts of the
// definition that other goroutines read.
func (s *source) adopt(d Definition) {
	own := &s.definition
	own.Columns, own.ColumnIDs, own.ColumnOptions, own.Key = d.Columns, d.ColumnIDs, d.ColumnOptions, d.Key
	own.Options = d.Options
}

// openTables gives a session the table and its staged snapshots in the present columns.
// Staged rows follow the table only here, so a crash cannot leave them behind for good.
func (s *source) openTables() (err error) {
	if s.table, err = s.config.Tables.Table(s.definition.ID, s.definition.Spec()); err != nil {
		return err
	}
	spec := s.definition.stagingSpec()
	for number, staged := range s.staging {
		if staged.Has(spec) {
			continue
		}
		tables, err := s.config.Tables.Reshape(s.config.State.Begin(), table.Reshaping{Table: staged, Spec: spec})
		if err != nil {
			return err
		}
		s.staging[number] = tables[0]
	}
	return nil
}

// Alter holds a table's source still while change commits the name, columns and options
// of d, and then lets it go on, even if it was halted. Callers of CatchUp wait through it.
func (m *Manager) Alter(d Definition, change func() error) error {
	s := m.source(d.ID)
	if s == nil {
		return errors.New("the table has no source")
	}
	return s.hold(func() error {
		if err := change(); err != nil {
			return err
		}
		s.adopt(d)
		s.relabel(d)
		s.tryAfresh()
		return nil
	})
}

// fieldNotes is what a checkpoint holds for ON_SCHEMA_CHANGE.
type fieldNotes struct {
	// Unknown counts rows by field that matched no column, under 'ignore'.
	Unknown map[string]int64 `json:"unknown,omitempty"`
	// Times holds, by partition, the newest record's Unix time in milliseconds,
	// under 'sync_all_columns'.
	Times []int64 `json:"times,omitempty"`
}

func (n fieldNotes) clone() fieldNotes {
	return fieldNotes{Unknown: maps.Clone(n.Unknown), Times: slices.Clone(n.Times)}
}

// noteFields accounts for a segment that goes into a step.
func (q *sequencer) noteFields(s *segment) {
	n := &q.fields
	for name, rows := range s.unknown {
		name = strings.ToValidUTF8(name[:min(len(name), maxUnknownName)], "?")
		if n.Unknown[name] == 0 && len(n.Unknown) >= maxUnknownFields {
			name = otherFields
		}
		if n.Unknown == nil {
			n.Unknown = map[string]int64{}
		}
		n.Unknown[name] += rows
	}
	if q.source.definition.Options.OnSchemaChange == schemaSync && s.events != nil && s.events.Len() > 0 {
		n.Times = append(n.Times, make([]int64, len(q.partitions)-len(n.Times))...)
		n.Times[s.partition] = max(n.Times[s.partition], s.lastTime.UnixMilli())
	}
}

// UnknownFields returns how many rows have had each field that matched no column,
// since the table was created. The map must not be changed. It does no I/O.
func (m *Manager) UnknownFields(id uint64) map[string]int64 {
	if s := m.source(id); s != nil {
		return s.fields.Load().Unknown
	}
	return nil
}
