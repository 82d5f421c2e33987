package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"freshet/internal/engine"
	"freshet/internal/sql"
)

const (
	maxMessageBytes = 256 << 20
	writeBuffer     = 64 << 10
	startupTimeout  = time.Minute
	farewellTimeout = time.Second // how long a client that is not reading can delay a shutdown

	protocolExtension = "_pq_." // starts the name of such a start-up parameter
)

var (
	errCanceled     = errors.New("the statement was canceled")
	errTimeout      = errors.New("the statement was canceled because it ran longer than statement_timeout")
	errDisconnected = errors.New("the client disconnected")
)

// connection is one client. Only one goroutine at a time uses it, interrupt aside.
type connection struct {
	in      *pgproto3.Backend
	out     *bufio.Writer // remembers its first error, so only flushes and rows check
	key     pgproto3.BackendKeyData
	session *engine.Session
	codecs  *pgtype.Map
	quoting quoting
	told    map[string]string // the settings as the client last heard them

	statements map[string]*prepared
	portals    map[string]*portal
	skipping   bool // an extended-protocol message failed: ignore all until Sync

	cancelRunning atomic.Pointer[context.CancelCauseFunc]
}

// serve runs one connection to its end.
func (p *Postgres) serve(ctx context.Context, socket net.Conn) {
	ctx, hangUp := context.WithCancelCause(ctx)
	// Reading ahead through a pipe notices a client that leaves in the middle of
	// a statement.
	received, receive := io.Pipe()
	var watchers sync.WaitGroup
	watchers.Go(func() {
		_, _ = io.Copy(receive, socket)
		hangUp(errDisconnected)
	})
	watchers.Go(func() {
		<-ctx.Done()
		_ = received.Close()
		_ = socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
	})
	c := &connection{
		in: pgproto3.NewBackend(received, nil), out: bufio.NewWriterSize(socket, writeBuffer), codecs: pgtype.NewMap(),
		statements: map[string]*prepared{}, portals: map[string]*portal{}, told: map[string]string{},
	}
	c.in.SetMaxBodyLen(maxMessageBytes)
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error("a SQL connection panicked", "panic", cause, "stack", string(debug.Stack()))
		}
		hangUp(errDisconnected)
		c.closePortals()
		if c.session != nil {
			c.session.Close()
		}
		_ = socket.Close()
		watchers.Wait()
	}()

	_ = socket.SetReadDeadline(time.Now().Add(startupTimeout))
	startup, err := p.awaitStartup(c)
	if startup != nil {
		_ = socket.SetReadDeadline(time.Time{})
		p.register(c)
		defer p.unregister(c)
		c.session = p.engine.NewSession(startup.Parameters["user"], startup.Parameters["database"])
		if err = c.configure(startup.Parameters); err == nil {
			c.greet(startup)
			err = c.converse(ctx)
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, errDisconnected) {
		c.send(farewell(err))
		_ = c.out.Flush()
	}
}

// awaitStartup refuses encryption until the client asks for a session. It
// returns no message for a connection that only carries a cancel request.
func (p *Postgres) awaitStartup(c *connection) (*pgproto3.StartupMessage, error) {
	for {
		message, err := c.in.ReceiveStartupMessage()
		if err != nil {
			return nil, fmt.Errorf("this port speaks the Postgres protocol: %w", err)
		}
		switch m := message.(type) {
		case *pgproto3.StartupMessage:
			return m, nil
		case *pgproto3.CancelRequest:
			p.cancel(m)
			return nil, nil
		}
		c.quoting.askedForTLS = true
		_ = c.out.WriteByte('N')
		if err := c.out.Flush(); err != nil {
			return nil, err
		}
	}
}

func (c *connection) greet(startup *pgproto3.StartupMessage) {
	var extensions []string
	for name := range startup.Parameters {
		if strings.HasPrefix(name, protocolExtension) {
			extensions = append(extensions, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || len(extensions) > 0 {
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	c.send(&pgproto3.AuthenticationOk{})
	c.reportSettings()
	c.send(&c.key)
}

// converse answers messages until the client leaves or breaks the protocol.
func (c *connection) converse(ctx context.Context) error {
	err := c.ready()
	for err == nil {
		var message pgproto3.FrontendMessage
		if message, err = c.in.Receive(); err != nil {
			break
		}
		switch m := message.(type) {
		case *pgproto3.Terminate:
			return nil
		case *pgproto3.Flush:
			err = c.out.Flush()
		case *pgproto3.Sync:
			c.skipping = false
			err = c.ready()
		case *pgproto3.Query:
			if !c.skipping {
				c.closePortal("")
				c.runScript(ctx, m.String)
				if err = ctx.Err(); err == nil {
					err = c.ready()
				}
			}
		case *pgproto3.CopyData, *pgproto3.CopyDone, *pgproto3.CopyFail: // the rest of a load that failed
		default:
			if !c.skipping {
				err = c.handleExtended(ctx, message)
			}
		}
	}
	return err
}

// ready ends an exchange, which portals outlive only inside a transaction.
func (c *connection) ready() error {
	if c.session.TransactionStatus() != engine.TransactionOpen {
		c.closePortals()
	}
	c.reportSettings()
	c.send(&pgproto3.ReadyForQuery{TxStatus: byte(c.session.TransactionStatus())})
	return c.out.Flush()
}

// runScript runs statements one by one, up to the first that fails. Outside a
// transaction each commits by itself. A syntax error anywhere runs none of them.
func (c *connection) runScript(ctx context.Context, script string) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.cancelRunning.Store(&cancel)

	if c.serveRequest(ctx, script) {
		return
	}
	if err := c.checkQuoting(script); err != nil {
		c.report(err, "")
		return
	}
	statements, source, err := parse(c.session, c.keepDecimals(script))
	if err == nil && len(statements) == 0 {
		c.send(&pgproto3.EmptyQueryResponse{})
	}
	for _, statement := range statements {
		c.closePortalsBefore(statement)
		var tag string
		stop := limitTime(c.session, cancel)
		tag, err = c.session.Execute(ctx, statement, nil, &result{connection: c, ctx: ctx})
		if stop(); err == nil {
			err = c.complete(statement, tag)
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		c.report(err, source)
	}
}

// complete finishes a statement that the engine has run.
func (c *connection) complete(statement sql.Statement, tag string) error {
	err := c.tidy(statement)
	if err == nil {
		c.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	}
	return err
}

// limitTime cancels a statement at the session's statement_timeout, unless stop is called first.
func limitTime(session *engine.Session, cancel context.CancelCauseFunc) (stop func()) {
	limit := session.StatementTimeout()
	if limit == 0 {
		return func() {}
	}
	timer := time.AfterFunc(limit, func() { cancel(errTimeout) })
	return func() { timer.Stop() }
}

// interrupt cancels the running statement, if there is one.
func (c *connection) interrupt() {
	if cancel := c.cancelRunning.Load(); cancel != nil {
		(*cancel)(errCanceled)
	}
}

func (c *connection) send(message pgproto3.BackendMessage) {
	encoded, err := message.Encode(c.out.AvailableBuffer())
	if err != nil {
		encoded, _ = farewell(err).Encode(nil)
	}
	_, _ = c.out.Write(encoded)
}
