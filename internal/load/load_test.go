package load

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"freshet/changelog"
	"freshet/internal/expr"
	"freshet/internal/transfer"
	"freshet/internal/types"
)

// The table of each test has some of these columns, named by their letters.
func columnOf(letter rune) types.Column {
	return types.Column{Name: string(letter), NotNull: letter == 'K', Type: map[rune]types.Type{
		'K': types.Integer(), 'N': types.Decimal(12, 3), 'F': types.Of(types.Float), 'S': types.Of(types.Varchar),
		'D': types.Of(types.Date), 'T': types.Of(types.Timestamp), 'V': types.Of(types.Variant),
	}[letter]}
}

// read returns the rows as "a|b / c|d", or else the error.
func read(t testing.TB, columns, text, flags string) string {
	target := transfer.Target{Name: "X"}
	for _, letter := range columns {
		target.Columns = append(target.Columns, columnOf(letter))
	}
	files := Files{Paths: []string{Stdin}, Stdin: strings.NewReader(text), Notice: func(string) {}, Progress: func(_, _, _ int64) {}}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	files.Options.Declare(set)
	if err := set.Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	var rows []string
	err := files.Read(t.Context(), target)(func(b *changelog.Batch) error {
		for i := range b.Len() {
			values := make([]string, len(b.Columns))
			for c, v := range b.Columns {
				if values[c] = string(expr.AppendText(nil, v, i)); v.IsNull(i) {
					values[c] = "NULL"
				}
			}
			rows = append(rows, strings.Join(values, "|"))
		}
		return nil
	})
	if err != nil {
		return "error: " + strings.TrimPrefix(err.Error(), "<stdin>:")
	}
	return strings.Join(rows, " / ")
}

func encode(e encoding.Encoding, text string) string {
	encoded, _ := e.NewEncoder().String(text)
	return encoded
}

// An expected error is the start of the message.
var cases = []struct{ columns, text, flags, want string }{
	// Layout.
	{"KS", "\ufeffPrice list;;\r\n\r\n s ;k;\r\n\"a;\"\"b\"\"\";1;\r\n;;\r\n", "", `1|a;"b"`},
	{"KS", "k\ts\r1\t\"\"\r2\t\r", "", "1| / 2|NULL"},
	{"KS", "sep=^\nk^s\n1^ a \nk^s\n2^ \" b \"", "", "1|a / 2| b "},
	{"KS", "k,s\n1, a\n", "--keep-spaces", "1| a"},
	{"S", "s\na\n\nb\n", "--keep-empty-rows", "a / NULL / b"},
	{"KS", "a;1\n", "--columns s,k", "1|a"},
	{"KS", "a;1\n", "", "error: 1: no header names a column"},
	{"KS", "k,text\n1,a\n", "", `error: 1: X has no column for "text", and the file has no field for S; give --rename "text=S"`},
	{"KS", "k,text\n1,a\n", "--rename text=s", "1|a"},
	{"KS", "k,s,S\n", "", `error: 1: the fields "s" and "S" are both column S`},
	{"KS", "k,s\n1,\"a\nb\"\n,c\n", "", "error: 4: field 1, column K: there is no value"},
	{"KS", "k,s\n1,a,b\n", "", "error: 2: the row has 3 fields, not 2"},
	{"KS", "k,s\n1,a\n2", "", "error: 3: the row has 1 fields, not 2"},
	{"KS", "k,s\n1,\"a\n2,b\n", "", "error: 2: a quote opens here and is never closed"},
	{"SN", "s,n\na,1\nTotal,1\n\n", "", `error: 3: the last row starts with "Total"`},
	{"SN", "s,n\n,kg\na,1\nTotal,1\n", "--skip-lines 2,4", "a|1.000"},
	{"SN", "s,n\na,1\nTotal,1\n", "--keep-rows", "a|1.000 / Total|1.000"},
	{"KS", "k,s\n1,a\n\ufeffk,s\n2,b\n", "", "1|a / 2|b"},
	{"S", "s,x\na,b\ns,x\n", "", "error: 3: the row repeats the header, but could be data"},
	{"S", "s,x\na,b\ns,x\n", "--keep-rows", "a / s"},
	{"KS", "k,x\n1,a\nk,s\n2,b\n", "", "error: 3: this looks like the header, but 2 rows above it look like data"},
	{"KS", "Prices\nMade,today\nk,s\n2,b\n", "", "2|b"},
	{"KS", "k,s\n1,a\n```x\n2,b\n", "", "error: 3: the row has 1 fields"},
	{"K", " \n", "", "error: <stdin> is empty"},
	{"KS", "```csv\nk,s\n1,a\n```\n", "", "1|a"},
	// Encodings.
	{"S", encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "s\r\n東京\r\n"), "", "東京"},
	{"S", encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "s\né\n"), "", "é"},
	{"S", encode(charmap.Windows1252, "s\nCafé Größe 5 €\n"), "", "Café Größe 5 €"},
	{"S", encode(japanese.ShiftJIS, "s\n東京のソフト表\n"), "", "東京のソフト表"},
	{"S", encode(charmap.Windows1251, "s\nМосква\n"), "--encoding windows-1251", "Москва"},
	{"S", encode(charmap.Windows1251, "s\nМосква\n"), "", `error: 2: field 1, column S: "\xcc\xee\xf1\xea\xe2\xe0" is not UTF-8`},
	{"S", encode(simplifiedchinese.GBK, "s\n北京\n"), "", "error: 2: field 1"},
	{"S", "s\ncafé\ncaf\xe9\n", "", "error: 3: field 1"},
	{"S", "s\n\x82\n", "--encoding shift-jis", "error: 2: field 1"},
	// Numbers.
	{"KN", "k;n\n1.234;1,234\n2;1.234.567,5\n", "", "1234|1.234 / 2|1234567.500"},
	{"N", "n\n\"1,234\"\n\"12,34,567.5\"\n(1.5)\n2-\n−３\n1'000\n1.5E2\n", "", "1234.000 / 1234567.500 / -1.500 / -2.000 / -3.000 / 1000.000 / 150.000"},
	{"KN", "k,n\n1,\"1,234\"\n", "", `error: 2: field 2, column N: "1,234" is ambiguous: give --decimal point for 1234, or --decimal comma for 1.234`},
	{"KN", "k,n\n1,\"1,234\"\n", "--decimal comma", "1|1.234"},
	{"KN", "k;n\n1;1.234\n", "", `error: 2: field 2, column N: "1.234" is ambiguous`},
	{"KN", "k,n\n1,1.234\n", "", "1|1.234"},
	{"KN", "k;n\n1;1,5\n2;1.5\n", "", `error: 3: field 2, column N: "1.5" does not fit the decimal comma of line 2`},
	{"K", "k\n12.0\n1500e-2\n", "", "12 / 15"},
	{"K", "k\n12.5\n", "", `error: 2: field 1, column K: "12.5" has more decimals`},
	{"K", "k\n12.5\n", "--round", "13"},
	{"N", "n\n1e10\n", "", `error: 2: field 1, column N: "1e10" is out of range`},
	{"N", "n\n1 2\n", "", `error: 2: field 1, column N: "1 2" is not a number`},
	{"F", "f\nn/a\nNaN\n", "--null n/a", "NULL / NaN"},
	// Dates.
	{"D", "d\n03/04/2026\n", "", `error: 2: field 1, column D: "03/04/2026" is ambiguous: give --date-order`},
	{"D", "d\n03/04/2026\n", "--date-order mdy", "2026-03-04"},
	{"D", "d\n03.04.2026\n13.04.2026\n", "", "2026-04-03 / 2026-04-13"},
	{"D", "d\n4/13/2026\n13/4/2026\n", "", `error: 3: field 1, column D: "13/4/2026" has day and month the other way round than line 2`},
	{"D", "d\n2026/3/4\n4 Mar 2026\n\"Wed, March 4th, 2026\"\n20260304\n2026年3月4日\n", "", strings.Repeat("2026-03-04 / ", 4) + "2026-03-04"},
	{"D", "d\n4-Mar-69\n", "", `error: 2: field 1, column D: "4-Mar-69" has a year of two digits`},
	{"D", "d\n4/3/69\n4/3/70\n", "--date-order dmy --first-year 1970", "2069-03-04 / 1970-03-04"},
	{"D", "d\n2026-02-30\n", "", `error: 2: field 1, column D: "2026-02-30" is not a date in the calendar`},
	{"D", "d\n2026-03-04 10:00\n", "", `error: 2: field 1, column D: "2026-03-04 10:00" has a time of day`},
	{"T", "t\n3/14/2026 1:05 PM\n", "", "2026-03-14 13:05:00"},
	{"T", "t\n46085.5\n", "", `error: 2: field 1, column T: "46085.5" is a bare number`},
	{"T", "t\n46085.5\n", "--date-numbers excel", "2026-03-04 12:00:00"},
	{"T", "t\n1500\n", "--date-numbers ms", "1970-01-01 00:00:01.5"},
	// JSON.
	{"K", "```json\n// note\n{\"k\":1}\n```", "--format json", "1"},
	{"KSV", "[\n{\"K\": 1, \"s\": \"\\u00e9\",\n \"v\": {\"b\": [1, \"}\"]}},\n{\"k\": \"2\", \"s\": 5}]", "", `1|é|{"b":[1,"}"]} / 2|5|NULL`},
	{"K", "[{\"k\":1},", "", "error: 1: the file ends inside an array"},
	{"K", "{\"k\":1}\r\n{\"k\":", "", "error: 2: the file ends inside this object"},
	{"K", "{\"k\":1,\"K\":2}", "", "error: 1: the object has two values for column K"},
	{"KS", "{\"k\":1,\"s\":oops}", "", `error: 1: the value of "s" is not valid JSON`},
	{"KS", "{\"k\":1,\"z\":2}", "", `error:  X has no column for "z"`},
}

func TestFiles(t *testing.T) {
	for _, c := range cases {
		got := read(t, c.columns, c.text, c.flags)
		if got != c.want && !(strings.HasPrefix(c.want, "error: ") && strings.HasPrefix(got, c.want)) {
			t.Errorf("%q %s:\n got %s\nwant %s", c.text, c.flags, got, c.want)
		}
	}
}

// DuckDB wrote the file, with a FLOAT, a UUID and a JSON column.
func TestParquetOfAnotherWriter(t *testing.T) {
	file, err := os.ReadFile("testdata/duckdb.parquet")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := read(t, "NSV", string(file), ""), `1.100|550e8400-e29b-41d4-a716-446655440000|{"a":1} / NULL|NULL|NULL`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNoticesCountEveryFile(t *testing.T) {
	var notices []string
	files := Files{Paths: []string{t.TempDir()}, Notice: func(text string) { notices = append(notices, text) }, Progress: func(_, _, _ int64) {}}
	files.Options.SkipLines = []string{"3"}
	for _, name := range []string{"a.csv", "b.csv"} {
		if err := os.WriteFile(filepath.Join(files.Paths[0], name), []byte("Title\nk\nkg\n1\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := files.Read(t.Context(), transfer.Target{Columns: []types.Column{columnOf('K')}})(func(*changelog.Batch) error { return nil })
	for _, want := range []string{"--skip-lines leaves those lines out of each of the 2 files", "2 of the 2 files: skipped what is above the header on line 2"} {
		if err != nil || !slices.Contains(notices, want) {
			t.Errorf("got %q, %v, want %q", notices, err, want)
		}
	}
}

// Each byte of a row falls on the edge of a window in turn.
func TestRowsCrossWindows(t *testing.T) {
	for _, f := range []struct{ header, row, bad string }{
		{"k,s\r\n", "1,\"%s\"\"\r\né\"\r\n", "x,y"},
		{"", "{\"k\":1,\r\n\"s\":\"%s\\\"\\r\\né\"}\r\n", `{"k":"x"}`},
	} {
		small := fmt.Sprintf(f.row, "")
		for shift := range len(small) {
			padding := strings.Repeat("a", windowBytes-100-shift)
			text := f.header + fmt.Sprintf(f.row, padding) + strings.Repeat(small, 20)
			if got := read(t, "KS", text, ""); got != "1|"+padding+"\"\r\né"+strings.Repeat(" / 1|\"\r\né", 20) {
				t.Fatalf("shift %d: got ...%q", shift, got[max(len(got)-300, 0):])
			}
			if got, want := read(t, "KS", text+f.bad, ""), fmt.Sprintf("error: %d: ", 1+strings.Count(text, "\n")); !strings.HasPrefix(got, want) {
				t.Fatalf("shift %d: got %.100q, want %q", shift, got, want)
			}
		}
	}
}

func TestALateCommaCannotChangeWhatWasLoaded(t *testing.T) {
	got := read(t, "N", "n\n"+strings.Repeat("1.234\n", windowBytes/4)+`"1,5"`, "")
	if !strings.Contains(got, "does not fit the decimal point") {
		t.Errorf("got %.100q", got)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range cases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := read(t, "NFSDTV", text, ""); !strings.HasPrefix(got, "error: ") && strings.ToValidUTF8(got, "") != got {
			t.Errorf("loaded invalid UTF-8: %q", got)
		}
	})
}
