package load

import (
	"bytes"
	"errors"
	"io"
)

// field is one cell. Its text is valid until the next row is scanned.
type field struct {
	text   []byte
	quoted bool
}

func (f field) empty() bool { return !f.quoted && len(trimSpaces(f.text)) == 0 }

// csvScanner splits text into rows, as RFC 4180 does but with any delimiter and
// line end. Spaces may surround a quoted field, and a quote inside a bare one is
// only a character.
type csvScanner struct {
	text      *window
	delimiter byte
	settings  *settings

	fields  []field
	raw     []byte // the row without its line end
	line    int    // on which the row starts
	scratch []byte // holds the fields that had doubled quotes
}

// next scans a row, or returns io.EOF.
func (s *csvScanner) next() error {
	for w := s.text; ; {
		if len(w.data) == 0 && w.ended {
			return io.EOF
		}
		s.line = w.line
		skipped := s.settings.skips(s.line)
		var end, inner int
		var err error
		if !skipped {
			end, inner, err = s.split(w.data, w.ended)
		} else if end = bytes.IndexAny(w.data, "\r\n"); end < 0 {
			end = len(w.data)
		}
		if errors.Is(err, errShort) || err == nil && end+1 >= len(w.data) && !w.ended {
			if err = w.fill(); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		s.raw = w.data[:end]
		if end+1 < len(w.data) && w.data[end] == '\r' && w.data[end+1] == '\n' {
			end++
		}
		w.data, w.line = w.data[min(end+1, len(w.data)):], w.line+inner+1
		if !skipped {
			return nil
		}
	}
}

// split finds the fields of the row that data starts with. It returns where the
// row ends, and how many line ends are inside it.
func (s *csvScanner) split(data []byte, ended bool) (end, inner int, err error) {
	s.fields, s.scratch = s.fields[:0], s.scratch[:0]
	delimiter := s.delimiter
	for at := 0; ; at++ {
		start := at
		at = s.skipSpaces(data, at)
		if at < len(data) && data[at] == '"' {
			text, size := s.unquote(data[at+1:])
			if size < 0 && ended {
				return 0, 0, errors.New("a quote opens here and is never closed")
			} else if size < 0 {
				return 0, 0, errShort
			}
			inner, at = inner+countLines(text), s.skipSpaces(data, at+1+size)
			if at < len(data) && data[at] != delimiter && data[at] != '\n' && data[at] != '\r' {
				return 0, 0, errors.New(`text follows a closing quote; a quote inside a quoted field is written twice, as ""`)
			}
			s.fields = append(s.fields, field{text, true})
		} else {
			for at < len(data) && data[at] != delimiter && data[at] != '\n' && data[at] != '\r' {
				at++
			}
			s.fields = append(s.fields, field{text: data[start:at]})
		}
		if at == len(data) || data[at] != delimiter {
			return at, inner, nil
		}
	}
}

func (s *csvScanner) skipSpaces(data []byte, at int) int {
	for at < len(data) && data[at] == ' ' && s.delimiter != ' ' {
		at++
	}
	return at
}

// unquote takes what follows an opening quote. It returns the field's text and its
// size with the closing quote, or -1 if there is none.
func (s *csvScanner) unquote(data []byte) (text []byte, size int) {
	start := len(s.scratch)
	for {
		n := bytes.IndexByte(data[size:], '"')
		if n < 0 {
			return nil, -1
		}
		end := size + n
		doubled := end+1 < len(data) && data[end+1] == '"'
		switch {
		case doubled:
			s.scratch, size = append(s.scratch, data[size:end+1]...), end+2
		case size == 0:
			return data[:end], end + 1
		default:
			s.scratch = append(s.scratch, data[size:end]...)
			return s.scratch[start:], end + 1
		}
	}
}

// firstValue returns the row's first field that is not empty, or -1.
func (s *csvScanner) firstValue() int {
	for i, f := range s.fields {
		if !f.empty() {
			return i
		}
	}
	return -1
}

func trimSpaces(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for n := len(text); n > 0 && (text[n-1] == ' ' || text[n-1] == '\t'); n-- {
		text = text[:n-1]
	}
	return text
}
