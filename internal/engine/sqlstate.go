package engine

import "strings"

// refinements gives the conditions that drivers have exceptions for to errors whose Code is
// only a class. They go by wording, because an expression's failure is kept as text. The
// first that fits applies.
var refinements = []struct{ class, prefix, phrase, code string }{
	{"", "division by zero", "", "22012"},
	{"", "number out of range", "", "22003"},
	{"", "cannot convert ", ": out of range", "22003"},
	{"", "cannot convert ", ": too long", "22001"},
	{"", "cannot convert ", " to DATE: ", "22007"},
	{"", "cannot convert ", " to TIME", "22007"},
	{"", "cannot convert ", "", "22P02"},
	{"", "", "invalid JSON", "22P02"},
	{codeData, "a scalar subquery returned more than one row", "", "21000"},
	{codeBadStatement, "no column ", "", "42703"},
	{codeBadStatement, "no function ", "", "42883"},
	{codeBadStatement, "no value was given for $", "", "42P02"},
	{codeBadStatement, "column ", " is ambiguous", "42702"},
	{codeBadStatement, "", " is neither grouped nor aggregated", "42803"},
	{codeBadStatement, "cannot cast ", "", "42846"},
	{codeBadStatement, "column ", ": cannot cast ", "42804"},
	{codeBadStatement, "", "cannot store ", "42804"},
	{codeBadStatement, "", " have no common type", "42804"},
}

// SQLState returns the SQLSTATE that a client or a script's handler is told: the
// error's Code, or a finer one.
func SQLState(err error) string {
	code, message := Code(err), plainly(err)
	if code != codeData && code != codeBadStatement {
		return code
	}
	for _, r := range refinements {
		if (r.class == "" || r.class == code) && strings.HasPrefix(message, r.prefix) && strings.Contains(message, r.phrase) {
			return r.code
		}
	}
	return code
}
