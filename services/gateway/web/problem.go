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

const problemType = "application/problem+json"

// refuse writes a problem for a request that reaches no route.
func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // the client has gone
}

// later marks an error after which the same request may work.
func later(err error) error {
	return huma.ErrorWithHeaders(err, http.Header{"Retry-After": {"2"}})
}

func unavailable(format string, args ...any) error {
	return later(huma.Error503ServiceUnavailable(fmt.Sprintf(format, args...)))
}

func invalid(format string, args ...any) error {
	return huma.Error422UnprocessableEntity(fmt.Sprintf(format, args...))
}

// problemOf gives the error of a question its status.
func problemOf(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, query.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, query.ErrInvalid):
		return invalid("%v", err)
	case errors.Is(err, nats.ErrNoResponders):
		return unavailable("the gateway service is not running")
	case errors.Is(err, query.ErrUnavailable):
		return unavailable("%v", err)
	}
	return huma.Error500InternalServerError(err.Error())
}

// spellOut puts the faults of parameters in a problem's detail, which is all that
// many clients show. It leaves out their values, which may be long or secret.
func spellOut(_ huma.Context, _ string, reply any) (any, error) {
	if problem, ok := reply.(*huma.ErrorModel); ok && len(problem.Errors) > 0 {
		var faults []string
		for _, fault := range problem.Errors[:min(len(problem.Errors), 10)] {
			faults = append(faults, fmt.Sprintf("%.100s: %s", fault.Location, fault.Message))
		}
		problem.Detail, problem.Errors = strings.Join(faults, "; "), nil
	}
	return reply, nil
}
