package kafka

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// How kfake stores a partition: N.dat is record batches as Kafka sends them, from
// offset N, and N.idx has one entry for each, written just after it:
//
//	format (1) | low byte of the rest's CRC (1) | leader epoch (4) | time (8) | in a transaction (1)
//
// Producers are in pids.log and groups in groups.log, as JSON entries:
//
//	length (4) | CRC (4) | format (2) | text
const (
	storedFormat     = 1
	indexEntryBytes  = 15
	batchLengthEnd   = 12 // a batch starts with its first offset, then the length of the rest
	batchCRCEnd      = 21
	batchHeaderBytes = 61
	entryFrameBytes  = 8

	transactionalBit = 0x10
	controlBit       = 0x20
)

// storedLog is what a restart needs to know of a partition's files.
type storedLog struct {
	segment       string          // the last with a batch, without its extension
	size, batches int64           // of that segment
	lastEntry     []byte          // of its index
	next          int64           // offset
	open          map[int64]int16 // the epoch of each producer with an open transaction
}

// repairLogs mends what a crash has left in the broker's directory.
//
// It aborts each transaction that was open, as Kafka does at its timeout. Left to itself
// kfake writes no marker, so consumers would take the producer's later transactions for
// part of the aborted one, and after the next crash the aborted one for part of those.
func repairLogs(dir string) error {
	if err := errors.Join(cutTornEntry(filepath.Join(dir, "pids.log")), cutTornEntry(filepath.Join(dir, "groups.log"))); err != nil {
		return err
	}
	partitions, err := os.ReadDir(filepath.Join(dir, "partitions"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	logs, open := make([]storedLog, len(partitions)), map[int64]int16{}
	for i, partition := range partitions {
		if err := logs[i].load(filepath.Join(dir, "partitions", partition.Name())); err != nil {
			return err
		}
		maps.Copy(open, logs[i].open)
	}
	if _, err := os.Stat(filepath.Join(dir, "session_state.json")); err == nil || len(open) == 0 {
		return nil // after a clean stop, transactions go on
	}
	// Fencing comes first, or a producer could commit the rest of an aborted transaction.
	if err := fenceProducers(filepath.Join(dir, "pids.log"), open); err != nil {
		return err
	}
	for _, log := range logs {
		if err := log.abortOpen(); err != nil {
			return err
		}
	}
	return nil
}

func (l *storedLog) load(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	l.open = map[int64]int16{}
	slices.SortStableFunc(files, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) }) // by number
	for _, file := range files {
		if name, isLog := strings.CutSuffix(file.Name(), ".dat"); isLog {
			if err := l.loadSegment(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadSegment cuts a segment back to its last batch with an index entry. A crash can
// leave one more, which was never acknowledged. Only the entry says that a batch is
// transactional, so kfake would load that one as committed.
func (l *storedLog) loadSegment(segment string) error {
	index, err := os.ReadFile(segment + ".idx")
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the log was just created
	} else if err != nil {
		return err
	}
	file, err := os.Open(segment + ".dat")
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var header [batchHeaderBytes]byte
	var size, batches int64
	for ; len(index) >= indexEntryBytes && size+batchHeaderBytes <= info.Size(); index = index[indexEntryBytes:] {
		if _, err := file.ReadAt(header[:], size); err != nil {
			return err
		}
		var batch kmsg.RecordBatch
		_ = batch.ReadFrom(header[:]) // it misses the records
		end := size + batchLengthEnd + int64(uint32(batch.Length))
		if end > info.Size() {
			break
		}
		size, batches = end, batches+1
		l.segment, l.size, l.batches, l.lastEntry = segment, size, batches, index[:indexEntryBytes]
		l.next = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		if batch.Attributes&controlBit != 0 {
			delete(l.open, batch.ProducerID)
		} else if index[indexEntryBytes-1] != 0 {
			l.open[batch.ProducerID] = batch.ProducerEpoch
		}
	}
	if size == info.Size() {
		return nil
	}
	return os.Truncate(segment+".dat", size)
}

// abortOpen appends an abort marker for each open transaction.
func (l *storedLog) abortOpen() error {
	if len(l.open) == 0 {
		return nil
	}
	entry := slices.Clone(l.lastEntry)
	entry[indexEntryBytes-1] = 0
	entry[1] = byte(checksum(entry[2:]))
	var markers, entries []byte
	for producer, epoch := range l.open {
		markers, entries = append(markers, abortMarker(l.next, producer, epoch+1)...), append(entries, entry...)
		l.next++
	}
	if err := replaceTail(l.segment+".dat", l.size, markers); err != nil {
		return err
	}
	return replaceTail(l.segment+".idx", l.batches*indexEntryBytes, entries)
}

func abortMarker(offset, producer int64, epoch int16) []byte {
	key := kmsg.ControlRecordKey{Type: kmsg.ControlRecordKeyTypeAbort}
	record := kmsg.Record{Key: key.AppendTo(nil), Value: new(kmsg.EndTxnMarker).AppendTo(nil)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		FirstOffset: offset, Magic: 2, Attributes: transactionalBit | controlBit, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: producer, ProducerEpoch: epoch, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	draft := batch.AppendTo(nil)
	batch.Length, batch.CRC = int32(len(draft)-batchLengthEnd), int32(checksum(draft[batchCRCEnd:]))
	return batch.AppendTo(nil)
}

// fenceProducers notes that each producer's transaction was aborted, under its next epoch.
func fenceProducers(path string, epochs map[int64]int16) error {
	log, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var entries []byte
	for producer, epoch := range epochs {
		text, err := json.Marshal(map[string]any{"type": "endtx", "pid": producer, "epoch": epoch + 1, "commit": false})
		if err != nil {
			return err
		}
		body := append(binary.LittleEndian.AppendUint16(nil, storedFormat), text...)
		entries = binary.LittleEndian.AppendUint32(entries, uint32(len(body)))
		entries = append(binary.LittleEndian.AppendUint32(entries, checksum(body)), body...)
	}
	return replaceTail(path, int64(len(log)), entries)
}

// cutTornEntry removes what follows a log's last sound entry. kfake would append after
// that, where it never reads.
func cutTornEntry(path string) error {
	log, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if sound := soundEntries(log); err == nil && sound < len(log) {
		return replaceTail(path, int64(sound), nil)
	}
	return err
}

// soundEntries returns how many bytes at the start of a log are sound entries.
func soundEntries(log []byte) (at int) {
	for size := entrySize(log); size > 0; size = entrySize(log[at:]) {
		at += size
	}
	return at
}

// entrySize returns 0 unless log starts with a sound entry.
func entrySize(log []byte) int {
	if len(log) <= entryFrameBytes {
		return 0
	}
	size := entryFrameBytes + int(binary.LittleEndian.Uint32(log))
	if size == entryFrameBytes || size > len(log) || checksum(log[entryFrameBytes:size]) != binary.LittleEndian.Uint32(log[4:]) {
		return 0
	}
	return size
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// replaceTail durably makes a file its first bytes and then tail.
func replaceTail(path string, keep int64, tail []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if err = file.Truncate(keep); err == nil {
		_, err = file.Write(tail)
	}
	return errors.Join(err, file.Sync(), file.Close())
}
