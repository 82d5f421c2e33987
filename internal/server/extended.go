package server

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/engine"
	"freshet/internal/sql"
	"freshet/internal/types"
)

// prepared is a parsed statement. It is bound anew each time that it runs.
type prepared struct {
	text      string
	statement sql.Statement // nil if the text has none
	// parameterOIDs holds 0 where the client named no type. Drivers then send
	// text, which takes its type from where it is used.
	parameterOIDs []uint32
	// promised is what Describe said of the result, which the client may rely on
	// for as long as it keeps the statement.
	promised []types.Column
}

// portal is a prepared statement with its arguments.
type portal struct {
	*prepared
	parameters []engine.Parameter
	formats    []int16
	run        *execution // nil until it is first executed
}

// execution is a statement on its own goroutine, so that it can be suspended
// between rows. It and the connection take turns: one waits while the other runs.
type execution struct {
	cancel    context.CancelCauseFunc
	resume    chan uint32 // how many more rows to send; 0 is all
	suspended chan struct{}
	done      chan struct{} // closed once tag and err are set
	tag       string
	err       error
}

// handleExtended answers one message of the extended protocol. It returns an
// error only if the connection must end.
func (c *connection) handleExtended(ctx context.Context, message pgproto3.FrontendMessage) error {
	var err error
	var text string // what the position of an error refers to
	switch m := message.(type) {
	case *pgproto3.Parse:
		text, err = m.Query, c.parse(m)
	case *pgproto3.Bind:
		err = c.bind(m)
	case *pgproto3.Describe:
		text, err = c.describe(m)
	case *pgproto3.Execute:
		text, err = c.execute(ctx, m)
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			delete(c.statements, m.Name)
		} else {
			c.closePortal(m.Name)
		}
		c.send(&pgproto3.CloseComplete{})
	default:
		return fmt.Errorf("unexpected message %T", message)
	}
	if err == nil {
		return nil
	}
	c.report(err, text)
	c.skipping = true
	return c.out.Flush()
}

func (c *connection) parse(m *pgproto3.Parse) error {
	if m.Name != "" && c.statements[m.Name] != nil {
		return refuse(duplicateStatement, "prepared statement %q already exists", m.Name)
	}
	statements, err := sql.Parse(m.Query)
	if err != nil {
		return err
	}
	if len(statements) > 1 {
		return sql.Errorf(statements[1].Source().Pos, "a prepared statement holds one statement only").
			WithHint("send a script as a simple query, without parameters")
	}
	p := &prepared{text: m.Query, parameterOIDs: slices.Clone(m.ParameterOIDs)}
	if len(statements) == 1 {
		p.statement = statements[0]
		count := p.statement.Source().Parameters
		if count > math.MaxUint16 {
			return refuse(notSupported, "a statement takes at most %d parameters", math.MaxUint16)
		}
		p.parameterOIDs = append(p.parameterOIDs, make([]uint32, max(count-len(p.parameterOIDs), 0))...)
	}
	c.statements[m.Name] = p
	c.send(&pgproto3.ParseComplete{})
	return nil
}

func (c *connection) bind(m *pgproto3.Bind) error {
	p := c.statements[m.PreparedStatement]
	switch {
	case p == nil:
		return refuse(noSuchStatement, "prepared statement %q does not exist", m.PreparedStatement)
	case m.DestinationPortal != "" && c.portals[m.DestinationPortal] != nil:
		return refuse(duplicatePortal, "portal %q already exists", m.DestinationPortal)
	case len(m.Parameters) != len(p.parameterOIDs):
		return refuse(protocolViolation, "the statement takes %d parameters, not %d", len(p.parameterOIDs), len(m.Parameters))
	}
	formats, err := expandFormats(m.ParameterFormatCodes, len(m.Parameters))
	if err != nil {
		return err
	}
	parameters := make([]engine.Parameter, len(m.Parameters))
	for i, value := range m.Parameters {
		if parameters[i], err = decodeParameter(c.codecs, p.parameterOIDs[i], formats[i], value); err != nil {
			return refuse(badParameter, "parameter $%d: %w", i+1, err)
		}
	}
	c.closePortal(m.DestinationPortal)
	c.portals[m.DestinationPortal] = &portal{prepared: p, parameters: parameters, formats: slices.Clone(m.ResultFormatCodes)}
	c.send(&pgproto3.BindComplete{})
	return nil
}

func (c *connection) describe(m *pgproto3.Describe) (text string, err error) {
	if m.ObjectType == 'P' {
		p := c.portals[m.Name]
		if p == nil {
			return "", refuse(noSuchPortal, "portal %q does not exist", m.Name)
		}
		columns := p.promised
		if columns == nil && p.statement != nil {
			if columns, err = c.session.Describe(p.statement, p.parameters); err != nil {
				return p.text, err
			}
			// The promise is this portal's alone.
			p.prepared = &prepared{text: p.text, statement: p.statement, promised: columns}
		}
		return p.text, c.describeRows(columns, p.formats)
	}
	p := c.statements[m.Name]
	if p == nil {
		return "", refuse(noSuchStatement, "prepared statement %q does not exist", m.Name)
	}
	if p.statement != nil {
		nulls := make([]engine.Parameter, len(p.parameterOIDs))
		for i, oid := range p.parameterOIDs {
			nulls[i] = engine.Parameter{Kind: kindOf(oid), Null: true}
		}
		if p.promised, err = c.session.Describe(p.statement, nulls); err != nil {
			return p.text, err
		}
	}
	c.send(&pgproto3.ParameterDescription{ParameterOIDs: p.parameterOIDs})
	return p.text, c.describeRows(p.promised, nil)
}

func (c *connection) execute(ctx context.Context, m *pgproto3.Execute) (text string, err error) {
	p := c.portals[m.Portal]
	switch {
	case p == nil:
		return "", refuse(noSuchPortal, "portal %q does not exist", m.Portal)
	case p.statement == nil:
		c.send(&pgproto3.EmptyQueryResponse{})
		return "", nil
	case p.run == nil:
		c.start(ctx, p, m.MaxRows)
	default:
		c.cancelRunning.Store(&p.run.cancel)
		select {
		case p.run.resume <- m.MaxRows:
		case <-p.run.done:
		}
	}
	select {
	case <-p.run.suspended:
		c.send(&pgproto3.PortalSuspended{})
		return p.text, nil
	case <-p.run.done:
		if p.run.err == nil {
			c.send(&pgproto3.CommandComplete{CommandTag: []byte(p.run.tag)})
		}
		return p.text, p.run.err
	}
}

// start begins to run a portal, which suspends itself after limit rows.
func (c *connection) start(ctx context.Context, p *portal, limit uint32) {
	ctx, cancel := context.WithCancelCause(ctx)
	run := &execution{cancel: cancel, resume: make(chan uint32), suspended: make(chan struct{}), done: make(chan struct{})}
	p.run = run
	c.cancelRunning.Store(&run.cancel)
	rows := &result{connection: c, ctx: ctx, portal: p, limit: limit}
	go func() {
		defer close(run.done)
		run.tag, run.err = c.session.Execute(ctx, p.statement, p.parameters, rows)
	}()
}

// suspend hands the connection back until the client asks for more rows.
func (e *execution) suspend(ctx context.Context) (limit uint32, err error) {
	e.suspended <- struct{}{}
	select {
	case limit = <-e.resume:
		return limit, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (c *connection) closePortal(name string) {
	if p := c.portals[name]; p != nil && p.run != nil {
		p.run.cancel(errCanceled)
		<-p.run.done
	}
	delete(c.portals, name)
}

func (c *connection) closePortals() {
	for name := range c.portals {
		c.closePortal(name)
	}
}
