package client

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"freshet/internal/service"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) *Conn {
	t.Helper()
	running, err := service.Start(service.Options{DataDir: t.TempDir()})
	check(t, err)
	t.Cleanup(func() { check(t, running.Close()) })
	conn, err := Connect(t.Context(), running.SQLAddr(), nil)
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestFormats(t *testing.T) {
	conn := connect(t)
	const script = `
		CREATE OR REPLACE DATABASE d;
		SELECT 1.50 AS n, '東京' AS s, TRUE AS b, PARSE_JSON('[1]') AS v
		UNION ALL SELECT 22.25, 'a,"b"\n\tc', FALSE, NULL
		UNION ALL SELECT NULL, '', NULL, NULL ORDER BY n;
		SELECT 1 AS none WHERE FALSE`
	for format, want := range map[Format]string{
		Table: `CREATE DATABASE
     N | S     | B    | V
-------+-------+------+------
  1.50 | 東京  | t    | [1]
 22.25 | a,"b" | f    | NULL
       | \tc   |      |
  NULL |       | NULL | NULL
(3 rows)
 NONE
------
(0 rows)
`,
		CSV: "N,S,B,V\n1.50,東京,t,[1]\n22.25,\"a,\"\"b\"\"\n\tc\",f,\n,\"\",,\nNONE\n",
		JSON: `[
  {"N":1.50,"S":"東京","B":true,"V":[1]},
  {"N":22.25,"S":"a,\"b\"\n\tc","B":false,"V":null},
  {"N":null,"S":"","B":null,"V":null}
]
[]
`,
	} {
		var got strings.Builder
		check(t, conn.Run(t.Context(), Script{Text: script}, format.Printer(&got)))
		if got.String() != want {
			t.Errorf("%s: got\n%s\nwant\n%s", format, &got, want)
		}
	}
}

func TestErrorsGiveTheirPlace(t *testing.T) {
	conn := connect(t)
	for text, want := range map[string]string{
		"CREATE TABLE t (name INT);\nSELECT 'é', nane FROM t": "f.sql:2:13: no column NANE",
		"SELECT 1 +":    "f.sql:1:11: ",
		"SELECT 1\x00;": "f.sql:1:9: SQL cannot hold a zero byte",
	} {
		if err := conn.Run(t.Context(), Script{Name: "f.sql", Text: text}, &lastResult{}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestShellGathersStatementsAndOutlivesErrors(t *testing.T) {
	var screen strings.Builder
	lines := []string{"SELECT ';'", "AS a; SELECT", "2 AS b;", "SELECT 'dropped", "^C", "SELECT 1 +;", "SELECT 1 / SEQ4() AS cut FROM TABLE(GENERATOR(ROWCOUNT => 1));", "SELECT 3 AS c;", `\q`}
	var prompts strings.Builder
	check(t, Shell{Conn: connect(t), Format: CSV, Results: &screen, Screen: &screen}.converse(t.Context(), func(prompt string) (string, error) {
		prompts.WriteByte(strings.TrimSpace(prompt)[0])
		line := lines[0]
		if lines = lines[1:]; line == "^C" {
			return "", errInterrupted
		}
		return line, nil
	}))
	if got := screen.String(); !strings.HasPrefix(got, "A\n;\nB\n2\nerror: 1:11: ") || !strings.HasSuffix(got, "\nC\n3\n") || strings.Contains(got, "CUT\n") {
		t.Errorf("the screen shows\n%s", got)
	}
	if want := "f..f.ffff"; prompts.String() != want {
		t.Errorf("the prompts were %s, want %s", &prompts, want)
	}
}

func TestCtrlCClearsTheLine(t *testing.T) {
	keys := &keyboard{source: strings.NewReader("\x03")}
	if got, err := io.ReadAll(keys); err != nil || string(got) != "\x05\x15\r" || !keys.interrupted {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHistoryOutlivesTheShell(t *testing.T) {
	file := filepath.Join(t.TempDir(), "history")
	first := loadHistory(file)
	for _, line := range []string{"a", " ", "b", "b"} {
		first.Add(line)
	}
	if h := loadHistory(file); h.Len() != 2 || h.At(0) != "b" || h.At(1) != "a" {
		t.Errorf("got %q", h.lines)
	}
}
