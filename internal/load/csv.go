package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"freshet/internal/types"
)

// headerRows is how far down the header is looked for.
const headerRows = 100

// csvReader loads the rows below a header.
type csvReader struct {
	csvScanner
	rows    *rowWriter
	header  []byte // as written; nil if the file has none
	names   []string
	columns []int // by field
	named   int   // fields up to the last that has a name
	width   int   // fields in the first row
}

func readCSV(text *window, rows *rowWriter, tabs bool) error {
	r := &csvReader{csvScanner: csvScanner{text: text, settings: rows.settings}, rows: rows}
	delimiters := []byte(",;\t|")
	if tabs {
		delimiters = []byte("\t,;|")
	}
	// Excel's own way to name the delimiter.
	if rest, ok := bytes.CutPrefix(text.data, []byte("sep=")); ok && len(rest) > 1 && (rest[1] == '\r' || rest[1] == '\n') {
		delimiters = []byte{rest[0]}
		text.data = rest[1:]
	}
	if d := rows.settings.delimiter; d != 0 {
		delimiters = []byte{d}
	}
	if err := r.readHeader(delimiters); err != nil {
		return err
	}
	// Where a comma separates fields, programs write 1.234 for a fraction.
	rows.numbers.pointIsUsual = r.delimiter == ','
	trial := *r
	trial.text, trial.fields, trial.scratch = text.preview(), nil, nil
	rows.learn(trial.readRows)
	return r.readRows()
}

func (r *csvReader) readHeader(delimiters []byte) (err error) {
	place := r.rows.file
	if r.names = r.settings.Columns; r.names != nil {
		r.delimiter = r.findDelimiter(delimiters)
	} else {
		line := r.findHeader(delimiters)
		if line == 0 {
			return r.noHeader()
		}
		if err := r.skipTitles(line); err != nil {
			return r.fail(err)
		}
		r.header, place = bytes.Clone(r.raw), fmt.Sprint(place, ":", line)
		if !utf8.Valid(r.header) {
			return r.fail(fmt.Errorf("the header %w", errEncoding))
		}
		for _, f := range r.fields {
			r.names = append(r.names, strings.TrimSpace(string(f.text)))
		}
	}
	for i, name := range r.names {
		if name != "" {
			r.named = i + 1
		}
	}
	if r.columns, err = r.rows.columnsOf(r.names); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

// skipTitles scans up to the header on a line. Rows above it that are as full as it
// is may be data, under another header or none.
func (r *csvReader) skipTitles(line int) error {
	var above []int // how many values each row has
	for {
		if err := r.next(); err != nil {
			return err
		}
		values := 0
		for _, f := range r.fields {
			values += int(bit(!f.empty()))
		}
		if r.line < line {
			if values > 0 {
				above = append(above, values)
			}
			continue
		}
		if full := slices.DeleteFunc(slices.Clone(above), func(n int) bool { return n < values }); values > 1 && len(full) > 1 {
			return fmt.Errorf("this looks like the header, but %d rows above it look like data; give --skip-lines 1-%d if they are not, or else --rename or --columns", len(full), line-1)
		}
		if len(above) > 0 {
			r.rows.notice(fmt.Sprintf("skipped what is above the header on line %d", line))
		}
		return nil
	}
}

// findHeader chooses the delimiter and the line that name the most columns. It
// returns 0 if no line names any.
func (r *csvReader) findHeader(delimiters []byte) (line int) {
	best := 0
	r.delimiter = delimiters[0]
	for _, delimiter := range delimiters {
		s := csvScanner{text: r.text.preview(), delimiter: delimiter, settings: r.settings}
		for n := 0; n < headerRows && best < len(r.rows.target.Columns) && s.next() == nil; n++ {
			found := map[int]bool{}
			for _, f := range s.fields {
				if column := r.rows.columnOf(string(f.text)); column >= 0 {
					found[column] = true
				}
			}
			if len(found) > best {
				best, line, r.delimiter = len(found), s.line, delimiter
			}
		}
	}
	return line
}

// findDelimiter returns the delimiter that gives the first row a field for each name.
func (r *csvReader) findDelimiter(delimiters []byte) byte {
	for _, delimiter := range delimiters {
		s := csvScanner{text: r.text.preview(), delimiter: delimiter, settings: r.settings}
		if s.next() == nil && len(s.fields) == len(r.names) {
			return delimiter
		}
	}
	return delimiters[0]
}

func (r *csvReader) noHeader() error {
	if err := r.next(); err != nil && !errors.Is(err, io.EOF) {
		return r.fail(err)
	}
	if !utf8.Valid(r.raw) {
		return r.fail(fmt.Errorf("the header %w", errEncoding))
	}
	return r.fail(fmt.Errorf("no header names a column of %s (%s), and the file starts with %s; give --columns if it has no header, or --rename or --delimiter",
		r.rows.target.Name, columnNames(r.rows.target), excerpt(r.raw)))
}

func (r *csvReader) fail(err error) error { return fmt.Errorf("%s:%d: %w", r.rows.file, r.line, err) }

func (r *csvReader) readRows() error {
	for first := true; ; {
		if err := r.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return r.fail(err)
		}
		value := r.firstValue()
		if value < 0 && !(r.settings.KeepEmptyRows && len(r.fields) >= r.named) {
			if len(r.fields) >= r.named {
				r.rows.notice("skipped empty rows; --keep-empty-rows loads them as NULLs")
			}
			continue
		}
		if !r.settings.KeepRows && len(r.fields) > 1 && bytes.Equal(bytes.TrimPrefix(r.raw, []byte("\ufeff")), r.header) {
			if r.onlyText() {
				return r.fail(fmt.Errorf("the row repeats the header, but could be data; give --skip-lines %d to leave it out, or --keep-rows", r.line))
			}
			r.rows.notice("skipped lines that repeat the header")
			continue
		}
		if value >= 0 && r.isTotal(value) {
			return r.fail(fmt.Errorf("the last row starts with %s, so it may be a sum of the others; give --skip-lines %d to leave it out, or --keep-rows",
				excerpt(r.fields[value].text), r.line))
		}
		if isFence(r.raw) && len(r.fields) < r.named && r.atEnd() {
			r.rows.notice("skipped the code fence at the end")
			continue
		}
		if err := r.readRow(); err != nil {
			if first && len(r.fields) == r.width || r.atEnd() && len(r.fields) < r.named {
				return fmt.Errorf("%w (if the line is not data, give --skip-lines %d)", err, r.line)
			}
			return err
		}
		first = false
		if err := r.rows.endRow(); err != nil {
			return err
		}
	}
}

func (r *csvReader) readRow() error {
	want := max(cmp.Or(r.width, min(len(r.fields), len(r.names)+1)), r.named)
	if len(r.fields) != want {
		hint := ""
		if len(r.fields) > want {
			hint = fmt.Sprintf("; a value with %q in it needs quotes", r.delimiter)
		}
		return r.fail(fmt.Errorf("the row has %d fields, not %d: %s%s", len(r.fields), want, excerpt(r.raw), hint))
	}
	r.width, r.rows.line = want, r.line
	for i, f := range r.fields {
		var err error
		switch {
		case i >= len(r.names) && !f.empty():
			return r.fail(fmt.Errorf("the row has %d fields, not %d: %s; a value with %q in it needs quotes", len(r.fields), len(r.names), excerpt(r.raw), r.delimiter))
		case i >= len(r.names):
		case r.columns[i] < 0:
			if r.names[i] == "" && r.header != nil && !f.empty() {
				r.rows.notice("left out the values of a field that has no name")
			}
		case f.empty() && (len(f.text) == 0 || !r.settings.KeepSpaces):
			err = r.rows.setNull(r.columns[i])
		case f.quoted || r.settings.KeepSpaces:
			err = r.rows.setText(r.columns[i], f.text)
		default:
			err = r.rows.setText(r.columns[i], trimSpaces(f.text))
		}
		if err != nil {
			return fmt.Errorf("%s:%d: field %d, %w", r.rows.file, r.line, i+1, err)
		}
	}
	return nil
}

// onlyText reports whether every column that the file fills takes any text.
func (r *csvReader) onlyText() bool {
	return !slices.ContainsFunc(r.columns, func(column int) bool {
		return column >= 0 && r.rows.target.Columns[column].Type.Kind != types.Varchar
	})
}

// isFence reports whether a line was copied from around a Markdown code block.
func isFence(line []byte) bool { return bytes.HasPrefix(line, []byte("```")) }

// atEnd reports whether only empty rows follow.
func (r *csvReader) atEnd() bool {
	return r.text.ended && !slices.ContainsFunc(r.text.data, func(c byte) bool { return c > ' ' && c != r.delimiter })
}

// isTotal reports whether the row is the last, and its first value labels a sum.
func (r *csvReader) isTotal(value int) bool {
	if r.settings.KeepRows || len(r.fields) == 1 || !r.atEnd() {
		return false
	}
	labels := []string{"total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale", "totaal", "合計", "合计", "итого"}
	return slices.Contains(labels, strings.TrimSuffix(fold(string(r.fields[value].text)), ":"))
}
