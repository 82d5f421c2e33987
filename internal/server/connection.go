package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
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
	received, receive := io.Pipe()
	var watchers sync.WaitGroup
	watchers.Go(func() {
		<-ctx.Done()
		_ = received.Close()
		_ = socket.SetReadDeadline(time.Now())
		_ = socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
	})
	c := &connection{
		out: bufio.NewWriterSize(socket, writeBuffer), codecs: pgtype.NewMap(),
		statements: map[string]*prepared{}, portals: map[string]*portal{}, told: map[string]string{},
	}
	l := &login{connection: c}
	l.use(socket)
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error("a SQL connection panicked", "panic", cause, "stack", string(debug.Stack()))
		}
		hangUp(errDisconnected)
		c.closePortals()
		if c.session != nil {
			c.session.Close()
		}
		_ = closePromptly(l.socket, socket)
		watchers.Wait()
	}()

	patience := time.AfterFunc(loginTimeout, func() { hangUp(errLoginTimeout) })
	err := p.logIn(ctx, l)
	if p.lobby.leave(socket); err == nil && l.startup != nil {
		err = p.seats.take(socket)
		defer p.seats.release()
	}
	if patience.Stop(); err == nil && l.startup != nil {
		// Reading ahead through a pipe notices a client that leaves in the middle of
		// a statement.
		l.wire.Reader = received
		watchers.Go(func() {
			_, _ = io.Copy(receive, l.socket)
			hangUp(errDisconnected)
		})
		c.in.SetMaxBodyLen(maxMessageBytes)
		p.register(c)
		defer p.unregister(c)
		c.session = p.engine.NewSession(l.startup.Parameters["user"], l.startup.Parameters["database"])
		c.session.SetRole(l.role)
		if err = c.configure(l.startup.Parameters); err == nil {
			c.reportSettings()
			c.send(&c.key)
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

// closePromptly closes a socket, or TLS over it, whose goodbye the client may not be reading.
func closePromptly(outer, socket net.Conn) error {
	defer time.AfterFunc(farewellTimeout, func() { _ = socket.Close() }).Stop()
	return outer.Close()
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
