package web

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// answerTimeout is how long a request waits for the gateway's answer, or for a cancel to be stored.
	answerTimeout = 30 * time.Second
	// gatewayStartWait is how long a question is repeated while no gateway listens, since the gateway may be starting.
	gatewayStartWait = time.Second
)

// allQueues is the queue of a question that is about every queue.
const allQueues = ""

// ask puts one question to the gateway. Its errors are problems.
func ask[Request, Reply any](
	ctx context.Context, s *Server, question query.Question[Request, Reply], queue string, request Request,
) (Reply, error) {
	var none Reply
	if err := checkQueueName(queue); err != nil {
		return none, err
	}
	if err := s.checkConnected(); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reply, err := question.Ask(ctx, s.js.Conn(), queue, request, gatewayStartWait)
	if err != nil {
		return none, problemOf(err)
	}
	return reply, nil
}

// findGang looks a gang up, without its members.
func (s *Server) findGang(ctx context.Context, params GangParams) (query.Gang, error) {
	request, err := params.gangRequest()
	if err != nil {
		return query.Gang{}, err
	}
	return ask(ctx, s, query.Get, params.Queue, request)
}

func checkQueueName(queue string) error {
	if queue != allQueues && !events.ValidName(queue) {
		return invalid("%.100q is not a valid queue name; %s", queue, events.NameRule)
	}
	return nil
}

func (s *Server) checkConnected() error {
	if !s.js.Conn().IsConnected() {
		return unavailable("NATS is unreachable")
	}
	return nil
}
