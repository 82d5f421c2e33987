package sql

import (
	"iter"
	"strings"
)

// Tokens yields the offset of each token of a script, and the token as written.
func Tokens(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		l := newLexer(text)
		for t := l.next(); t.kind != endToken && yield(t.Offset, text[t.Offset:t.end]); t = l.next() {
		}
	}
}

// EscapeBackslashes respells a script whose 'strings' follow the SQL standard, where a
// backslash is an ordinary character, so that they have the same values in this dialect.
func EscapeBackslashes(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var out strings.Builder
	l, copied := newLexer(text), 0
	for l.skipBlanks(); l.at.Offset < len(text); l.skipBlanks() {
		rest := text[l.at.Offset:]
		if rest[0] != '\'' {
			l.next()
			continue
		}
		// A doubled quote reads as two strings in a row, which changes nothing here.
		size := len(rest)
		if end := strings.IndexByte(rest[1:], '\''); end >= 0 {
			size = end + 2
		}
		out.WriteString(text[copied:l.at.Offset])
		out.WriteString(strings.ReplaceAll(rest[:size], `\`, `\\`))
		l.advance(size)
		copied = l.at.Offset
	}
	return out.String() + text[copied:]
}
