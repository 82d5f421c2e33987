package server

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/engine"
	"freshet/internal/sql"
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
	response := &pgproto3.ErrorResponse{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: engine.Code(err), Message: err.Error()}
	if errors.Is(err, errCanceled) {
		response.Code = queryCanceled
	}
	// A position that is buried in a longer message belongs to some other text.
	if placed, ok := errors.AsType[*sql.Error](err); ok && placed.Error() == response.Message {
		response.Message, response.Hint = placed.Message, placed.Hint
		if placed.Pos.Line > 0 && placed.Pos.Offset <= len(script) {
			response.Position = int32(utf8.RuneCountInString(script[:placed.Pos.Offset])) + 1
		}
	}
	response.Message, response.Hint = cString(response.Message), cString(response.Hint)
	c.send(response)
}

// farewell returns the last message of a connection that err ends.
func farewell(err error) *pgproto3.ErrorResponse {
	code := protocolViolation
	if errors.Is(err, errShutdown) {
		code = adminShutdown
	}
	return &pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: cString(err.Error())}
}

// cString makes text safe for a field that ends at a zero byte.
func cString(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", `\0`)
}
