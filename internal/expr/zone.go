package expr

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for machines that have no zone database

	"freshet/internal/types"
)

func zoneFunctions() []function {
	return []function{
		{"CONVERT_TIMEZONE", "[from,] to, t", nil, bindConvertTimezone, "What clocks in `to` show, as a TIMESTAMP_NTZ, when those in `from` show `t`. Without `from`, `t` is an instant."},
		{"TIMEZONE", "zone, t", []class{asText, asIs}, bindAtTimeZone, "Also `t AT TIME ZONE zone`. Turns an instant into that zone's TIMESTAMP_NTZ, and a TIMESTAMP_NTZ in that zone into an instant."},
	}
}

// loadZone refuses the names that stand for the machine's own zone.
func loadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if name != "" && name != "Local" && name[0] >= 'A' && name[0] <= 'Z' {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("no time zone '%.60s'; use a name such as 'Europe/Paris', in that case", name)
}

func zoneOffset(zone *time.Location, instant int64) int64 {
	_, seconds := time.UnixMicro(instant).In(zone).Zone()
	return int64(seconds) * types.Second
}

// instantOf returns when a zone's clocks show a time. A time that a change of
// the clocks repeats or skips is read with the offset from before the change.
func instantOf(zone *time.Location, shown int64) int64 {
	before := zoneOffset(zone, shown-types.Day)
	if zoneOffset(zone, shown-before) != before {
		if after := zoneOffset(zone, shown+types.Day); zoneOffset(zone, shown-after) == after {
			return shown - after
		}
	}
	return shown - before
}

func bindConvertTimezone(name string, args []Expr) (_ Expr, err error) {
	read := timestampType
	if len(args) == 2 {
		args, read = []Expr{String("UTC"), args[0], args[1]}, instantType
	}
	for i, t := range []types.Type{textType, textType, read} {
		if args[i], err = Cast(args[i], t); err != nil {
			return nil, err
		}
	}
	return changeZone(name, args, timestampType)
}

func bindAtTimeZone(name string, args []Expr) (Expr, error) {
	if args[1].Type().Kind != types.Timestamp {
		return bindConvertTimezone("CONVERT_TIMEZONE", args)
	}
	return changeZone(name, []Expr{args[0], String("UTC"), args[1]}, instantType)
}

// changeZone takes the arguments from, to and a timestamp.
func changeZone(name string, args []Expr, result types.Type) (Expr, error) {
	from, err := newSetting(args, 0, loadZone)
	if err != nil {
		return nil, err
	}
	to, err := newSetting(args, 1, loadZone)
	if err != nil {
		return nil, err
	}
	return fallible(result, func(f *frame, i int) error {
		source, err := from.at(f, i)
		if err != nil {
			return err
		}
		target, err := to.at(f, i)
		if err != nil {
			return err
		}
		instant := instantOf(source, f.args[2].int(i))
		return f.putMicros(instant + zoneOffset(target, instant))
	})(name, args)
}
