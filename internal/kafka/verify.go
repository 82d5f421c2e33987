package kafka

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// verifyLogs checks each acknowledged batch in the broker's directory. kfake would
// silently cut a log off at a damaged one, and then give its offsets to other records.
func verifyLogs(dir string) error {
	return filepath.WalkDir(filepath.Join(dir, "partitions"), func(path string, _ fs.DirEntry, err error) error {
		if segment, isIndex := strings.CutSuffix(path, ".idx"); isIndex && err == nil {
			err = verifySegment(segment)
		}
		if errors.Is(err, fs.ErrNotExist) { // it was just being created, or removed
			return nil
		}
		return err
	})
}

// Verify fails if a broker would refuse to start on a copy of the files.
func (files Frozen) Verify() error {
	byName := map[string]FrozenFile{}
	for _, f := range files {
		byName[f.file.Name()] = f
	}
	for name, f := range byName {
		segment, isIndex := strings.CutSuffix(name, ".idx")
		if data, found := byName[segment+".dat"]; isIndex && found {
			index, err := io.ReadAll(f.contents())
			if err == nil {
				err = verifyBatches(segment, index, data.contents())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func verifySegment(segment string) error {
	index, err := os.ReadFile(segment + ".idx")
	if err != nil {
		return err
	}
	file, err := os.Open(segment + ".dat")
	if err != nil {
		return err
	}
	defer file.Close()
	return verifyBatches(segment, index, file)
}

// verifyBatches lets the last batch pass if it is cut short or blank, as a power cut may leave it.
func verifyBatches(segment string, index []byte, data io.Reader) error {
	log := bufio.NewReader(data)
	var batch []byte
	var next uint64
	for ; len(index) >= indexEntryBytes; index = index[indexEntryBytes:] {
		last := len(index) < 2*indexEntryBytes
		if last && index[0] == 0 {
			return nil
		}
		if index[1] != byte(checksum(index[2:indexEntryBytes])) {
			return damagedLog(segment + ".idx")
		}
		header, err := log.Peek(batchHeaderBytes)
		if err == nil {
			size := batchLengthEnd + int(binary.BigEndian.Uint32(header[8:]))
			if last && size == batchLengthEnd {
				return nil
			}
			if size < batchHeaderBytes || size > 2*maxBatchBytes {
				return damagedLog(segment + ".dat")
			}
			batch = slices.Grow(batch[:0], size)[:size]
			_, err = io.ReadFull(log, batch)
		}
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if last && err != nil {
			return nil
		}
		// The checksum leaves out the first offset.
		if err != nil || checksum(batch[batchCRCEnd:]) != binary.BigEndian.Uint32(batch[batchCRCEnd-4:]) || binary.BigEndian.Uint64(batch) < next {
			return damagedLog(segment + ".dat")
		}
		next = binary.BigEndian.Uint64(batch) + 1
	}
	return nil
}

func damagedLog(name string) error {
	return fmt.Errorf("%s is damaged; restore a backup, or move the directory %s away to start without that partition's records", name, filepath.Dir(name))
}
