package server

import (
	"regexp"
	"strings"

	"freshet/internal/engine"
	"freshet/internal/sql"
)

// quoting decides what a client is told about backslashes in strings.
//
// They are escapes, so the truth is standard_conforming_strings=off, and a driver that hears
// it quotes values correctly. But pgx then runs no statement that has no parameters. So a
// client that might be pgx is told "on", until it chooses a value or turns out to be another:
//
//   - psql, JDBC and most drivers name themselves or an encoding as they start. pgx does not.
//   - Nor does psycopg2. But if it is not told the DateStyle, it sets one before it hands the
//     connection to its caller, and libpq quotes by the last value that it was told.
type quoting struct {
	maybePgx bool
	// askedForTLS says that the client is a driver, and not a script on a bare socket, which
	// reads no settings and means the dialect's escapes.
	askedForTLS bool
	// jdbc says that the client starts as the JDBC driver does. In its simple query mode, that
	// pastes values in by the standard whatever it was told.
	jdbc bool
}

// afterPastedValue matches what follows a value that pgx has pasted in. It puts a space on
// each side, which leaves one where nobody would type it.
var afterPastedValue = regexp.MustCompile(`^ ($|[\s,;:)\]]|[-+*/%|<>=!]+[\w'"(])`)

// recognize guesses the driver from the settings that it starts with.
func (q *quoting) recognize(startup map[string]string) {
	q.maybePgx = startup["client_encoding"] == "" && startup["application_name"] != "psql"
	q.jdbc = startup[dateStyle] == "ISO" && startup["TimeZone"] != "" && startup["client_encoding"] != ""
}

// misinformed reports whether the client is told that backslashes are ordinary, though they are not.
func (c *connection) misinformed() bool {
	_, chosen := c.session.ChosenSetting(engine.StandardStrings)
	return c.quoting.maybePgx && !chosen
}

// checkQuoting refuses a simple query whose strings the driver may mean otherwise.
func (c *connection) checkQuoting(script string) error {
	if script == "SET datestyle TO 'ISO'" || script == "SET DATESTYLE TO 'ISO'" { // psycopg2's words, blocking and asynchronous
		c.quoting.maybePgx = false
	}
	// JDBC's own start-up statement is quoted as it was told.
	pastes := c.quoting.jdbc && c.session.Setting(engine.StandardStrings) == "off" && !strings.HasPrefix(script, "SET application_name = ")
	if !pastes && !c.misinformed() {
		return nil
	}
	for start, end := range sql.BackslashStrings(script) {
		if pastes || c.quoting.askedForTLS || strings.HasSuffix(script[:start], " ") && afterPastedValue.MatchString(script[end:]) {
			return refuse(ambiguousEscape, "a string holds a backslash, which this client may not mean as an escape; send the value as a parameter, "+
				"write E'...', or set standard_conforming_strings = on to make backslashes ordinary")
		}
	}
	return nil
}

// pastedDecimal matches a BigDecimal as JDBC's simple query mode writes it.
var pastedDecimal = regexp.MustCompile(`\('([-+.0-9E]+)'::numeric\)`)

// keepDecimals blanks out the casts around JDBC's decimals, which would round them: a bare
// NUMERIC has no scale in this dialect.
func (c *connection) keepDecimals(script string) string {
	if !c.quoting.jdbc {
		return script
	}
	return pastedDecimal.ReplaceAllString(script, "( ${1}          )")
}
