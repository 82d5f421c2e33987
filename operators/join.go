package operators

import (
	"bytes"
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"freshet/changelog"
	"freshet/internal/plan"
	"freshet/internal/types"
	"freshet/state"
)

// join is an inner join on equal keys.
//
// Delta rule: one side's changes meet the other's old rows, and then the other's
// changes meet the first's new rows.
// State: for each side, (join key, row) -> count.
// Cost: one seek per changed key in each index, and the matches.
func (r *run) join(n *plan.Join, number int, left, right Input) changelog.Stream {
	return func(emit changelog.Emit) error {
		j := &join{run: r, schema: schemaOf(n), emit: emit}
		first := newSide(n.Left, n.LeftKeys, n.Select, 0, left.Rows)
		second := newSide(n.Right, n.RightKeys, n.Select, len(n.Left.Columns()), right.Rows)
		first.index, second.index = r.index(number, 0), r.index(number, 1)
		if right.Size < left.Size {
			first, second = second, first
		}
		if r.Incremental {
			return j.throughIndexes(first, second)
		}
		return j.whole(first, second)
	}
}

type join struct {
	*run
	schema []types.Type
	emit   changelog.Emit
}

// side is one input of a join, with its key columns moved to the front.
type side struct {
	rows    changelog.Stream // without those whose key has a NULL
	schema  []types.Type
	keys    int
	layout  changelog.Layout // of all the columns
	outputs []int            // the column behind each of the join's, or -1
	index   *state.Index
}

func newSide(n plan.Node, keys, selected []int, offset int, in changelog.Stream) *side {
	order := slices.Clone(keys)
	s := &side{keys: len(keys)}
	for _, column := range selected {
		column -= offset
		if column >= 0 && column < len(n.Columns()) && !slices.Contains(order, column) {
			order = append(order, column)
		}
		s.outputs = append(s.outputs, slices.Index(order, column))
	}
	for _, column := range order {
		s.schema = append(s.schema, n.Columns()[column].Type)
	}
	s.layout = changelog.Ascending(changelog.AllColumns(len(order))...)
	s.rows = func(emit changelog.Emit) error {
		return in(func(b *changelog.Batch) error { return emit(dropNulls(b.Select(order), len(keys))) })
	}
	return s
}

// dropNulls returns the rows with no NULL in their first columns.
func dropNulls(b *changelog.Batch, columns int) *changelog.Batch {
	if !slices.ContainsFunc(b.Columns[:columns], (*changelog.Vector).HasNulls) {
		return b
	}
	var rows []int32
	for row := range b.Len() {
		if !slices.ContainsFunc(b.Columns[:columns], func(v *changelog.Vector) bool { return v.IsNull(row) }) {
			rows = append(rows, int32(row))
		}
	}
	return b.Take(rows)
}

func (j *join) throughIndexes(first, second *side) error {
	if err := j.step(first, second); err != nil {
		return err
	}
	return j.step(second, first)
}

// step joins one side's rows to the other's index, and adds them to its own.
func (j *join) step(own, other *side) error {
	sorter := changelog.NewSorter(j.Memory)
	defer sorter.Close()
	if err := sorter.AddAll(own.rows, own.layout); err != nil {
		return err
	}
	workers := changelog.NewWorkers()
	err := j.store(own, sorter, func(changes *changelog.Entries) error { return j.probe(own, other, changes, workers) })
	return cmp.Or(workers.Wait(), err)
}

// store adds sorted rows to a side's index, showing them to visit first.
func (j *join) store(s *side, rows *changelog.Sorter, visit func(*changelog.Entries) error) error {
	editor := s.index.Editor()
	err := rows.Drain(func(entries *changelog.Entries) error {
		if visit != nil {
			if err := visit(entries); err != nil {
				return err
			}
		}
		for i, weight := range entries.Weights {
			editor.Add(entries.Key(i), weight)
		}
		return j.ctx.Err()
	})
	return cmp.Or(editor.Close(), err)
}

// probe finds the matches of sorted changes, and leaves it to workers to decode
// and emit them.
func (j *join) probe(own, other *side, changes *changelog.Entries, workers *changelog.Workers) error {
	if err := other.index.Settle(); err != nil {
		return err
	}
	cursor := other.index.Cursor()
	matches, found := &changelog.Entries{}, pairs{}
	from := 0 // the first change that found refers to
	flush := func(to int) error {
		if len(found.own) == 0 {
			return nil
		}
		changes, stored, p := changes.Slice(from, to), matches, found
		matches, found = matches.Like(), newPairs(len(p.own))
		return workers.Go(func() error {
			// Only the other side's columns after the key were kept.
			decoded := other.layout[:len(other.layout)-other.keys].DecodeAll(stored, other.schema[other.keys:])
			decoded.Columns = append(make([]*changelog.Vector, other.keys), decoded.Columns...)
			return j.output(own, other, own.layout.DecodeAll(changes, own.schema), decoded, p)
		})
	}
	var err error
	for start, end := 0, 0; start < changes.Len() && err == nil; start = end {
		key := changes.Key(start)
		key = key[:own.layout[:own.keys].Size(key)]
		for end++; end < changes.Len() && bytes.HasPrefix(changes.Key(end), key); {
			end++
		}
		for more := cursor.Seek(key); more && err == nil && bytes.HasPrefix(cursor.Key, key); more = cursor.Next() {
			if len(found.own) == 0 {
				from = start
			}
			for change := start; change < end; change++ {
				found.add(int32(change-from), int32(matches.Len()))
			}
			matches.Append(cursor.Key[len(key):], nil, cursor.Count())
			if matches.Full() || len(found.own) >= changelog.BatchRows {
				err = flush(end)
			}
		}
	}
	if err == nil {
		err = flush(changes.Len())
	}
	return cmp.Or(cursor.Close(), err)
}

// pairs lists matching rows of two batches.
type pairs struct{ own, other []int32 }

func newPairs(capacity int) pairs {
	return pairs{make([]int32, 0, capacity), make([]int32, 0, capacity)}
}

func (p *pairs) add(own, other int32) { p.own, p.other = append(p.own, own), append(p.other, other) }

// output emits the joined rows, in batches of bounded size. The other side's
// key columns are not read, since they equal own's.
func (j *join) output(own, other *side, ownRows, otherRows *changelog.Batch, p pairs) error {
	sources, picks := make([]*changelog.Vector, len(j.schema)), make([][]int32, len(j.schema))
	var size int64
	for i := range j.schema {
		switch column := other.outputs[i]; {
		case column < 0:
			sources[i], picks[i] = ownRows.Columns[own.outputs[i]], p.own
		case column < other.keys:
			sources[i], picks[i] = ownRows.Columns[column], p.own
		default:
			sources[i], picks[i] = otherRows.Columns[column], p.other
		}
		size += sources[i].TakeSize(picks[i])
	}
	if half := len(p.own) / 2; size > 2*changelog.BatchBytes && half > 0 {
		if err := j.output(own, other, ownRows, otherRows, pairs{p.own[:half], p.other[:half]}); err != nil {
			return err
		}
		return j.output(own, other, ownRows, otherRows, pairs{p.own[half:], p.other[half:]})
	}
	out := &changelog.Batch{Columns: sources, Weights: make([]int64, len(p.own))}
	for i := range out.Weights {
		var ok bool
		if out.Weights[i], ok = multiply(ownRows.Weights[p.own[i]], otherRows.Weights[p.other[i]]); !ok {
			return errors.New("a join gives more copies of a row than can be counted")
		}
	}
	for i, source := range sources {
		out.Columns[i] = source.Take(picks[i])
		out.Columns[i].Type = j.schema[i]
	}
	return j.emit(out)
}

// multiply returns a*b, and whether it fits.
func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int64(low), int64(high)-a>>63&b-b>>63&a == int64(low)>>63
}
