package changelog

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// PanicError is a panic that Contain caught.
type PanicError struct {
	cause any
	stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("internal error: %v; the server's log has the details", e.cause)
}

// Contain runs a task, and returns its panic as a *PanicError. A bug should fail one
// statement, refresh or attempt, not the process, and a goroutine's owner cannot
// recover for it. So every goroutine that handles rows runs its work through Contain.
func Contain(task func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &PanicError{cause: cause, stack: debug.Stack()}
		}
	}()
	return task()
}

// Supervise is Contain for the owner of some work. It also logs the stack of a panic,
// whether that was on this goroutine or was handed up by another.
func Supervise(log *slog.Logger, task func() error) error {
	err := Contain(task)
	if p, ok := errors.AsType[*PanicError](err); ok {
		log.Error("a panic was contained; please report it", "panic", p.cause, "stack", string(p.stack))
	}
	return err
}
