package sql

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken       tokenKind = iota
	wordToken                // text is in upper case
	quotedToken              // a name in double quotes; text is the name
	stringToken              // text is the value
	numberToken              // text is as written
	parameterToken           // text is what follows the $
	symbolToken
	badToken // text says what is wrong
)

type token struct {
	Pos
	end  int // the offset just past it
	kind tokenKind
	text string
}

const byteOrderMark = "\uFEFF"

// lexer cuts a script into tokens. It goes on after a bad token, and one that
// is never closed takes the rest of the script.
type lexer struct {
	text string
	at   Pos

	pending   string // what is left of a replacement, which comes before the text at at
	pendingAt token  // the place of what it replaces
}

func newLexer(text string) lexer {
	l := lexer{text: text, at: Pos{Line: 1, Column: 1}}
	if strings.HasPrefix(text, byteOrderMark) {
		l.at.Offset = len(byteOrderMark)
	}
	return l
}

func (l *lexer) next() token {
	if l.pending != "" {
		return l.nextPending()
	}
	l.skipBlanks()
	t := token{Pos: l.at}
	rest := l.text[l.at.Offset:]
	var size int
	t.kind, t.text, size = scan(rest)
	if !utf8.ValidString(rest[:size]) {
		t.kind, t.text = badToken, "the text is not valid UTF-8"
	}
	l.advance(size)
	t.end = l.at.Offset
	return t
}

func (l *lexer) advance(size int) {
	for _, r := range l.text[l.at.Offset : l.at.Offset+size] {
		if r == '\n' {
			l.at.Line++
			l.at.Column = 0
		}
		l.at.Column++
	}
	l.at.Offset += size
}

func (l *lexer) skipBlanks() {
	for {
		rest := l.text[l.at.Offset:]
		size := span(rest, unicode.IsSpace)
		switch {
		case size > 0:
		case strings.HasPrefix(rest, "--"), strings.HasPrefix(rest, "//"):
			size = span(rest, func(r rune) bool { return r != '\n' && r != '\r' })
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			size = strings.Index(rest[2:], "*/") + 4
		default:
			return
		}
		l.advance(size)
	}
}

// span returns the length of the prefix whose characters all pass the test.
func span(s string, test func(rune) bool) int {
	for i, r := range s {
		if !test(r) {
			return i
		}
	}
	return len(s)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// scan reads the token at the start of s.
func scan(s string) (kind tokenKind, text string, size int) {
	first, width := utf8.DecodeRuneInString(s)
	switch {
	case s == "":
		return endToken, "", 0
	case first == '\'':
		return scanString(s, 1)
	case strings.HasPrefix(s, "E'"), strings.HasPrefix(s, "e'"):
		return scanString(s, 2)
	case first == '"':
		return scanQuoted(s)
	case startsWord(first):
		size = span(s, continuesWord)
		return wordToken, strings.ToUpper(s[:size]), size
	case isDigit(first), first == '.' && len(s) > 1 && isDigit(rune(s[1])):
		return scanNumber(s)
	case strings.HasPrefix(s, "$$"):
		if body, _, closed := strings.Cut(s[2:], "$$"); closed {
			return stringToken, body, len(body) + 4
		}
		return badToken, "this $$ string is never closed", len(s)
	case first == '$':
		size = 1 + span(s[1:], continuesWord)
		return parameterToken, s[1:size], size
	case strings.HasPrefix(s, "/*"):
		return badToken, "this comment is never closed", len(s)
	}
	if strings.HasPrefix(s, "->>") {
		return symbolToken, "->>", 3
	}
	switch pair := s[:min(2, len(s))]; pair {
	case "::", "||", "<=", ">=", "<>", "=>", "->", "==":
		return symbolToken, pair, 2
	case "!=":
		return symbolToken, "<>", 2
	}
	return symbolToken, s[:width], width
}

func scanNumber(s string) (kind tokenKind, text string, size int) {
	size = span(s, isDigit)
	if strings.HasPrefix(s[size:], ".") {
		size += 1 + span(s[size+1:], isDigit)
	}
	if size+1 < len(s) && (s[size] == 'e' || s[size] == 'E') {
		start := size + 1
		if s[start] == '+' || s[start] == '-' {
			start++
		}
		if digits := span(s[start:], isDigit); digits > 0 {
			size = start + digits
		}
	}
	if junk := span(s[size:], continuesWord); junk > 0 {
		return badToken, s[:size+junk] + " is neither a number nor a name", size + junk
	}
	return numberToken, s[:size], size
}

func scanQuoted(s string) (kind tokenKind, text string, size int) {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] != '"':
		case strings.HasPrefix(s[i:], `""`):
			i++
		case i == 1:
			return badToken, "a quoted name cannot be empty; strings take single quotes", 2
		case strings.ContainsRune(s[:i], 0):
			return badToken, "a name cannot hold a NUL character", i + 1
		default:
			return quotedToken, strings.ReplaceAll(s[1:i], `""`, `"`), i + 1
		}
	}
	return badToken, "this quoted name is never closed", len(s)
}

// scanString reads a string whose contents begin at s[start].
func scanString(s string, start int) (kind tokenKind, text string, size int) {
	var value []byte
	valid := true
	for i := start; i < len(s); {
		switch {
		case strings.HasPrefix(s[i:], "''"):
			value = append(value, '\'')
			i += 2
		case s[i] == '\'' && valid:
			return stringToken, string(value), i + 1
		case s[i] == '\'':
			return badToken, `this string has a malformed \x or \u escape; write \\ for a backslash`, i + 1
		case s[i] == '\\' && i+1 < len(s):
			r, width := unescape(s[i+1:])
			valid = valid && utf8.ValidRune(r)
			value = utf8.AppendRune(value, r)
			i += 1 + width
		default:
			value = append(value, s[i])
			i++
		}
	}
	return badToken, "this string is never closed", len(s)
}

// unescape reads what follows a backslash. The rune is invalid if the escape is.
func unescape(s string) (r rune, size int) {
	if code, ok := digitsAt(s, 3, 8); ok {
		return code, 3
	}
	if i := strings.IndexByte("bfnrt0", s[0]); i >= 0 {
		return rune("\b\f\n\r\t\x00"[i]), 1
	}
	if s[0] != 'x' && s[0] != 'u' {
		return utf8.DecodeRuneInString(s)
	}
	digits := 2
	if s[0] == 'u' {
		digits = 4
	}
	code, ok := digitsAt(s[1:], digits, 16)
	if !ok {
		return -1, 1
	}
	if low, paired := strings.CutPrefix(s[1+digits:], `\u`); paired && utf16.IsSurrogate(code) {
		if second, ok := digitsAt(low, 4, 16); ok && utf16.DecodeRune(code, second) != utf8.RuneError {
			return utf16.DecodeRune(code, second), 11
		}
	}
	return code, 1 + digits
}

func digitsAt(s string, count, base int) (rune, bool) {
	if len(s) < count {
		return 0, false
	}
	code, err := strconv.ParseUint(s[:count], base, 16)
	return rune(code), err == nil
}
