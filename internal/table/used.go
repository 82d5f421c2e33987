package table

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// HasFiles reports whether a directory for Open is known to hold micro-partitions.
func HasFiles(fs vfs.FS, dir string) bool {
	names, _ := fs.List(dir) // Open reports a directory that cannot be used
	return slices.ContainsFunc(names, func(name string) bool {
		_, ok := parseFileName(name)
		return ok
	})
}
