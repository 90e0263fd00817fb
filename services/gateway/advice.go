package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// adviseStartWait is how long a question is repeated while the advise service does not listen.
const adviseStartWait = 4 * ownerStartWait

// getAdvice passes the question on to the advise service, with the number of the queue's gangs that wait for room.
func (g gateway) getAdvice(ctx context.Context, queue string, request query.AdviceRequest) (query.Advice, error) {
	forwarded := query.AdvisorRequest{AdviceRequest: request}
	err := g.index.withGangs(ctx, func(x *index) { forwarded.Waiting = x.countWaitingForRoom(queue) })
	if err != nil {
		return query.Advice{}, err
	}
	if queue == gangs.AnyQueue {
		queue = query.AllQueues
	}
	advice, err := query.Advisor.Ask(ctx, g.conn(), queue, forwarded, adviseStartWait)
	if errors.Is(err, nats.ErrNoResponders) {
		return query.Advice{}, fmt.Errorf("%w: the advise service is not running", query.ErrUnavailable)
	}
	return advice, err
}

// countWaitingForRoom counts the queue's gangs that are in line, were tried, and could start if room were freed.
func (x *index) countWaitingForRoom(queue string) int {
	count := 0
	for entry := range x.live {
		wasTried := entry.inLine && entry.Reason != ""
		if queueMatches(queue, entry.Queue) && wasTried && !entry.Reason.Lasting() {
			count++
		}
	}
	return count
}
