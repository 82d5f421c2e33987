package plan

import (
	"slices"

	"freshet/internal/expr"
)

// orderJoins rebuilds a tree of cross joins and filters, as the binder made it,
// into a left-deep tree of joins on equal keys. It takes inputs in the order
// written, but puts off any that would need a cross product. Table sizes play
// no part, so a query always has the same plan.
func orderJoins(root *Join, conditions []expr.Expr) Node {
	g := &joinGraph{}
	g.add(root)
	g.addTests(conditions, 0)
	g.at = make([]int, len(g.owner))
	g.place()
	g.attach(g.first())
	for range len(g.inputs) - 1 {
		g.place()
		g.attach(g.next())
	}
	g.place()
	for _, t := range g.tests {
		if !t.placed {
			g.tree = filter(g.tree, g.inTree(t.condition))
		}
	}
	return pick(g.tree, g.at)
}

// joinGraph numbers the columns of all its inputs in one sequence.
type joinGraph struct {
	inputs []*joinInput
	owner  []*joinInput // of each column
	tests  []*joinTest  // in the order that the query makes them

	tree Node  // the inputs joined so far
	at   []int // where each of their columns is in tree
}

type joinInput struct {
	node       Node
	offset     int         // the number of its first column
	conditions []expr.Expr // to apply before it is joined
	joined     bool
}

type joinTest struct {
	condition expr.Expr
	reads     []*joinInput
	canFail   bool
	sides     []joinSide // two, if the test may become a join key
	placed    bool
}

type joinSide struct {
	key   expr.Expr
	reads []*joinInput
}

func (g *joinGraph) add(n Node) {
	offset := len(g.owner)
	switch n := n.(type) {
	case *Join:
		g.add(n.Left)
		g.add(n.Right)
		return
	case *Filter:
		if _, overJoin := n.Input.(*Join); overJoin && !isRandom(n.Condition) {
			g.add(n.Input)
			g.addTests(expr.Conjuncts(n.Condition), offset)
			return
		}
	}
	input := &joinInput{node: n, offset: offset}
	g.inputs = append(g.inputs, input)
	g.owner = append(g.owner, slices.Repeat([]*joinInput{input}, width(n))...)
}

func (g *joinGraph) addTests(conditions []expr.Expr, offset int) {
	for _, condition := range conditions {
		condition = expr.Remap(condition, func(column int) int { return column + offset })
		t := &joinTest{condition: condition, reads: g.reads(condition), canFail: expr.CanFail(condition)}
		if left, right, ok := expr.Equality(condition); ok && len(t.reads) > 1 {
			a, b := joinSide{left, g.reads(left)}, joinSide{right, g.reads(right)}
			if len(a.reads) > 0 && len(b.reads) > 0 {
				t.sides = []joinSide{a, b}
			}
		}
		g.tests = append(g.tests, t)
	}
}

func (g *joinGraph) reads(e expr.Expr) []*joinInput {
	return slices.Compact(elements(g.owner, sortedSet(expr.Columns(e))))
}

func allJoined(inputs []*joinInput) bool {
	return !slices.ContainsFunc(inputs, func(input *joinInput) bool { return !input.joined })
}

// place makes a filter of each test that needs no further join.
//
// A test that can fail waits for all those before it. Unless a key that can
// fail is waiting for it in turn, it also waits for the last join, which may
// drop the rows that it would fail on.
func (g *joinGraph) place() {
	lastKey := -1
	for i, t := range g.tests {
		if t.canFail && t.sides != nil {
			lastKey = i
		}
	}
	waiting := false
	for i, t := range g.tests {
		switch {
		case t.placed:
		case t.canFail && (waiting || i > lastKey):
		case g.tree != nil && allJoined(t.reads):
			g.tree, t.placed = filter(g.tree, g.inTree(t.condition)), true
		case len(t.reads) == 1:
			input := t.reads[0]
			input.conditions, t.placed = append(input.conditions, input.local(t.condition)), true
		case len(t.reads) == 0:
			g.inputs[0].conditions, t.placed = append(g.inputs[0].conditions, t.condition), true
		}
		waiting = waiting || !t.placed
	}
}

// candidates returns the tests that may be made keys now.
func (g *joinGraph) candidates() []*joinTest {
	var list []*joinTest
	waiting := false
	for _, t := range g.tests {
		if !t.placed && t.sides != nil && (!t.canFail || !waiting) {
			list = append(list, t)
		}
		waiting = waiting || !t.placed
	}
	return list
}

// link returns the two sides of t if it equates the tree with input.
func (t *joinTest) link(input *joinInput) (treeKey, inputKey expr.Expr, ok bool) {
	for i, side := range t.sides {
		if other := t.sides[1-i]; len(side.reads) == 1 && side.reads[0] == input && allJoined(other.reads) {
			return other.key, side.key, true
		}
	}
	return nil, nil, false
}

func (g *joinGraph) first() *joinInput {
	for _, t := range g.candidates() {
		if len(t.reads) == 2 {
			return t.reads[0]
		}
	}
	return g.inputs[0]
}

// next chooses an input that has a key to the tree, or else one that some
// other test ties to it, or else any.
func (g *joinGraph) next() *joinInput {
	left := slices.DeleteFunc(slices.Clone(g.inputs), func(input *joinInput) bool { return input.joined })
	candidates := g.candidates()
	for _, input := range left {
		for _, t := range candidates {
			if _, _, ok := t.link(input); ok {
				return input
			}
		}
	}
	for _, t := range g.tests {
		missing := slices.DeleteFunc(slices.Clone(t.reads), func(input *joinInput) bool { return input.joined })
		if !t.placed && len(t.reads) > 1 && len(missing) == 1 {
			return missing[0]
		}
	}
	return left[0]
}

// attach joins input to the tree on every key that there is between them.
func (g *joinGraph) attach(input *joinInput) {
	node, start := pushFilters(input.node, input.conditions), 0
	columns := width(node)
	if g.tree != nil {
		var treeKeys, inputKeys []expr.Expr
		for _, t := range g.candidates() {
			if treeKey, inputKey, ok := t.link(input); ok {
				treeKeys, inputKeys = append(treeKeys, g.inTree(treeKey)), append(inputKeys, input.local(inputKey))
				t.placed = true
			}
		}
		left, leftKeys := extend(g.tree, treeKeys)
		right, rightKeys := extend(node, inputKeys)
		node, start = join(left, right, leftKeys, rightKeys), width(left)
	}
	for i := range columns {
		g.at[input.offset+i] = start + i
	}
	g.tree, input.joined = node, true
}

func (g *joinGraph) inTree(e expr.Expr) expr.Expr {
	return expr.Remap(e, func(column int) int { return g.at[column] })
}

func (input *joinInput) local(e expr.Expr) expr.Expr {
	return expr.Remap(e, func(column int) int { return column - input.offset })
}
