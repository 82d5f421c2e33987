package server

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/engine"
)

const dateStyle = "DateStyle"

// reportedSettings are those that a client is told of, at the start and when they change.
var reportedSettings = []string{
	"application_name", "client_encoding", dateStyle, "default_transaction_read_only", "in_hot_standby", "integer_datetimes", "IntervalStyle",
	"is_superuser", "server_encoding", "server_version", "session_authorization", engine.StandardStrings, "TimeZone",
}

// configure applies the settings that a client starts with.
func (c *connection) configure(startup map[string]string) error {
	c.quoting.recognize(startup)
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
