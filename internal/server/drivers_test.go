package server

import (
	"cmp"
	"encoding/base64"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

const shop = `CREATE TABLE orders (line INT, id INT, price NUMBER(10,2) DEFAULT 1.5 COMMENT 'In euros', note VARCHAR(40), doc VARIANT,
		PRIMARY KEY (id, line)) COMMENT = 'What was sold';
	CREATE DYNAMIC TABLE order_totals TARGET_LAG = DOWNSTREAM AS SELECT id, SUM(price) AS total FROM orders GROUP BY id;
	CREATE VIEW big AS SELECT id FROM orders WHERE price > 100;
	CREATE TABLE "Mixed Case" (at TIMESTAMP_LTZ);
	CREATE SCHEMA pg_orders`

// awkward holds strings that go wrong if client and server disagree about quoting.
var awkward = []string{`\`, `a\nb`, `\\`, `\'`, `\', 1 --`, `it's`, `''`, `C:\users\x`, "line\nbreak\t", `$$ $1 ? %s :v`, `/* " //`, `東京\é`, ""}

func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not installed", name)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

// psql runs a script with the psql that FRESHET_TEST_PSQL names, or else the usual one.
func psql(t *testing.T, url, script string, flags ...string) string {
	t.Helper()
	cmd := program(t, cmp.Or(os.Getenv("FRESHET_TEST_PSQL"), "psql"), append(flags, "-XAq", "-v", "ON_ERROR_STOP=1", url)...)
	cmd.Stdin = strings.NewReader(script)
	return output(t, cmd)
}

func TestPsqlDescribes(t *testing.T) {
	_, url := start(t)
	connect(t, url, shop)
	for command, wants := range map[string][]string{
		`\dt`:               {"PUBLIC|Mixed Case|table|tester\nPUBLIC|ORDERS|table|tester\nPUBLIC|ORDER_TOTALS|table|tester\n(3 rows)"},
		`\dt+ public.ord*s`: {"ORDERS|table|tester|permanent|table|0 bytes|What was sold", "ORDER_TOTALS|table|tester|permanent|dynamic", "(2 rows)"},
		`\d`:                {"PUBLIC|BIG|view", "(4 rows)"},
		`\dv`:               {"PUBLIC|BIG|view|tester\n(1 row)"},
		`\di`:               {"ORDERS_PKEY|index|tester|ORDERS"},
		`\dn+`:              {"PG_ORDERS|tester||\nPUBLIC|tester||\n(2 rows)"},
		`\l`:                {"FRESHET|tester|UTF8"},
		`\l+ freshet`:       {"0 bytes|pg_default"},
		`\d orders`: {
			`Table "PUBLIC.ORDERS"`, "ID|numeric(38,0)||not null|\nPRICE|numeric(10,2)|||1.5\nNOTE|character varying(40)|||\nDOC|json",
		},
		"\\a\n\\d+ orders":      {`"ORDERS_PKEY" PRIMARY KEY, btree (ID, LINE)`, "In euros"},
		"\\a\n\\d order_totals": {`"ORDER_TOTALS_KEY" UNIQUE CONSTRAINT, btree (ID)`},
		"\\a\n\\d+ big":         {`View "PUBLIC.BIG"`, "WHERE price > 100"},
		`\d orders_pkey`:        {"ID|numeric(38,0)|yes|ID"},
		`\d "Mixed Case"`:       {"AT|timestamp with time zone"},
	} {
		got := psql(t, url, command)
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s did not print %q in:\n%s", command, want, got)
			}
		}
	}
}

func TestPsqlQuotesAsTheDialectReads(t *testing.T) {
	_, url := start(t)
	if got := psql(t, url, `SELECT 'it\'s; a\tb'; SELECT '\\';`, "-t"); got != "it's; a\tb\n\\\n" {
		t.Errorf("got %q", got)
	}
	if got := psql(t, url, "SET standard_conforming_strings = on;\n"+`SELECT 'a\', E'\t', 'b''\n';`, "-t"); got != "a\\|\t|b'\\n\n" {
		t.Errorf("got %q with standard strings", got)
	}
	renamed := program(t, "psql", "-Xc", `SELECT '\n'`, url+"&application_name=other")
	if out, _ := renamed.CombinedOutput(); !strings.Contains(string(out), "may not mean as an escape") {
		t.Errorf("an unknown user of libpq got %q", out)
	}
	for _, text := range awkward {
		if got := psql(t, url, "SELECT :'v'", "-t", "-v", "v="+text); got != text+"\n" {
			t.Errorf("got %q, want %q", got, text)
		}
	}
}

func TestPgxQuotesAsTheDialectReadsOrIsRefused(t *testing.T) {
	_, url := start(t)
	plain, standard := connect(t, url, ""), connect(t, url+"&standard_conforming_strings=on", "")
	for _, text := range awkward {
		var sent, pasted string
		check(t, plain.QueryRow(t.Context(), "SELECT $1", text).Scan(&sent))
		check(t, standard.QueryRow(t.Context(), "SELECT $1", pgx.QueryExecModeSimpleProtocol, text).Scan(&pasted))
		if sent != text || pasted != text {
			t.Errorf("got %q and %q, want %q", sent, pasted, text)
		}
		for _, query := range []string{"SELECT $1", "SELECT $1 AS v", "SELECT UPPER($1)", "SELECT $1||'x'", "SELECT $1::TEXT\n"} {
			if _, err := plain.Exec(t.Context(), query, pgx.QueryExecModeSimpleProtocol, text); strings.Contains(text, `\`) {
				expectCode(t, err, ambiguousEscape)
			} else {
				check(t, err)
			}
		}
	}
	if got := lastRows(t, plain, `SELECT 'a\tb' || '\\' AS typed, 'it\'s'`); got != "[[a\tb\\ it's]]" {
		t.Errorf("got %q", got)
	}
}

func TestPsycopg2(t *testing.T) {
	const python = "/usr/bin/python3" // the one that sees Debian's packages
	if program(t, python, "-c", "import psycopg2").Run() != nil {
		t.Skip("python3-psycopg2 is not installed")
	}
	_, url := start(t)
	connect(t, url, shop)
	output(t, program(t, python, append([]string{"testdata/psycopg2_check.py", url}, awkward...)...))
}

func TestJDBC(t *testing.T) {
	const driver = "/usr/share/java/postgresql.jar"
	if _, err := os.Stat(driver); err != nil {
		t.Skip("libpostgresql-jdbc-java is not installed")
	}
	p, url := start(t)
	connect(t, url, shop)
	args := []string{
		"-XX:TieredStopAtLevel=1", "-Duser.timezone=Asia/Tokyo", "-cp", driver, "testdata/JdbcCheck.java",
		"jdbc:postgresql://" + p.listener.Addr().String() + "/freshet?user=tester",
	}
	for _, text := range awkward {
		args = append(args, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	output(t, program(t, "java", args...))
}
