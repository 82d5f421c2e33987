package state

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// isMarker reports whether a file is one by whose name Pebble finds its manifest or
// its format.
func isMarker(fs vfs.FS, name string) bool { return strings.HasPrefix(fs.PathBase(name), "marker.") }

// createMarker creates a marker between two syncs of its directory.
//
// Pebble creates a manifest, creates its marker and removes the old marker, and syncs
// the directory only then. A power cut that kept a later step without an earlier one
// would leave a store that cannot be opened.
func createMarker(fs vfs.FS, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := syncDirectory(fs, fs.PathDir(name)); err != nil {
		return nil, err
	}
	file, err := fs.Create(name, category)
	if err != nil {
		return nil, err
	}
	if err := syncDirectory(fs, fs.PathDir(name)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
