package embedded

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Verify fails if a broker would refuse to start on a copy of the files. kfake would
// silently cut a log off where it is damaged, and then give its offsets to other records.
func (files Frozen) Verify() error {
	_, err := readLogs(files)
	return err
}

// readLogs checks the files, and returns the log of each partition by its directory.
func readLogs(files []FrozenFile) (map[string]*storedLog, error) {
	byName := map[string]FrozenFile{}
	for _, f := range files {
		byName[f.Name] = f
	}
	if list, found := byName[checksumsFile]; found {
		if err := verifyChecksums(list, byName); err != nil {
			return nil, err
		}
	}
	logs, err := readTopics(byName)
	if err != nil {
		return nil, err
	}
	shorterName := func(a, b FrozenFile) int { return cmp.Compare(len(a.Name), len(b.Name)) }
	for _, f := range slices.SortedStableFunc(slices.Values(files), shorterName) { // a log's segments by number
		log, dir := logs[path.Dir(f.Name)], strings.TrimSuffix(f.path, filepath.FromSlash(f.Name))
		switch _, hasMeta := byName["meta.json"]; {
		case path.Ext(f.Name) == ".log":
			err = verifyEntries(f)
		case path.Ext(f.Name) != ".dat":
		case !hasMeta:
			err = fmt.Errorf("%smeta.json is missing; restore a backup", dir)
		case log == nil: // kfake would append a new topic's records to a log that it had not loaded
			err = fmt.Errorf("%stopics.json is damaged or missing, for it lacks the partition %s; restore a backup, or move that directory away", dir, filepath.Dir(f.path))
		case !log.deleted:
			err = log.readSegment(f, byName)
		}
		if err != nil {
			return nil, err
		}
	}
	return logs, nil
}

// readTopics returns an empty log for each partition that kfake will load.
func readTopics(byName map[string]FrozenFile) (map[string]*storedLog, error) {
	var stored struct {
		Topics []struct {
			Name       string
			ID         []byte
			Partitions int32
		}
	}
	if f, found := byName["topics.json"]; found {
		text, err := f.readAll()
		if err != nil {
			return nil, err
		} else if err := json.Unmarshal(text, &stored); err != nil {
			return nil, fmt.Errorf("%s is damaged; restore a backup (%w)", f.path, err)
		}
	}
	logs := map[string]*storedLog{}
	for _, topic := range stored.Topics {
		_, deleted := byName[deletionIntent(topic.ID)]
		for p := range topic.Partitions {
			logs[partitionDir(topic.Name, p)] = &storedLog{topic: topic.Name, partition: p, deleted: deleted, open: map[int64]int16{}}
		}
	}
	return logs, nil
}

// verifyEntries checks a log of producers or of groups. Only its last entry may be torn.
func verifyEntries(f FrozenFile) error {
	log, err := f.readAll()
	for at := soundEntries(log); err == nil && at < len(log); at++ {
		if entrySize(log[at:]) > 0 {
			return fmt.Errorf("%s is damaged; restore a backup, or move it away to start without the groups or producers that it holds", f.path)
		}
	}
	return err
}

func (l *storedLog) readSegment(data FrozenFile, byName map[string]FrozenFile) error {
	segment := strings.TrimSuffix(data.path, ".dat")
	f, found := byName[strings.TrimSuffix(data.Name, ".dat")+".idx"]
	if data.size == 0 && (!found || f.size == 0) {
		return nil // it was just being created
	} else if !found {
		return damagedLog(segment + ".idx")
	}
	index, err := f.readAll()
	if err != nil {
		return err
	}
	file, err := os.Open(data.source)
	if err != nil {
		return err
	}
	defer file.Close()
	l.segment, l.size, l.batches = segment, 0, 0
	err = l.readBatches(index, bufio.NewReader(io.LimitReader(file, data.size)))
	l.torn = l.size < data.size
	return err
}

// readBatches leaves out the last batch if it is cut short or blank, or has no index
// entry, as a crash or a power cut may leave it.
func (l *storedLog) readBatches(index []byte, log *bufio.Reader) error {
	var raw []byte
	for ; len(index) >= indexEntryBytes; index = index[indexEntryBytes:] {
		last := len(index) < 2*indexEntryBytes
		if last && index[0] == 0 {
			break
		}
		if index[1] != byte(checksum(index[2:indexEntryBytes])) {
			return damagedLog(l.segment + ".idx")
		}
		var whole bool
		var err error
		if raw, whole, err = readBatch(log, raw); err != nil {
			return err
		}
		// The checksum leaves out the first offset and the length.
		sound := len(raw) >= batchHeaderBytes && checksum(raw[batchCRCEnd:]) == binary.BigEndian.Uint32(raw[batchCRCEnd-4:])
		if last && !whole && !sound {
			return nil
		}
		var batch kmsg.RecordBatch
		if !whole || !sound || batch.ReadFrom(raw) != nil || batch.FirstOffset < l.next {
			return damagedLog(l.segment + ".dat")
		}
		l.size, l.batches, l.lastEntry = l.size+int64(len(raw)), l.batches+1, [indexEntryBytes]byte(index)
		l.next = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		if batch.Attributes&controlBit != 0 {
			delete(l.open, batch.ProducerID)
		} else if index[indexEntryBytes-1] != 0 {
			l.open[batch.ProducerID] = batch.ProducerEpoch
		}
	}
	_, whole, err := readBatch(log, raw)
	if whole && err == nil {
		if _, end := log.Peek(1); end == nil {
			return damagedLog(l.segment + ".idx")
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
