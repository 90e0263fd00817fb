package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/wire"
)

// retryInterval is the pause before a question that found no responder is asked again.
const retryInterval = 20 * time.Millisecond

// Question is a request of one type with a reply of another.
type Question[Request, Reply any] struct{ prefix, name string }

// Subject is where the question about a queue, pool or cluster is sent. An empty name means [AllQueues].
func (q Question[Request, Reply]) Subject(about string) string {
	return q.prefix + cmp.Or(about, AllQueues) + "." + q.name
}

// Ask sends the question and waits for the reply until ctx ends. While no service listens, Ask repeats
// the question for up to retryFor, since the service may be restarting.
func (q Question[Request, Reply]) Ask(
	ctx context.Context, nc *nats.Conn, about string, request Request, retryFor time.Duration,
) (Reply, error) {
	var reply wire.Reply[Reply]
	body, err := json.Marshal(request)
	if err != nil {
		return reply.Data, err
	}
	subject := q.Subject(about)
	msg, err := requestWithRetry(ctx, nc, subject, body, retryFor)
	if errors.Is(err, nats.ErrPermissionViolation) {
		return reply.Data, err
	}
	if err != nil {
		return reply.Data, fmt.Errorf("%w on %s: %w", ErrUnavailable, subject, err)
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return reply.Data, err
	}
	return reply.Data, errorOf(reply)
}

func requestWithRetry(ctx context.Context, nc *nats.Conn, subject string, body []byte, retryFor time.Duration) (*nats.Msg, error) {
	msg, err := wire.Ask(ctx, nc, subject, body)
	deadline := time.Now().Add(retryFor)
	for errors.Is(err, nats.ErrNoResponders) && time.Now().Before(deadline) {
		time.Sleep(retryInterval)
		msg, err = wire.Ask(ctx, nc, subject, body)
	}
	return msg, err
}

// Answer decodes a request, calls handle, and encodes its result or error as the body of the reply.
// An empty body is the zero request.
func (Question[Request, Reply]) Answer(body []byte, handle func(Request) (Reply, error)) []byte {
	var request Request
	if len(body) > 0 {
		if err := json.Unmarshal(body, &request); err != nil {
			return encodeError(err)
		}
	}
	result, err := handle(request)
	if err != nil {
		return encodeError(err)
	}
	encoded, err := json.Marshal(wire.Reply[Reply]{Data: result})
	if err != nil {
		return encodeError(err)
	}
	return encoded
}
