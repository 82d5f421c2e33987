package server

import (
	"fmt"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/types"
)

// jsonAnswer writes {"results": [{"columns", "rows", "notices", "tag"}, ...], "error"}.
type jsonAnswer struct {
	body         *responseBody
	quoteNumbers bool
	maxRows      uint64 // of each result; 0 for all
	statements   int

	// Of the running statement:
	open, hasColumns bool
	sent, omitted    uint64 // rows
	notices          []string
}

func (a *jsonAnswer) put(text string) { a.body.pending = append(a.body.pending, text...) }

func (a *jsonAnswer) begin(bool) {
	if a.statements++; a.statements == 1 {
		a.put(`{"results":[{`)
	} else {
		a.put(",{")
	}
	a.open, a.hasColumns, a.sent, a.omitted, a.notices = true, false, 0, 0, nil
}

func (a *jsonAnswer) Notice(text string) { a.notices = append(a.notices, text) }

func (a *jsonAnswer) Columns(columns []types.Column) error {
	a.put(`"columns":[`)
	for i, column := range columns {
		if i > 0 {
			a.put(",")
		}
		a.body.pending = appendString(append(a.body.pending, `{"name":`...), column.Name)
		a.put(`,"type":"` + column.Type.String() + `"}`)
	}
	a.put(`],"rows":[`)
	a.hasColumns = true
	return nil
}

func (a *jsonAnswer) Rows(b *changelog.Batch) error {
	for i, weight := range b.Weights {
		for ; weight > 0; weight-- {
			if a.maxRows > 0 && a.sent == a.maxRows {
				a.omitted += uint64(weight)
				break
			}
			if a.sent++; a.sent > 1 {
				a.put(",")
			}
			a.body.pending = a.appendRow(a.body.pending, b, i)
			if err := a.body.flushIfFull(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *jsonAnswer) appendRow(dst []byte, b *changelog.Batch, i int) []byte {
	dst = append(dst, '\n', '[')
	for c, v := range b.Columns {
		if c > 0 {
			dst = append(dst, ',')
		}
		if a.quoteNumbers && v.Type.Kind == types.Number && !v.IsNull(i) {
			dst = append(expr.AppendJSON(append(dst, '"'), v, i), '"')
		} else {
			dst = expr.AppendJSON(dst, v, i)
		}
	}
	return append(dst, ']')
}

func (a *jsonAnswer) end(tag string) error {
	a.closeResult()
	a.body.pending = append(appendString(append(a.body.pending, `,"tag":`...), tag), '}')
	return a.body.flushIfFull()
}

func (a *jsonAnswer) closeResult() {
	if a.hasColumns {
		a.put("],")
	}
	if a.omitted > 0 {
		a.body.pending = fmt.Appendf(a.body.pending, `"omitted_rows":%d,`, a.omitted)
	}
	a.put(`"notices":[`)
	for i, notice := range a.notices {
		if i > 0 {
			a.put(",")
		}
		a.body.pending = appendString(a.body.pending, notice)
	}
	a.put("]")
	a.open = false
}

func (a *jsonAnswer) hasResults() bool { return a.statements > 1 || a.statements == 1 && !a.open }

func (a *jsonAnswer) finish(f *failure) {
	if a.statements == 0 {
		a.put(`{"results":[`)
	}
	if a.open {
		a.closeResult()
		a.put("}")
	}
	if a.put("]"); f != nil {
		a.body.pending = f.appendJSON(append(a.body.pending, `,"error":`...))
	}
	a.put("}\n")
}
