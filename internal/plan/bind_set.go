package plan

import (
	"slices"

	"freshet/internal/expr"
	"freshet/internal/sql"
	"freshet/internal/types"
)

func (b *binder) setOperation(s *sql.SetOperation, with *commonTables) (Node, error) {
	union, err := b.branches(s, with)
	switch {
	case err != nil:
		return nil, err
	case s.Operator == "UNION" && s.All:
		return union, nil
	case s.Operator == "UNION":
		return distinct(union), nil
	}
	left, right := union.Branches[0], union.Branches[1]
	if s.All {
		left, right = numberCopies(left), numberCopies(right)
	}
	node, err := compareSets(left, right, s.Operator == "INTERSECT")
	if err != nil {
		return nil, sql.At(s.Pos, err)
	}
	return pick(node, sequence(width(union))), nil
}

// branches binds the branches, giving each column the type common to them all.
func (b *binder) branches(s *sql.SetOperation, with *commonTables) (*UnionAll, error) {
	node := &UnionAll{}
	for _, body := range s.Branches {
		branch, err := b.body(body, with)
		if err != nil {
			return nil, err
		}
		if node.Branches = append(node.Branches, branch); node.Schema == nil {
			node.Schema = slices.Clone(branch.Columns())
		}
		if width(branch) != width(node) {
			return nil, sql.Errorf(body.Position(), "this branch of %s has %s but the first has %d",
				s.Operator, count(width(branch), "column"), width(node))
		}
		for i, column := range branch.Columns() {
			if node.Schema[i].Type, err = expr.CommonType(node.Schema[i].Type, column.Type); err != nil {
				return nil, sql.Errorf(body.Position(), "column %s of %s: %w", sql.Quote(node.Schema[i].Name), s.Operator, err)
			}
		}
	}
	for i, branch := range node.Branches {
		exprs := references(branch)
		for j, column := range node.Schema {
			var err error
			if exprs[j], err = expr.Cast(exprs[j], column.Type); err != nil {
				return nil, sql.At(s.Branches[i].Position(), err)
			}
		}
		converted := project(branch, exprs)
		converted.Schema = slices.Clone(node.Schema)
		node.Branches[i] = converted
	}
	return node, nil
}

// numberCopies makes equal rows distinct, by a last column that counts them.
func numberCopies(n Node) Node {
	return &Window{
		Output: Output{slices.Concat(n.Columns(), []types.Column{{Name: computedName, Type: countType()}})},
		Input:  n, PartitionBy: sequence(width(n)),
		Calls: []WindowCall{term{WindowCall: WindowCall{Func: RowNumber}}.placed(nil)},
	}
}

// compareSets yields the distinct rows of left that right has, or else those
// that it lacks, followed by two counts. Grouping makes NULL equal NULL, and
// keeps one entry for each distinct row.
func compareSets(left, right Node, shared bool) (Node, error) {
	var c composer
	columns := width(left)
	marked := func(n Node, mark expr.Expr) Node { return project(n, append(references(n), mark)) }
	left, right = marked(left, c.keep(expr.Cast(expr.Null(), types.Of(types.Boolean)))), marked(right, expr.Bool(true))
	counts := &Aggregate{
		Input:   &UnionAll{Output: Output{slices.Clone(left.Columns())}, Branches: []Node{left, right}},
		GroupBy: sequence(columns), Calls: []Call{{Func: CountRows}, {Func: Count, Arg: columns}},
	}
	counter := types.Column{Name: computedName, Type: countType()}
	counts.Schema = slices.Concat(left.Columns()[:columns], []types.Column{counter, counter})
	inAll, inRight := reference(counts, columns), reference(counts, columns+1)
	conditions := []expr.Expr{c.call("=", inRight, expr.Int(0))}
	if shared {
		conditions = []expr.Expr{c.call(">", inRight, expr.Int(0)), c.call(">", inAll, inRight)}
	}
	if c.err != nil {
		return nil, c.err
	}
	return filter(counts, conditions...), nil
}
