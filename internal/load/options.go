package load

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"freshet/internal/transfer"
)

const (
	formatCSV     = "csv"
	formatTSV     = "tsv"
	formatJSON    = "json"
	formatParquet = "parquet"
)

// Options settles what a file does not say of itself. Declare describes each field.
type Options struct {
	Format, Encoding, Delimiter     string
	Decimal, DateOrder, DateNumbers string
	FirstYear                       int
	Columns, Rename, Null           []string
	SkipLines                       []string
	Round                           bool
	KeepSpaces                      bool
	KeepEmptyRows, KeepRows         bool
}

// Declare adds the flags that this package's messages name.
func (o *Options) Declare(flags *pflag.FlagSet) {
	flags.StringVar(&o.Format, "format", "", "csv, tsv, json or parquet (default: from the name or the contents)")
	flags.StringVar(&o.Encoding, "encoding", "", "the text's encoding, such as windows-1252 or shift-jis")
	flags.StringVar(&o.Delimiter, "delimiter", "", "the `character` between fields, or tab")
	flags.StringVar(&o.Decimal, "decimal", "", "the decimal mark: point or comma")
	flags.StringVar(&o.DateOrder, "date-order", "", "how to read 03/04/2026: dmy, mdy or ymd")
	flags.StringVar(&o.DateNumbers, "date-numbers", "", "what a number in a date column counts: excel, excel1904, s, ms, us or ns")
	flags.IntVar(&o.FirstYear, "first-year", 0, "the earliest `year` that two digits stand for, such as 1970")
	flags.StringSliceVar(&o.Columns, "columns", nil, "the file has no header, and its fields are these `columns`")
	flags.StringArrayVar(&o.Rename, "rename", nil, "load a field into a column of another name, as `FIELD=COLUMN`; FIELD= leaves it out")
	flags.StringArrayVar(&o.Null, "null", nil, "`text` that stands for NULL, such as n/a; may be repeated")
	flags.StringSliceVar(&o.SkipLines, "skip-lines", nil, "leave out these `lines` of a CSV file, such as 1-3,120")
	flags.BoolVar(&o.Round, "round", false, "round extra decimals, and drop the time of day in a DATE column")
	flags.BoolVar(&o.KeepSpaces, "keep-spaces", false, "keep the spaces around CSV text that is not quoted")
	flags.BoolVar(&o.KeepEmptyRows, "keep-empty-rows", false, "load a CSV row of empty fields as NULLs")
	flags.BoolVar(&o.KeepRows, "keep-rows", false, "load CSV rows that look like a total or repeat the header")
}

// settings is checked Options.
type settings struct {
	Options
	encoding  encoding.Encoding // nil to work it out
	delimiter byte              // likewise 0
	skipped   [][2]int          // ranges of lines
	renamed   map[string]int    // by folded name: a column, or leftOut
}

// Check returns an error for an option that is wrong whatever the table.
func (o Options) Check() error {
	_, err := o.parse()
	return err
}

func (o Options) parse() (*settings, error) {
	s := &settings{Options: o, renamed: map[string]int{}}
	for _, choice := range [][3]string{
		{"format", o.Format, "csv tsv json jsonl parquet"}, {"decimal", o.Decimal, "point comma"},
		{"date-order", o.DateOrder, "dmy mdy ymd"}, {"date-numbers", o.DateNumbers, "excel excel1904 s ms us ns"},
	} {
		if allowed := strings.Fields(choice[2]); choice[1] != "" && !slices.Contains(allowed, choice[1]) {
			return nil, fmt.Errorf("--%s is one of %s, not %q", choice[0], strings.Join(allowed, ", "), choice[1])
		}
	}
	s.Format = formatOf(o.Format)
	if o.FirstYear < 0 || o.FirstYear > 9900 {
		return nil, fmt.Errorf("--first-year is a year such as 1970, not %d", o.FirstYear)
	}
	if o.Encoding != "" {
		var err error
		if s.encoding, err = htmlindex.Get(strings.Replace(strings.ToLower(o.Encoding), "cp932", "shift-jis", 1)); err != nil {
			return nil, fmt.Errorf("--encoding %s is not known; there are utf-8, utf-16le, windows-1250 to 1258, shift-jis, gbk, big5, euc-kr and others", o.Encoding)
		}
	}
	switch d := o.Delimiter; {
	case d == "tab" || d == `\t`:
		s.delimiter = '\t'
	case len(d) == 1 && !strings.ContainsAny(d, "\"\r\n"):
		s.delimiter = d[0]
	case d != "":
		return nil, fmt.Errorf("--delimiter is one ASCII character or the word tab, not %q", d)
	}
	for _, lines := range o.SkipLines {
		from, to, isRange := strings.Cut(lines, "-")
		if !isRange {
			to = from
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first < 1 || last < first {
			return nil, fmt.Errorf("--skip-lines takes lines such as 1-3,120, not %q", lines)
		}
		s.skipped = append(s.skipped, [2]int{first, last})
	}
	for _, pair := range o.Rename {
		if !strings.Contains(pair, "=") {
			return nil, fmt.Errorf("--rename takes FIELD=COLUMN, not %q", pair)
		}
	}
	return s, nil
}

// bind checks the options, and finds the columns that they name.
func (o Options) bind(target transfer.Target) (*settings, error) {
	s, err := o.parse()
	if err != nil {
		return nil, err
	}
	for _, pair := range o.Rename {
		cut, column := strings.LastIndexByte(pair, '='), leftOut
		if name := pair[cut+1:]; name != "" {
			if column = findColumn(target.Columns, name); column < 0 {
				return nil, noColumn("--rename", name, target)
			}
		}
		s.renamed[fold(pair[:cut])] = column
	}
	for _, name := range o.Columns {
		if name != "" && findColumn(target.Columns, name) < 0 {
			return nil, noColumn("--columns", name, target)
		}
	}
	return s, nil
}

func (s *settings) skips(line int) bool {
	for _, lines := range s.skipped {
		if lines[0] <= line && line <= lines[1] {
			return true
		}
	}
	return false
}
