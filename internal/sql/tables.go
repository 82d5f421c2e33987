package sql

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Tables returns each place where a query names a table or a view, rather than
// one of its own WITH queries, in the order of the text.
func Tables(q *Query) []*TableName {
	var found []*TableName
	findTables(reflect.ValueOf(q), nil, &found)
	slices.SortFunc(found, func(a, b *TableName) int { return cmp.Compare(a.Name.Offset, b.Name.Offset) })
	return slices.CompactFunc(found, func(a, b *TableName) bool { return a.Name.Offset == b.Name.Offset })
}

func findTables(v reflect.Value, common []string, found *[]*TableName) {
	switch v.Kind() {
	case reflect.Interface:
		findTables(v.Elem(), common, found)
	case reflect.Pointer:
		if v.IsNil() {
			return
		}
		switch node := v.Interface().(type) {
		case *TableName:
			if len(node.Parts) != 1 || !slices.Contains(common, node.Parts[0]) {
				*found = append(*found, node)
			}
		case *Query:
			for _, with := range node.With {
				findTables(reflect.ValueOf(with.Query), common, found)
				common = append(slices.Clip(common), with.Alias.Name)
			}
			rest := *node
			rest.With = nil
			v = reflect.ValueOf(&rest)
		}
		findTables(v.Elem(), common, found)
	case reflect.Slice:
		for i := range v.Len() {
			findTables(v.Index(i), common, found)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if hasMeaning(v.Type(), i) {
				findTables(v.Field(i), common, found)
			}
		}
	}
}

// RenameTables returns the text of a query with each of its Tables called what
// rename says. One that has no alias keeps its last name as one, if that changes.
func RenameTables(query string, rename func(Name) []string) (string, error) {
	q, err := ParseQuery(query)
	if err != nil {
		return "", err
	}
	var edits []replacement
	for _, table := range Tables(q) {
		p := &parser{lexer: lexer{text: query, at: table.Name.Pos}}
		p.advance()
		p.tableName()
		parts := rename(table.Name)
		edits = append(edits, replacement{table.Name.Offset, p.previous.end, Quote(parts...)})
		if table.Alias.Name == "" && parts[len(parts)-1] != table.Last() {
			p.travel(&TableName{})
			edits = append(edits, replacement{p.previous.end, p.previous.end, " AS " + Quote(table.Last())})
		}
	}
	slices.SortFunc(edits, func(a, b replacement) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	copied := 0
	for _, edit := range edits {
		out.WriteString(query[copied:edit.start] + edit.text)
		copied = edit.end
	}
	return out.String() + query[copied:], nil
}

// SameQuery reports whether two texts are one query, but for their spacing, their
// comments and the case of keywords and bare names.
func SameQuery(a, b string) bool {
	return sameParsed(a, b, ParseQuery)
}

// SameExpr is SameQuery for expressions.
func SameExpr(a, b string) bool { return sameParsed(a, b, ParseExpr) }

func sameParsed[T any](a, b string, parse func(string) (T, error)) bool {
	left, leftErr := parse(a)
	right, rightErr := parse(b)
	return a == b || leftErr == nil && rightErr == nil && same(reflect.ValueOf(left), reflect.ValueOf(right))
}

// SameDefinition reports whether two statements give a table the same columns, key and query.
func SameDefinition(a, b *CreateTable) bool {
	return same(reflect.ValueOf([]any{a.Columns, a.PrimaryKey, a.Query}), reflect.ValueOf([]any{b.Columns, b.PrimaryKey, b.Query}))
}
