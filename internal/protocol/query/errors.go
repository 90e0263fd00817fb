package query

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster-scheduler/muster/internal/wire"
)

// These kinds of error survive the exchange, so the asker can test for them with [errors.Is].
var (
	// ErrUnavailable means that NATS, or the service that could answer, is away. Asking again may help.
	ErrUnavailable = errors.New("no answer")
	// ErrNotFound means that the gang in the request does not exist.
	ErrNotFound = errors.New("no such gang")
	// ErrInvalid means that the request is at fault.
	ErrInvalid = errors.New("a bad question")
)

// Errorf returns an error that matches kind, and whose text is only the formatted message.
func Errorf(kind error, format string, args ...any) error {
	return kindError{kind: kind, text: fmt.Sprintf(format, args...)}
}

type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

// encodeError returns the body of a reply that carries an error.
func encodeError(err error) []byte {
	body, _ := json.Marshal(wire.Reply[struct{}]{ // strings and booleans always encode
		Error:       err.Error(),
		Unavailable: errors.Is(err, ErrUnavailable),
		NotFound:    errors.Is(err, ErrNotFound),
		Invalid:     errors.Is(err, ErrInvalid),
	})
	return body
}

// errorOf returns the error that a reply carries, or nil.
func errorOf[T any](reply wire.Reply[T]) error {
	switch {
	case reply.Unavailable:
		return kindError{kind: ErrUnavailable, text: reply.Error}
	case reply.NotFound:
		return kindError{kind: ErrNotFound, text: reply.Error}
	case reply.Invalid:
		return kindError{kind: ErrInvalid, text: reply.Error}
	case reply.Error != "":
		return errors.New(reply.Error)
	default:
		return nil
	}
}
