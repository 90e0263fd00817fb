package bus

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrBusy is returned by a handler whose message must wait until another handler has finished.
	// The message gives up its turn and is delivered again later. Nothing is logged.
	ErrBusy = errors.New("waiting for another handler")
	// ErrFull means that a stream has no room for a message at the moment.
	ErrFull = errors.New("the stream is full")
)

// Permanent marks an error that no retry can fix, so that its message becomes a dead letter.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool { return errors.As(err, new(permanentError)) }

// Refused reports whether a write failed because its stream has no room. A full disk does not count:
// it is an outage, since no other write could succeed either.
func Refused(err error) bool {
	overStreamLimit := HasCode(err, errCodeStoreFailed) && strings.Contains(err.Error(), "maximum ")
	return overStreamLimit || errors.Is(err, ErrFull)
}

// These are the server's error codes that the client library has no names for.
const (
	errCodeNoPeers      jetstream.ErrorCode = 10005
	errCodeNoStorage    jetstream.ErrorCode = 10047
	errCodeNotClustered jetstream.ErrorCode = 10074
	// errCodeStoreFailed is given for any limit of a stream, and for a full disk.
	errCodeStoreFailed jetstream.ErrorCode = 10077
	// errCodeDuplicateInFlight is given by a replicated stream while another message with the same id is being stored.
	errCodeDuplicateInFlight jetstream.ErrorCode = 10158
)

// HasCode reports whether the server answered with that error code.
func HasCode(err error, code jetstream.ErrorCode) bool {
	apiError, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiError.ErrorCode == code
}

// isAPIError reports whether the server answered with an error, as opposed to not answering.
func isAPIError(err error) bool { return errors.As(err, new(*jetstream.APIError)) }
