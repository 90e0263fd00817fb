package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
)

// exitError is an error with its exit code.
type exitError struct {
	code int
	// err is nil if the command has already printed what went wrong.
	err error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// errFailedSilently makes the command exit with 1 and print nothing more.
var errFailedSilently = exitError{code: exitFailed}

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// withExitCode chooses the exit code for an error that has none.
func withExitCode(err error) error {
	switch {
	case err == nil || errors.As(err, new(exitError)):
		return err
	case isUnreachable(err):
		return exitError{exitUnreachable, err}
	case errors.Is(err, nats.ErrPermissionViolation):
		return exitError{exitFailed, fmt.Errorf("%w\nname your own queue with --queue, or ask whoever runs Muster for access", err)}
	default:
		return exitError{exitFailed, err}
	}
}

func isUnreachable(err error) bool {
	return errors.Is(err, query.ErrUnavailable) ||
		errors.Is(err, client.ErrNoMuster) ||
		errors.Is(err, client.ErrFull) ||
		errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, nats.ErrConnectionClosed)
}
