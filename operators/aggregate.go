package operators

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/plan"
	"freshet/internal/types"
)

// aggregate computes one row for each group.
//
// Delta rule: a touched group retracts its old row and inserts its new one.
// State: (group, list, value) -> count for each list of values that MIN, MAX or
// DISTINCT needs, and after those (group, totalsTag) -> the group's totals.
// Cost: a hash per row; one seek per touched group, and per touched value.
func (r *run) aggregate(n *plan.Aggregate, number int, in changelog.Stream) changelog.Stream {
	return func(emit changelog.Emit) error {
		a := newAggregate(r, n)
		sorter := changelog.NewSorter(r.Memory)
		defer sorter.Close()
		if err := in(func(b *changelog.Batch) error { return a.reduce(b, sorter) }); err != nil {
			return err
		}
		a.leader, a.out = newLeader(r.index(number, 0)), changelog.NewDecoder(a.output, a.schema, emit)
		if a.total() && !r.Incremental {
			a.startGroup(nil)
		}
		err := sorter.Drain(func(entries *changelog.Entries) error { return cmp.Or(a.consume(entries), r.ctx.Err()) })
		if err == nil {
			err = a.finishGroup()
		}
		return cmp.Or(a.leader.close(), a.out.Close(err))
	}
}

// totalsTag sorts after the number of any list.
const totalsTag = 0xFF

type aggregate struct {
	*run
	node   *plan.Aggregate
	schema []types.Type
	output changelog.Layout // MAX is descending, so that it can be copied from its list
	lists  []valueList
	listOf []int // by call, or -1

	leader *leader
	out    *changelog.Decoder

	// The group being merged:
	open     bool
	group    []byte
	list     int // the list that the leader is in, or -1
	change   totals
	extremes []extreme // by list

	stored          totals
	key, value      []byte
	before, after   []byte
	results, values []*changelog.Vector // scratch, by output column and by list
}

// valueList is the values of one argument, best first.
type valueList struct {
	changelog.Field
	distinct bool // a DISTINCT call needs it
}

// extreme is the key of a list's first value, or empty.
type extreme struct {
	key     []byte
	touched bool
}

// totals is a group's accumulators. It is stored as varints: rows, and for each
// call its count, its sum if it is a SUM, and its extreme if it is MIN or MAX.
type totals struct {
	rows  int64
	calls []callTotal
}

type callTotal struct {
	count   int64 // values that are not NULL
	sum     exactSum
	extreme []byte
}

func newAggregate(r *run, n *plan.Aggregate) *aggregate {
	a := &aggregate{run: r, node: n, schema: schemaOf(n), listOf: slices.Repeat([]int{-1}, len(n.Calls))}
	a.output = changelog.Ascending(changelog.AllColumns(len(a.schema))...)
	for i, call := range n.Calls {
		if isExtreme(call) {
			field := changelog.Field{Column: call.Arg, Descending: call.Func == plan.Max}
			a.listOf[i] = a.findList(field, func(l valueList) bool { return l.Field == field })
			a.output[len(n.GroupBy)+i].Descending = field.Descending
		}
	}
	for i, call := range n.Calls {
		if call.Distinct && !isExtreme(call) {
			a.listOf[i] = a.findList(changelog.Field{Column: call.Arg}, func(l valueList) bool { return l.Column == call.Arg })
			a.lists[a.listOf[i]].distinct = true
		}
	}
	a.change.calls, a.stored.calls = make([]callTotal, len(n.Calls)), make([]callTotal, len(n.Calls))
	a.extremes, a.results = make([]extreme, len(a.lists)), changelog.NewBatch(a.schema, 1).Columns
	for _, list := range a.lists {
		a.values = append(a.values, changelog.NewVector(n.Input.Columns()[list.Column].Type, 1))
	}
	return a
}

func isExtreme(call plan.Call) bool { return call.Func == plan.Min || call.Func == plan.Max }

// findList returns the number of a list that will do, adding one if none does.
func (a *aggregate) findList(field changelog.Field, willDo func(valueList) bool) int {
	if !slices.ContainsFunc(a.lists, willDo) {
		a.lists = append(a.lists, valueList{Field: field})
	}
	return slices.IndexFunc(a.lists, willDo)
}

// total reports whether there is one group, which has a row even when empty.
func (a *aggregate) total() bool { return len(a.node.GroupBy) == 0 }

// consume merges what reduce produced into the index.
func (a *aggregate) consume(entries *changelog.Entries) error {
	for i, weight := range entries.Weights {
		key := entries.Key(i)
		if !a.open || !bytes.HasPrefix(key, a.group) {
			if err := a.finishGroup(); err != nil {
				return err
			}
			a.startGroup(key[:a.output[:len(a.node.GroupBy)].Size(key)])
		}
		if rest := key[len(a.group):]; rest[0] == totalsTag {
			a.change.add(a.node.Calls, rest[1:], weight)
		} else {
			a.addValue(key, weight)
		}
	}
	return nil
}

func (a *aggregate) startGroup(group []byte) {
	a.open, a.group, a.list = true, group, -1
	a.change.reset()
	for i := range a.extremes {
		a.extremes[i].touched = false
	}
}

func (a *aggregate) addValue(key []byte, weight int64) {
	number, value := changelog.DecodeIntKey(key[len(a.group):])
	list := int(number)
	if list != a.list {
		a.finishList()
		a.list = list
		a.leader.start(key[:len(key)-len(value)])
	}
	before, after := a.leader.add(key, weight)
	if !a.lists[list].distinct || (before > 0) == (after > 0) {
		return
	}
	weight = int64(cmp.Compare(after, before))
	for i, call := range a.node.Calls {
		if a.listOf[i] != list || isExtreme(call) {
			continue
		}
		a.change.calls[i].count += weight
		if call.Func == plan.Sum {
			a.values[list].Truncate(0)
			changelog.Layout{{Descending: a.lists[list].Descending}}.Decode(value, a.values[list:])
			a.change.calls[i].sum.addValue(a.values[list], 0, weight)
		}
	}
}

func (a *aggregate) finishList() {
	if a.list < 0 {
		return
	}
	e := &a.extremes[a.list]
	e.key, e.touched = e.key[:0], true
	if first, found := a.leader.finish(); found {
		e.key = append(e.key, first[len(a.leader.prefix):]...)
	}
}

// finishGroup stores the group's new totals, and emits the change in its row.
func (a *aggregate) finishGroup() error {
	if !a.open {
		return nil
	}
	a.finishList()
	a.key = append(append(a.key[:0], a.group...), totalsTag)
	old, existed := a.leader.editor.Get(a.key)
	a.stored.reset()
	if existed {
		a.stored.add(a.node.Calls, old, 1)
		a.change.add(a.node.Calls, old, 1)
	}
	now := &a.change
	for i, call := range a.node.Calls {
		if isExtreme(call) && a.extremes[a.listOf[i]].touched {
			now.calls[i].extreme = a.extremes[a.listOf[i]].key
		}
	}
	if now.rows < 0 {
		return ErrInconsistent
	}
	var errBefore, errAfter error
	a.before, errBefore = a.appendResults(a.before[:0], &a.stored)
	a.after, errAfter = a.appendResults(a.after[:0], now)
	if now.rows == 0 {
		a.leader.editor.Delete(a.key)
	} else if a.State != nil {
		a.value = now.marshal(a.value[:0], a.node.Calls)
		a.leader.editor.Put(a.key, a.value)
	}
	had, has := existed || a.total() && a.Incremental, now.rows > 0 || a.total()
	if had == has && errBefore == nil && errAfter == nil && bytes.Equal(a.before, a.after) {
		return nil
	}
	if had {
		if err := a.emitRow(a.before, errBefore, -1); err != nil {
			return err
		}
	}
	if !has {
		return nil
	}
	return a.emitRow(a.after, errAfter, 1)
}

// appendResults appends the key of each call's result.
func (a *aggregate) appendResults(dst []byte, t *totals) ([]byte, error) {
	for i, call := range a.node.Calls {
		column, total := len(a.node.GroupBy)+i, &t.calls[i]
		v := a.results[column]
		v.Truncate(0)
		switch {
		case call.Func == plan.CountRows:
			v.AppendInt(t.rows)
		case call.Func == plan.Count:
			v.AppendInt(total.count)
		case call.Func == plan.Sum && total.count > 0:
			if err := total.sum.appendTo(v); err != nil {
				return dst, err
			}
		case len(total.extreme) > 0:
			dst = append(dst, total.extreme...)
			continue
		default:
			v.AppendNull()
		}
		dst = a.output[column:column+1].Append(dst, a.results, 0)
	}
	return dst, nil
}

func (a *aggregate) emitRow(results []byte, failure error, weight int64) error {
	if failure == nil {
		return a.out.Add(a.group, results, weight)
	}
	groups := len(a.node.GroupBy)
	var row changelog.Entries
	row.Append(a.group, nil, weight)
	return a.fail(a.node.Columns()[:groups], a.output[:groups].DecodeAll(&row, a.schema[:groups]), []expr.RowError{{Err: failure}})
}

func (t *totals) reset() {
	t.rows = 0
	clear(t.calls)
}

func (t *totals) marshal(dst []byte, calls []plan.Call) []byte {
	dst = binary.AppendVarint(dst, t.rows)
	for i, call := range calls {
		total := &t.calls[i]
		dst = binary.AppendVarint(dst, total.count)
		if call.Func == plan.Sum {
			dst = total.sum.marshal(dst)
		} else if isExtreme(call) {
			dst = append(binary.AppendVarint(dst, int64(len(total.extreme))), total.extreme...)
		}
	}
	return dst
}

// add adds weight times the marshalled totals, and takes their extremes.
func (t *totals) add(calls []plan.Call, r record, weight int64) {
	t.rows += r.int() * weight
	for i, call := range calls {
		total := &t.calls[i]
		total.count += r.int() * weight
		if call.Func == plan.Sum {
			total.sum.addMarshalled(&r, weight)
		} else if isExtreme(call) {
			total.extreme = r.bytes()
		}
	}
}
