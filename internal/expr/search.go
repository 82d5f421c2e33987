package expr

import (
	"bytes"
	"errors"
	"unicode"
	"unicode/utf8"
)

func patternOperators() []function {
	return []function{
		{"LIKE", "text, pattern [, escape]", []class{asText}, bindLike, "`text [NOT] LIKE pattern [ESCAPE 'c']`. `%` matches any characters and `_` one. There is no default escape."},
		{"ILIKE", "text, pattern [, escape]", []class{asText}, bindLike, "LIKE, ignoring case."},
	}
}

func searchFunctions() []function {
	texts := []class{asText}
	return []function{
		{"CONTAINS", "text, part", texts, textTest(bytes.Contains), "Whether `part` occurs in the text."},
		{"STARTSWITH, STARTS_WITH", "text, part", texts, textTest(bytes.HasPrefix), "Whether the text starts with `part`."},
		{"ENDSWITH, ENDS_WITH", "text, part", texts, textTest(bytes.HasSuffix), "Whether the text ends with `part`."},
		{"POSITION, CHARINDEX", "part, text [, start]", []class{asText, asText, asInteger}, total(countType, position), "Where `part` first occurs, counted from 1, or 0. Also `POSITION(part IN text)`."},
		{"STRPOS, INSTR", "text, part", nil, func(_ string, args []Expr) (Expr, error) { return Call("POSITION", args[1], args[0]) }, "The same, with the text first."},
		{"REPLACE", "text, old [, new]", texts, fallible(textType, replace), "Replaces or removes every `old`."},
		{"TRANSLATE", "text, from, to", texts, total(textType, translate), "Replaces each character in `from` with the one at its place in `to`, or removes it."},
		{"SPLIT_PART", "text, delimiter, number", []class{asText, asText, asInteger}, total(textType, splitPart), "One part, counted from 1, or from the end if negative. Empty if there is none."},
	}
}

func textTest(test func(text, part []byte) bool) binder {
	return total(booleanType, func(f *frame, i int) error {
		f.out.AppendInt(bit(test(f.args[0].bytes(i), f.args[1].bytes(i))))
		return nil
	})
}

func position(f *frame, i int) error {
	text, start := f.args[1].bytes(i), 0
	if len(f.args) > 2 {
		start = prefixSize(text, f.args[2].int(i)-1)
	}
	var place int64
	if at := bytes.Index(text[start:], f.args[0].bytes(i)); at >= 0 {
		place = length(text[:start+at]) + 1
	}
	f.out.AppendInt(place)
	return nil
}

func replace(f *frame, i int) error {
	data, text, old := f.out.Data, f.args[0].bytes(i), f.args[1].bytes(i)
	var replacement []byte
	if len(f.args) > 2 {
		replacement = f.args[2].bytes(i)
	}
	for at := bytes.Index(text, old); at >= 0 && len(old) > 0; at = bytes.Index(text, old) {
		data, text = append(append(data, text[:at]...), replacement...), text[at+len(old):]
		if len(data)-len(f.out.Data) > maxTextBytes {
			return errTextTooLong
		}
	}
	f.putData(append(data, text...))
	return nil
}

func translate(f *frame, i int) error {
	data, from, to := f.out.Data, f.args[1].bytes(i), f.args[2].bytes(i)
	for text := f.args[0].bytes(i); len(text) > 0; {
		char := text[:prefixSize(text, 1)]
		text = text[len(char):]
		if at := bytes.Index(from, char); at >= 0 {
			char = to[prefixSize(to, length(from[:at])):]
			char = char[:prefixSize(char, 1)]
		}
		data = append(data, char...)
	}
	f.putData(data)
	return nil
}

func splitPart(f *frame, i int) error {
	text, delimiter, number := f.args[0].bytes(i), f.args[1].bytes(i), f.args[2].int(i)
	parts := int64(1)
	if len(delimiter) > 0 {
		parts += int64(bytes.Count(text, delimiter))
	}
	if number < 0 {
		number += parts + 1
	} else {
		number = max(number, 1)
	}
	if number < 1 || number > parts {
		text = nil
	} else if parts > 1 {
		for range number - 1 {
			_, text, _ = bytes.Cut(text, delimiter)
		}
		text, _, _ = bytes.Cut(text, delimiter)
	}
	f.out.AppendBytes(text)
	return nil
}

// A compiled pattern is its literal bytes, with wildcards as bytes that UTF-8
// never uses.
const (
	anyCharacters = 0xFF
	oneCharacter  = 0xFE
	noEscape      = rune(-1)
)

var errBadEscape = errors.New("in a LIKE pattern, the escape character must be followed by %, _ or itself")

func bindLike(name string, args []Expr) (Expr, error) {
	escape, fold := noEscape, name == "ILIKE"
	if len(args) > 2 {
		text, err := constantText(args[2], "escape")
		if err != nil || utf8.RuneCountInString(text) != 1 {
			return nil, errors.New("the escape must be one constant character")
		}
		escape, _ = utf8.DecodeRuneInString(text)
	}
	var compiled []byte
	fixed := AsConstant(args[1])
	if fixed != nil {
		var err error
		if compiled, err = compilePattern(nil, fixed.Bytes(0), escape, fold); err != nil {
			return nil, err
		}
	}
	row := func(f *frame, i int) (err error) {
		text, pattern := f.args[0].bytes(i), compiled
		if f.scratch = f.scratch[:0]; fixed == nil {
			if f.scratch, err = compilePattern(f.scratch, f.args[1].bytes(i), escape, fold); err != nil {
				return err
			}
			pattern = f.scratch
		}
		if start := len(f.scratch); fold {
			f.scratch = appendLower(f.scratch, text)
			text = f.scratch[start:]
		}
		f.out.AppendInt(bit(matches(text, pattern)))
		return nil
	}
	return fallibleIf(fixed == nil && escape != noEscape, booleanType, row)(name, args)
}

func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, unicode.ToLower(r)), text[size:]
	}
	return dst
}

func compilePattern(dst, pattern []byte, escape rune, fold bool) ([]byte, error) {
	for len(pattern) > 0 {
		r, size := utf8.DecodeRune(pattern)
		pattern = pattern[size:]
		switch r {
		case escape:
			if r, size = utf8.DecodeRune(pattern); r != escape && r != '%' && r != '_' {
				return dst, errBadEscape
			}
			pattern = pattern[size:]
		case '%':
			dst = append(dst, anyCharacters)
			continue
		case '_':
			dst = append(dst, oneCharacter)
			continue
		}
		if fold {
			r = unicode.ToLower(r)
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, nil
}

// matches needs to go back only to the latest %, so it takes at most
// len(text) * len(pattern) steps.
func matches(text, pattern []byte) bool {
	t, p, retryText, retryPattern := 0, 0, 0, -1
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == anyCharacters:
			if p++; p == len(pattern) {
				return true
			}
			retryText, retryPattern = t, p
		case p < len(pattern) && pattern[p] == oneCharacter:
			t, p = t+max(prefixSize(text[t:], 1), 1), p+1
		case p < len(pattern) && pattern[p] == text[t]:
			t, p = t+1, p+1
		case retryPattern < 0:
			return false
		default:
			retryText += max(prefixSize(text[retryText:], 1), 1)
			t, p = retryText, retryPattern
		}
	}
	for p < len(pattern) && pattern[p] == anyCharacters {
		p++
	}
	return p == len(pattern)
}
