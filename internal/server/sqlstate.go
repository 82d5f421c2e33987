package server

import (
	"errors"

	"freshet/internal/engine"
	"freshet/internal/sql"
)

const (
	syntaxError  = "42601"
	programClass = "42000"
)

// failure is an error as a client is told it.
type failure struct {
	code, message, hint string
	pos                 sql.Pos // zero if it has none in the client's script
}

func explain(err error) failure {
	f := failure{code: engine.SQLState(err), message: err.Error()}
	// A position that is buried in a longer message belongs to some other text.
	if placed, ok := errors.AsType[*sql.Error](err); ok && placed.Error() == f.message {
		f.message, f.hint, f.pos = placed.Message, placed.Hint, placed.Pos
	}
	switch {
	case errors.Is(err, errCanceled), errors.Is(err, errTimeout):
		f.code = queryCanceled
	case errors.Is(err, errShutdown):
		f.code = adminShutdown
	}
	return f
}

// parse reads a client's script. Source is the text that positions refer to, or is empty
// if that is not the text that the client sent.
func parse(session *engine.Session, script string) (statements []sql.Statement, source string, err error) {
	translated := session.Translate(script)
	if translated == script {
		source = script
	}
	statements, err = sql.Parse(translated)
	if err != nil && engine.Code(err) == programClass {
		err = &engine.Error{Code: syntaxError, Err: err}
	}
	return statements, source, err
}
