package kafka

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// How kfake stores a partition: N.dat is record batches as Kafka sends them, and
// N.idx has one entry for each, written just after it.
const (
	indexEntryBytes  = 15
	batchHeaderBytes = 12 // the first offset, then the length of the rest
)

// dropUnindexedBatches cuts each log back to its last batch with an index entry.
// A crash can leave one more, which was never acknowledged. Only the entry says
// that a batch is transactional, so kfake would load that one as committed.
func dropUnindexedBatches(dir string) error {
	err := filepath.WalkDir(filepath.Join(dir, "partitions"), func(path string, _ fs.DirEntry, err error) error {
		segment, isLog := strings.CutSuffix(path, ".dat")
		if err != nil || !isLog {
			return err
		}
		index, err := os.Stat(segment + ".idx")
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the log was just created
		} else if err != nil {
			return err
		}
		return keepBatches(path, index.Size()/indexEntryBytes)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func keepBatches(path string, count int64) error {
	log, err := os.Open(path)
	if err != nil {
		return err
	}
	defer log.Close()
	var header [batchHeaderBytes]byte
	for end := int64(0); ; count-- {
		if _, err := log.ReadAt(header[:], end); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if count == 0 {
			return os.Truncate(path, end)
		}
		end += batchHeaderBytes + int64(binary.BigEndian.Uint32(header[8:]))
	}
}
