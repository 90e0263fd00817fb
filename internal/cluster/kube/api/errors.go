package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// PermanentError says that a step for one member failed in a way that a retry would not change.
// [Client.ForEachMember] turns it into a [cluster.StartFailure].
type PermanentError struct {
	Message string
	// Race says that the cluster changed after the member was placed, so a new placement may succeed.
	Race bool
}

func (e PermanentError) Error() string { return e.Message }

// Permanentf returns a [PermanentError] that is not a race.
func Permanentf(format string, args ...any) error {
	return PermanentError{Message: fmt.Sprintf(format, args...)}
}

// Racef returns a [PermanentError] that is a race.
func Racef(format string, args ...any) error {
	return PermanentError{Message: fmt.Sprintf(format, args...), Race: true}
}

// RetryIfDenied makes a call, and returns a [PermanentError] if the API server denies it twice.
// A server that is starting denies calls that it will soon allow, so the call is repeated only
// after the server has said that it is ready. Every other error is returned as it is.
func (c *Client) RetryIfDenied(ctx context.Context, call func() error) error {
	err := call()
	if !isDenial(err) {
		return err
	}
	if err := c.Ready(ctx); err != nil {
		return err
	}
	err = call()
	if isDenial(err) {
		return PermanentError{Message: err.Error()}
	}
	return err
}

// isDenial reports whether the error is an answer that a ready API server would give again.
func isDenial(err error) bool {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	switch code := answer.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code < http.StatusInternalServerError
	}
}

// Ignore returns nil if any of the predicates is true of the error, and otherwise the error.
func Ignore(err error, harmless ...func(error) bool) error {
	for _, isHarmless := range harmless {
		if isHarmless(err) {
			return nil
		}
	}
	return err
}
