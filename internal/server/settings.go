package server

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/engine"
	"freshet/internal/sql"
)

const (
	dateStyle       = "DateStyle"
	ambiguousEscape = "22P06"
)

// reportedSettings are those that a client is told of, at the start and when they change.
var reportedSettings = []string{
	"application_name", "client_encoding", dateStyle, "default_transaction_read_only", "in_hot_standby", "integer_datetimes", "IntervalStyle",
	"is_superuser", "server_encoding", "server_version", "session_authorization", engine.StandardStrings, "TimeZone",
}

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

// configure applies the settings that a client starts with.
func (c *connection) configure(startup map[string]string) error {
	c.quoting.maybePgx = startup["client_encoding"] == "" && startup["application_name"] != "psql"
	c.quoting.jdbc = startup[dateStyle] == "ISO" && startup["TimeZone"] != "" && startup["client_encoding"] != ""
	wanted := parseOptions(startup["options"])
	maps.Copy(wanted, startup)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch strings.ToLower(name) {
		case "user", "database", "options":
		case "timezone", "client_encoding", "datestyle": // drivers send their machine's, and then go by what they are told
		default:
			if strings.HasPrefix(name, protocolExtension) {
				continue
			}
			if err := c.session.Configure(name, wanted[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseOptions reads -c name=value and --name=value, in which a backslash keeps a space.
func parseOptions(options string) map[string]string {
	values := map[string]string{}
	for word := range strings.FieldsSeq(strings.ReplaceAll(options, `\ `, "\x00")) {
		word = strings.TrimPrefix(strings.TrimPrefix(word, "-c"), "--")
		if name, value, _ := strings.Cut(word, "="); name != "" {
			values[strings.ReplaceAll(name, "-", "_")] = strings.ReplaceAll(value, "\x00", " ")
		}
	}
	return values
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

// reportSettings tells the client of each setting whose value it has not heard.
func (c *connection) reportSettings() {
	for _, name := range reportedSettings {
		value := c.session.Setting(name)
		if name == engine.StandardStrings && c.misinformed() {
			value = "on"
		}
		if told, heard := c.told[name]; heard && told == value || name == dateStyle && c.misinformed() {
			continue
		}
		c.told[name] = value
		c.send(&pgproto3.ParameterStatus{Name: name, Value: cString(value)})
	}
}

// tidy does the protocol's part of a statement that the engine has accepted.
func (c *connection) tidy(statement sql.Statement) error {
	switch s := statement.(type) {
	case *sql.CloseAll:
		c.closePortals()
	case *sql.Discard:
		if s.What == "ALL" {
			c.closePortals()
			c.deallocateAll()
		}
	case *sql.Deallocate:
		name := s.Name.Name
		if !s.Quoted && c.statements[name] == nil {
			name = strings.ToLower(name)
		}
		switch {
		case name == "":
			c.deallocateAll()
		case c.statements[name] == nil:
			return refuse(noSuchStatement, "prepared statement %q does not exist", name)
		default:
			delete(c.statements, name)
		}
	}
	return nil
}

func (c *connection) deallocateAll() {
	maps.DeleteFunc(c.statements, func(name string, _ *prepared) bool { return name != "" })
}
