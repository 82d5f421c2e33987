package operators

import (
	"bytes"
	"fmt"

	"freshet/changelog"
)

// The two sides of a change.
const (
	sideBefore = iota
	sideAfter
)

// windowJob is some spans, to be computed together.
type windowJob struct {
	keys   changelog.Entries // with their new counts
	before []int64           // and their old ones
	spans  []span
	size   int64 // about how much memory it takes to compute
}

// span is consecutive entries of one partition, which are computed as if they
// were all of it but for the totals that they carry.
type span struct {
	from, to         int
	emitFrom, emitTo int        // the others are only read
	carry            [2]*totals // by side, of the rows before the span; nil for none

	size, checkAt int64
}

func (j *windowJob) counts(side int) []int64 {
	if side == sideBefore {
		return j.before
	}
	return j.keys.Weights
}

func (j *windowJob) last() *span { return &j.spans[len(j.spans)-1] }

func (j *windowJob) startSpan(carry [2]*totals) {
	at := j.keys.Len()
	j.spans = append(j.spans, span{from: at, to: at, emitFrom: at, emitTo: at, carry: carry})
}

// add extends the last span.
func (j *windowJob) add(key []byte, before, after int64) {
	const entryBytes, copyBytes = 64, 32
	j.keys.Append(key, nil, after)
	j.before = append(j.before, before)
	s, size := j.last(), entryBytes+3*int64(len(key))+copyBytes*(min(before, countless)+min(after, countless))
	s.to, s.emitTo, s.size, j.size = s.to+1, s.to+1, s.size+size, j.size+size
}

// relieve deals with an open span that has outgrown a job. Unless the calls read
// whole partitions, it ends the span and goes on in another that overlaps it.
func (w *windowWalk) relieve() {
	job, s := w.job, w.job.last()
	if s.size > w.spanBytes {
		w.err = fmt.Errorf("a window function needs more than %d MiB for one partition; "+
			"add columns to PARTITION BY, or raise --memory", w.spanBytes>>20)
		return
	}
	s.checkAt = min(2*s.size, w.spanBytes)
	if w.reach == everywhere {
		return
	}
	// The entries below end have a margin after them, and the rest one before.
	end := w.marginStart(s, s.to-1)
	keep := w.marginStart(s, end)
	if end <= s.emitFrom || keep-s.from < s.to-keep {
		return
	}
	var carry [2]*totals
	if w.reach == onward {
		carry = [2]*totals{w.carried(s, sideBefore, keep), w.carried(s, sideAfter, keep)}
	}
	s.emitTo = end
	w.dispatch()
	w.job.startSpan(carry)
	for i := keep; i < s.to; i++ {
		w.job.add(job.keys.Key(i), job.before[i], job.keys.Weights[i])
	}
	w.job.last().emitFrom = end - keep
}

// marginStart steps back from an entry of the open span over a margin of each
// side's rows, and then to the first of its peers if they matter.
func (w *windowWalk) marginStart(s *span, at int) int {
	wanted := [2]int64{w.margin, w.margin}
	if !w.merger.more && !hasRows(w.job.before[at:s.to]) {
		wanted[sideBefore] = 0 // the old side ended below at, so no frame of it crosses there
	}
	for at > s.from && max(wanted[sideBefore], wanted[sideAfter]) > 0 {
		at--
		wanted[sideBefore] -= min(w.job.before[at], 1)
		wanted[sideAfter] -= min(w.job.keys.Weights[at], 1)
	}
	if w.usesPeers {
		key := w.job.keys.Key(at)
		for peers := key[:w.peers.Size(key)]; at > s.from && bytes.HasPrefix(w.job.keys.Key(at-1), peers); {
			at--
		}
	}
	return at
}

func hasRows(counts []int64) bool {
	for _, count := range counts {
		if count > 0 {
			return true
		}
	}
	return false
}
