package state

import (
	"bufio"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// bufferedFS gathers the writes to sstables, which Pebble makes a block at a
// time. Nothing reads an sstable before it is synced and closed.
type bufferedFS struct{ vfs.FS }

func (fs bufferedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return &bufferedFile{File: file, buffer: bufio.NewWriterSize(file, 256<<10)}, nil
}

func (fs bufferedFS) Unwrap() vfs.FS { return fs.FS }

type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (f *bufferedFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }

func (f *bufferedFile) Sync() error { return errors.Join(f.buffer.Flush(), f.File.Sync()) }

func (f *bufferedFile) SyncData() error { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }

func (f *bufferedFile) SyncTo(length int64) (fullSync bool, err error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}

func (f *bufferedFile) Close() error { return errors.Join(f.buffer.Flush(), f.File.Close()) }
