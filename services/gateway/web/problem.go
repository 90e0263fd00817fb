package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// problemType is the media type of an RFC 9457 problem, which is the body of every error.
const problemType = "application/problem+json"

// maxFaultsInDetail is the most faults of parameters that one problem lists.
const maxFaultsInDetail = 10

// writeProblem answers a request that reaches no route. A route's handler returns an error instead.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // this fails only if the client has gone
}

// withRetryAfter tells the client that the same request may work in a moment.
func withRetryAfter(err error) error {
	return huma.ErrorWithHeaders(err, http.Header{"Retry-After": {"2"}})
}

func badRequest(format string, args ...any) error {
	return huma.Error400BadRequest(fmt.Sprintf(format, args...))
}

func gone(format string, args ...any) error {
	return huma.Error410Gone(fmt.Sprintf(format, args...))
}

func invalid(format string, args ...any) error {
	return huma.Error422UnprocessableEntity(fmt.Sprintf(format, args...))
}

func unavailable(format string, args ...any) error {
	return withRetryAfter(huma.Error503ServiceUnavailable(fmt.Sprintf(format, args...)))
}

// problemOf turns the error of a question to the gateway into a problem with the matching status.
func problemOf(err error) error {
	switch {
	case errors.Is(err, query.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, query.ErrInvalid):
		return invalid("%v", err)
	case errors.Is(err, nats.ErrNoResponders):
		return unavailable("the gateway service is not running")
	case errors.Is(err, query.ErrUnavailable):
		return unavailable("%v", err)
	default:
		return huma.Error500InternalServerError(err.Error())
	}
}

// moveFaultsToDetail is a [huma.Transformer] that lists the faults of parameters in a problem's detail, which is
// all that many clients show. It leaves out the parameters' values, which may be long or secret.
func moveFaultsToDetail(_ huma.Context, _ string, reply any) (any, error) {
	problem, isProblem := reply.(*huma.ErrorModel)
	if !isProblem || len(problem.Errors) == 0 {
		return reply, nil
	}
	var faults []string
	for _, fault := range problem.Errors[:min(len(problem.Errors), maxFaultsInDetail)] {
		faults = append(faults, fmt.Sprintf("%.100s: %s", fault.Location, fault.Message))
	}
	problem.Detail = strings.Join(faults, "; ")
	problem.Errors = nil
	return problem, nil
}
