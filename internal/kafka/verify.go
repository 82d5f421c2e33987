package kafka

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// verifyLogs checks the files in the broker's directory.
func verifyLogs(dir string) error {
	files, err := openAll(dir)
	if err != nil {
		return err
	}
	defer files.Close()
	return files.Verify()
}

// Verify fails if a broker would refuse to start on a copy of the files. kfake would
// silently cut a log off where it is damaged, and then give its offsets to other records.
func (files Frozen) Verify() error {
	byName := map[string]FrozenFile{}
	for _, f := range files {
		byName[f.Name] = f
	}
	if list, found := byName[checksumsFile]; found {
		if err := verifyChecksums(list, byName); err != nil {
			return err
		}
	}
	for _, f := range files {
		var err error
		switch path.Ext(f.Name) {
		case ".dat":
			err = verifySegment(f, byName)
		case ".log":
			err = verifyEntries(f)
		}
		if err != nil {
			return err
		}
	}
	return verifyTopics(files, byName)
}

// verifyTopics checks that kfake will load each log. It would append a new topic's
// records to one that it had not.
func verifyTopics(files Frozen, byName map[string]FrozenFile) error {
	var stored struct {
		Topics []struct {
			Name       string
			Partitions int
		}
	}
	if f, found := byName["topics.json"]; found {
		if err := json.NewDecoder(f.contents()).Decode(&stored); err != nil {
			return fmt.Errorf("%s is damaged; restore a backup (%w)", f.file.Name(), err)
		}
	}
	counts := map[string]int{}
	for _, topic := range stored.Topics {
		counts[url.PathEscape(topic.Name)] = topic.Partitions
	}
	for _, f := range files {
		if path.Ext(f.Name) != ".dat" {
			continue
		}
		partition := filepath.Dir(f.file.Name())
		dir, name := filepath.Join(partition, "..", ".."), filepath.Base(partition)
		if _, found := byName["meta.json"]; !found {
			return fmt.Errorf("%s is missing; restore a backup", filepath.Join(dir, "meta.json"))
		}
		dash := max(strings.LastIndexByte(name, '-'), 0)
		if number, err := strconv.Atoi(name[dash+1:]); err != nil || number >= counts[name[:dash]] {
			return fmt.Errorf("%s is damaged or missing, for it lacks the partition %s; restore a backup, or move that directory away",
				filepath.Join(dir, "topics.json"), partition)
		}
	}
	return nil
}

// verifyEntries checks a log of producers or of groups. Only its last entry may be torn.
func verifyEntries(f FrozenFile) error {
	log, err := io.ReadAll(f.contents())
	if err != nil {
		return err
	}
	for at := soundEntries(log); at < len(log); at++ {
		if entrySize(log[at:]) > 0 {
			return fmt.Errorf("%s is damaged; restore a backup, or move it away to start without the groups or producers that it holds", f.file.Name())
		}
	}
	return nil
}

func verifySegment(data FrozenFile, byName map[string]FrozenFile) error {
	segment := strings.TrimSuffix(data.file.Name(), ".dat")
	f, found := byName[strings.TrimSuffix(data.Name, ".dat")+".idx"]
	if !found && data.info.Size() == 0 {
		return nil // it was just being created
	} else if !found {
		return damagedLog(segment + ".idx")
	}
	index, err := io.ReadAll(f.contents())
	if err != nil {
		return err
	}
	return verifyBatches(segment, index, bufio.NewReader(data.contents()))
}

// verifyBatches lets the last batch pass if it is cut short or blank, or has no index
// entry, as a power cut may leave it.
func verifyBatches(segment string, index []byte, log *bufio.Reader) error {
	var batch []byte
	var next uint64
	for ; len(index) >= indexEntryBytes; index = index[indexEntryBytes:] {
		last := len(index) < 2*indexEntryBytes
		if last && index[0] == 0 {
			break
		}
		if index[1] != byte(checksum(index[2:indexEntryBytes])) {
			return damagedLog(segment + ".idx")
		}
		var whole bool
		var err error
		if batch, whole, err = readBatch(log, batch); err != nil {
			return err
		}
		// The checksum leaves out the first offset and the length.
		sound := len(batch) >= batchHeaderBytes && checksum(batch[batchCRCEnd:]) == binary.BigEndian.Uint32(batch[batchCRCEnd-4:])
		if last && !whole && !sound {
			return nil
		}
		if !whole || !sound || binary.BigEndian.Uint64(batch) < next {
			return damagedLog(segment + ".dat")
		}
		next = binary.BigEndian.Uint64(batch) + 1 + uint64(binary.BigEndian.Uint32(batch[batchCRCEnd+2:]))
	}
	_, whole, err := readBatch(log, batch)
	if whole && err == nil {
		if _, end := log.Peek(1); end == nil {
			return damagedLog(segment + ".idx")
		}
	}
	return err
}

// readBatch returns the next batch or, if there is no whole one, what there is instead.
func readBatch(log *bufio.Reader, buffer []byte) (batch []byte, whole bool, err error) {
	header, err := log.Peek(batchHeaderBytes)
	if errors.Is(err, io.EOF) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	size := batchLengthEnd + int(binary.BigEndian.Uint32(header[8:]))
	if size < batchHeaderBytes || size > 2*maxBatchBytes {
		batch, err = io.ReadAll(io.LimitReader(log, 2*maxBatchBytes))
		return batch, false, err
	}
	batch = slices.Grow(buffer[:0], size)[:size]
	n, err := io.ReadFull(log, batch)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return batch[:n], n == size, err
}

func damagedLog(name string) error {
	return fmt.Errorf("%s is damaged or missing; restore a backup, or move the directory %s away to start without that partition's records", name, filepath.Dir(name))
}
