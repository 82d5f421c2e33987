package expr

import (
	"bytes"
	"errors"
	"fmt"

	"freshet/internal/types"
)

func variantFunctions() []function {
	variants := []class{requireVariant}
	return []function{
		{"PARSE_JSON", "text", []class{asText}, fallible(variantType, parseJSON), "Reads strict JSON. Blank text is NULL, and a repeated key is an error."},
		{"TRY_PARSE_JSON", "text", []class{asText}, total(variantType, explained(parseJSON, true)), "The same, but NULL where the text is not JSON."},
		{"TO_JSON", "v", []class{asVariant}, total(textType, concat), "The JSON text."},
		{"GET", "v, key", []class{requireVariant, asIs}, bindGet, "Also `v:key.key[index]`. Keys match exactly and indexes count from 0. NULL if there is no such member."},
		{"ARRAY_CONSTRUCT", "[value, ...]", nil, bindArray, "Also `[a, b]`. A NULL becomes JSON's null."},
		{"OBJECT_CONSTRUCT", "[key, value, ...]", nil, bindObject, "Also `{'key': value}`. Leaves out pairs with a NULL key or value."},
		{"OBJECT_CONSTRUCT_KEEP_NULL", "[key, value, ...]", nil, bindObject, "The same, but a NULL value becomes JSON's null."},
		{"ARRAY_SIZE", "v", variants, total(countType, arraySize), "The number of elements, or NULL if `v` is not an array."},
		{"ARRAY_CONTAINS", "value, v", []class{asVariant, requireVariant}, total(booleanType, arrayContains), "Whether an element equals `value`."},
		{"OBJECT_KEYS", "v", variants, total(variantType, objectKeys), "The keys as an array, or NULL if `v` is not an object."},
		{"TYPEOF", "v", []class{asVariant}, total(textType, typeOf), "`OBJECT`, `ARRAY`, `VARCHAR`, `INTEGER`, `DECIMAL`, `DOUBLE`, `BOOLEAN` or `NULL_VALUE`."},
		{"IS_NULL_VALUE", "v", variants, startsWith('n'), "Whether `v` is JSON's null."},
		{"IS_ARRAY", "v", variants, startsWith('['), "Whether `v` is an array."},
		{"IS_OBJECT", "v", variants, startsWith('{'), "Whether `v` is an object."},
	}
}

func requireVariant(e Expr) (Expr, error) {
	if kind := e.Type().Kind; kind != types.Variant && kind != types.Null {
		return nil, fmt.Errorf("expected a VARIANT, not %s; PARSE_JSON reads text", e.Type())
	}
	return asVariant(e)
}

func parseJSON(f *frame, i int) error {
	text := f.args[0].bytes(i)
	if len(bytes.TrimSpace(text)) == 0 {
		f.out.AppendNull()
		return nil
	}
	data, err := types.AppendCanonicalJSON(f.out.Data, text)
	if err != nil {
		return fmt.Errorf("cannot parse %s: %w", f.args[0].quote(i), err)
	}
	f.putData(data)
	return nil
}

func bindGet(name string, args []Expr) (_ Expr, err error) {
	if args[1].Type().IsBytes() {
		if args[1], err = asText(args[1]); err != nil {
			return nil, err
		}
		return total(variantType, getMember)(name, args)
	}
	if args[1], err = asInteger(args[1]); err != nil {
		return nil, err
	}
	return total(variantType, getElement)(name, args)
}

func getMember(f *frame, i int) error {
	f.scratch = types.AppendJSONString(f.scratch[:0], f.args[1].bytes(i))
	for key, value := range types.Members(f.args[0].bytes(i)) {
		if bytes.Equal(key, f.scratch) {
			f.out.AppendBytes(value)
			return nil
		}
	}
	f.out.AppendNull()
	return nil
}

func getElement(f *frame, i int) error {
	index := f.args[1].int(i)
	for value := range types.Elements(f.args[0].bytes(i)) {
		if index == 0 {
			f.out.AppendBytes(value)
			return nil
		}
		index--
	}
	f.out.AppendNull()
	return nil
}

// closeList ends an array or object whose entries each end with a comma.
func closeList(data []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(data, []byte(",")), bracket)
}

func bindArray(name string, args []Expr) (Expr, error) {
	return (&call{name: name, typ: variantType, args: args, kernel: seeingNulls(func(f *frame, i int) error {
		data := append(f.out.Data, '[')
		for _, arg := range f.args {
			data = append(f.appendVariant(data, arg, i), ',')
		}
		f.putData(closeList(data, ']'))
		return nil
	})}).folded(), nil
}

func bindObject(name string, args []Expr) (_ Expr, err error) {
	if len(args)%2 != 0 {
		return nil, errors.New("each key needs a value")
	}
	canFail, keys := false, map[string]bool{}
	for i := 0; i < len(args); i += 2 {
		if args[i], err = asText(args[i]); err != nil {
			return nil, err
		}
		// Keys may repeat, and a nested value may pass the limit on depth.
		key, err := constantText(args[i], "key")
		canFail = canFail || err != nil || keys[key] || args[i+1].Type().Kind == types.Variant
		keys[key] = true
	}
	keepNull := name == "OBJECT_CONSTRUCT_KEEP_NULL"
	return (&call{name: name, typ: variantType, args: args, canFail: canFail, kernel: seeingNulls(func(f *frame, i int) error {
		text := append(f.scratch[:0], '{')
		for k := 0; k < len(f.args); k += 2 {
			if key, value := f.args[k], f.args[k+1]; !key.null(i) && (keepNull || !value.null(i)) {
				text = append(types.AppendJSONString(text, key.bytes(i)), ':')
				text = append(AppendJSON(text, value.Vector, i&value.mask), ',')
			}
		}
		f.scratch = closeList(text, '}')
		data, err := types.AppendCanonicalJSON(f.out.Data, f.scratch)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		f.putData(data)
		return nil
	})}).folded(), nil
}

func arraySize(f *frame, i int) error {
	array := f.args[0].bytes(i)
	if array[0] != '[' {
		f.out.AppendNull()
		return nil
	}
	var size int64
	for range types.Elements(array) {
		size++
	}
	f.out.AppendInt(size)
	return nil
}

func arrayContains(f *frame, i int) error {
	found := false
	for element := range types.Elements(f.args[1].bytes(i)) {
		found = found || bytes.Equal(element, f.args[0].bytes(i))
	}
	f.out.AppendInt(bit(found))
	return nil
}

func objectKeys(f *frame, i int) error {
	object := f.args[0].bytes(i)
	if object[0] != '{' {
		f.out.AppendNull()
		return nil
	}
	data := append(f.out.Data, '[')
	for key := range types.Members(object) {
		data = append(append(data, key...), ',')
	}
	f.putData(closeList(data, ']'))
	return nil
}

func typeOf(f *frame, i int) error {
	name := "INTEGER"
	switch value := f.args[0].bytes(i); {
	case value[0] == '{':
		name = "OBJECT"
	case value[0] == '[':
		name = "ARRAY"
	case value[0] == '"':
		name = "VARCHAR"
	case value[0] == 'n':
		name = "NULL_VALUE"
	case value[0] == 't' || value[0] == 'f':
		name = "BOOLEAN"
	case bytes.ContainsRune(value, 'e'):
		name = "DOUBLE"
	case bytes.ContainsRune(value, '.'):
		name = "DECIMAL"
	}
	f.out.AppendString(name)
	return nil
}

func startsWith(first byte) binder {
	return total(booleanType, func(f *frame, i int) error {
		f.out.AppendInt(bit(f.args[0].bytes(i)[0] == first))
		return nil
	})
}
