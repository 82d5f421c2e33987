package server

import (
	"errors"
	"strings"

	"freshet/internal/engine"
	"freshet/internal/sql"
)

const (
	syntaxError  = "42601"
	dataClass    = "22000"
	programClass = "42000"
)

// refinements gives the conditions that drivers have exceptions for to errors that the
// engine only knows the class of. They go by wording, because an expression's failure is
// kept as text. The first that fits applies.
var refinements = []struct{ class, prefix, phrase, code string }{
	{"", "division by zero", "", "22012"},
	{"", "number out of range", "", "22003"},
	{"", "cannot convert ", ": out of range", "22003"},
	{"", "cannot convert ", ": too long", "22001"},
	{"", "cannot convert ", " to DATE: ", "22007"},
	{"", "cannot convert ", " to TIME", "22007"},
	{"", "cannot convert ", "", "22P02"},
	{"", "", "invalid JSON", "22P02"},
	{dataClass, "a scalar subquery returned more than one row", "", "21000"},
	{programClass, "no column ", "", "42703"},
	{programClass, "no function ", "", "42883"},
	{programClass, "no value was given for $", "", "42P02"},
	{programClass, "column ", " is ambiguous", "42702"},
	{programClass, "", " is neither grouped nor aggregated", "42803"},
	{programClass, "cannot cast ", "", "42846"},
	{programClass, "", "cannot store ", "42804"},
	{programClass, "", " have no common type", "42804"},
}

// failure is an error as a client is told it.
type failure struct {
	code, message, hint string
	pos                 sql.Pos // zero if it has none in the client's script
}

func explain(err error) failure {
	f := failure{code: engine.Code(err), message: err.Error()}
	// A position that is buried in a longer message belongs to some other text.
	if placed, ok := errors.AsType[*sql.Error](err); ok && placed.Error() == f.message {
		f.message, f.hint, f.pos = placed.Message, placed.Hint, placed.Pos
	}
	switch {
	case errors.Is(err, errCanceled), errors.Is(err, errTimeout):
		f.code = queryCanceled
	case errors.Is(err, errShutdown):
		f.code = adminShutdown
	case f.code == dataClass, f.code == programClass:
		for _, r := range refinements {
			if (r.class == "" || r.class == f.code) && strings.HasPrefix(f.message, r.prefix) && strings.Contains(f.message, r.phrase) {
				f.code = r.code
				break
			}
		}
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
