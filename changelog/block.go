package changelog

import (
	"hash/crc32"
	"io"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
)

// block is part of a sorted run.
type block struct {
	first   []byte
	rows    int
	entries *Entries          // or else
	spilled *io.SectionReader // its weights, offsets and keys
	sum     uint32            // the CRC-32C of those
}

// cut makes blocks of sorted entries. They stay in memory if they may and there is room.
func (o *overflow) cut(run *Entries, mayStay bool) ([]block, error) {
	fits := mayStay && o.reserve(cap(run.data)+12*cap(run.Weights))
	var blocks []block
	var buffer []byte
	for from := 0; from < run.Len(); {
		rows := sort.Search(run.Len()-from, func(n int) bool {
			return int(run.offsets[from+n]-run.offsets[from])+12*n >= blockBytes
		})
		b := block{first: run.Key(from), rows: rows, entries: run.Slice(from, from+rows)}
		if !fits {
			buffer = append(append(buffer[:0], arrow.GetBytes(b.entries.Weights)...), arrow.GetBytes(b.entries.offsets)...)
			buffer = append(buffer, run.data[run.offsets[from]:run.offsets[from+rows]]...)
			spilled, err := o.write(buffer)
			if err != nil {
				return nil, err
			}
			b = block{first: slices.Clone(b.first), rows: rows, spilled: spilled, sum: crc32.Checksum(buffer, castagnoli)}
		}
		blocks, from = append(blocks, b), from+rows
	}
	return blocks, nil
}

func (b block) load() (*Entries, error) {
	if b.entries != nil {
		return b.entries, nil
	}
	raw := make([]byte, b.spilled.Size())
	if _, err := b.spilled.ReadAt(raw, 0); err != nil {
		return nil, spillError(b.spilled, err)
	}
	if crc32.Checksum(raw, castagnoli) != b.sum {
		return nil, spillError(b.spilled, ErrDamaged)
	}
	e := &Entries{
		Weights: arrow.GetData[int64](raw[:8*b.rows]),
		offsets: arrow.GetData[uint32](raw[8*b.rows : 12*b.rows+4]),
		data:    raw[12*b.rows+4:],
	}
	base := e.offsets[0]
	for i := range e.offsets {
		e.offsets[i] -= base
	}
	return e, nil
}
