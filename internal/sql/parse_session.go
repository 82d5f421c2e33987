package sql

import (
	"math"
	"strconv"
)

// alterSession parses what follows ALTER SESSION, which is Snowflake's spelling of SET
// and RESET. Its timeouts count seconds, and a LOCK_TIMEOUT of 0 means not to wait.
func (p *parser) alterSession() Statement {
	unset := p.accept("UNSET")
	if !unset {
		p.expect("SET")
	}
	name := p.ident("the name of a setting")
	seconds := name.Name == "LOCK_TIMEOUT"
	if name.Name == "STATEMENT_TIMEOUT_IN_SECONDS" {
		name.Name, seconds = "STATEMENT_TIMEOUT", true
	}
	if unset {
		return &Reset{Name: name}
	}
	p.expect("=")
	if !seconds {
		return &Set{Name: name, Value: p.scalarText()}
	}
	n := p.integer("a number of seconds", 0, math.MaxInt32/1000)
	if n == 0 && name.Name == "LOCK_TIMEOUT" {
		return &Set{Name: name, Value: "1ms"}
	}
	return &Set{Name: name, Value: strconv.Itoa(n) + "s"}
}
