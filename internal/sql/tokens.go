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

// BackslashStrings reads a script by the SQL standard, where a backslash is an ordinary
// character, and yields the start and end of each 'string' that holds one. That includes
// those of a script between the dollar quotes of EXECUTE IMMEDIATE.
func BackslashStrings(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		if !strings.Contains(text, `\`) {
			return
		}
		l := newLexer(text)
		var previous token
		for l.skipBlanks(); l.at.Offset < len(text); l.skipBlanks() {
			start, end := l.at.Offset, l.at.Offset
			for end < len(text) && text[end] == '\'' { // a doubled quote goes on with the string
				_, after, _ := strings.Cut(text[end+1:], "'")
				end = len(text) - len(after)
			}
			if end == start {
				t := l.next()
				if previous.is("IMMEDIATE") && t.kind == stringToken && text[start] == '$' {
					body := start + len("$$")
					for from, to := range BackslashStrings(t.text) {
						if !yield(body+from, body+to) {
							return
						}
					}
				}
				previous = t
				continue
			}
			previous = token{}
			if strings.Contains(text[start:end], `\`) && !yield(start, end) {
				return
			}
			l.advance(end - start)
		}
	}
}

// EscapeBackslashes respells a script that follows the standard, so that its strings have
// the same values in this dialect.
func EscapeBackslashes(text string) string {
	var out strings.Builder
	copied := 0
	for start, end := range BackslashStrings(text) {
		out.WriteString(text[copied:start])
		out.WriteString(strings.ReplaceAll(text[start:end], `\`, `\\`))
		copied = end
	}
	return out.String() + text[copied:]
}
