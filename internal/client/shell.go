package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/term"

	"freshet/internal/sql"
)

const (
	firstPrompt = "freshet> "
	nextPrompt  = "    ...> "
	greeting    = `End each statement with a semicolon. Ctrl-C cancels; Ctrl-D or \q quits.`
)

// Shell reads statements from a terminal and runs them.
type Shell struct {
	Conn        *Conn
	Format      Format
	Results     io.Writer
	Terminal    *os.File  // to read from
	Screen      io.Writer // for the prompt and errors
	HistoryFile string    // empty to keep none
}

// Run returns when the user quits or the connection is lost.
func (s Shell) Run(ctx context.Context) error {
	keys := &keyboard{source: s.Terminal}
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, s.Screen}, firstPrompt)
	editor.History = loadHistory(s.HistoryFile)
	fmt.Fprintln(s.Screen, greeting)
	return s.converse(ctx, func(prompt string) (string, error) {
		fd := int(s.Terminal.Fd())
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return "", fmt.Errorf("set up the terminal: %w", err)
		}
		if width, height, err := term.GetSize(fd); err == nil && width > 0 {
			_ = editor.SetSize(width, height) // only redraws
		}
		editor.SetPrompt(prompt)
		line, err := editor.ReadLine()
		if keys.interrupted {
			keys.interrupted, err = false, errInterrupted
		}
		return line, errors.Join(err, term.Restore(fd, cooked))
	})
}

var errInterrupted = errors.New("interrupted")

// converse gathers lines until they end a statement, and runs them.
func (s Shell) converse(ctx context.Context, readLine func(prompt string) (string, error)) error {
	for pending := ""; ; {
		prompt := firstPrompt
		if pending != "" {
			prompt = nextPrompt
		}
		line, err := readLine(prompt)
		switch {
		case errors.Is(err, errInterrupted):
			pending = ""
			continue
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.Screen)
			return nil
		case err != nil:
			return err
		case pending == "" && slices.Contains([]string{`\q`, "quit", "exit"}, strings.Trim(line, " ;")):
			return nil
		}
		var statements []string
		if statements, pending = sql.Split(pending + line + "\n"); len(statements) == 0 {
			continue
		}
		running, stop := signal.NotifyContext(ctx, os.Interrupt)
		err = s.Conn.Run(running, Script{Text: strings.Join(statements, "")}, s.Format.Printer(s.Results))
		stop()
		if s.Conn.pg.IsClosed() {
			return fmt.Errorf("the connection is lost: %w", err)
		} else if err != nil {
			fmt.Fprintln(s.Screen, "error:", err)
		}
	}
}

// keyboard turns Ctrl-C, which the line editor takes for the end of input, into
// the keys that clear the line and enter it.
type keyboard struct {
	source      io.Reader
	queued      []byte
	interrupted bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	const ctrlC, endClearEnter = 3, "\x05\x15\r"
	if len(k.queued) == 0 {
		n, err := k.source.Read(p)
		if bytes.IndexByte(p[:n], ctrlC) < 0 {
			return n, err
		}
		k.queued, k.interrupted = []byte(endClearEnter), true
	}
	n := copy(p, k.queued)
	k.queued = k.queued[n:]
	return n, nil
}
