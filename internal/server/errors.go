package server

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/engine"
)

// The SQLSTATEs of failures that are the protocol's own.
const (
	protocolViolation  = "08P01"
	notSupported       = "0A000"
	badParameter       = "22P03"
	noSuchStatement    = "26000"
	noSuchPortal       = "34000"
	duplicatePortal    = "42P03"
	duplicateStatement = "42P05"
	queryCanceled      = "57014"
	adminShutdown      = "57P01"
)

func refuse(code, format string, args ...any) error {
	return &engine.Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// report tells the client that a statement of script failed.
func (c *connection) report(err error, script string) {
	if errors.Is(err, errShutdown) {
		return // the farewell says so
	}
	f := explain(err)
	response := &pgproto3.ErrorResponse{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: f.code, Message: cString(f.message), Hint: cString(f.hint)}
	if f.pos.Line > 0 && script != "" && f.pos.Offset <= len(script) {
		response.Position = int32(utf8.RuneCountInString(script[:f.pos.Offset])) + 1
	}
	c.send(response)
}

// farewell returns the last message of a connection that err ends.
func farewell(err error) *pgproto3.ErrorResponse {
	code := protocolViolation
	if errors.Is(err, errShutdown) {
		code = adminShutdown
	} else if coded, ok := errors.AsType[*engine.Error](err); ok {
		code = coded.Code
	}
	return &pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: cString(err.Error())}
}

// cString makes text safe for a field that ends at a zero byte.
func cString(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", `\0`)
}
