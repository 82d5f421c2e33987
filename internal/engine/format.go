package engine

import (
	"github.com/cockroachdb/pebble/v2/vfs"

	"freshet/state"
)

// CheckFormat returns the error with which Open would refuse a data directory for its
// format. Call it before anything else writes there.
func CheckFormat(dir string) error {
	_, err := state.CheckFormat(vfs.Default, dir)
	return err
}
