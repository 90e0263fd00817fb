package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

func (g gateway) advise(ctx context.Context, queue string, request query.AdviceRequest) (query.Advice, error) {
	asked := query.AdvisorRequest{AdviceRequest: request}
	if err := g.index.withGangs(ctx, func(x *index) { asked.Waiting = x.waiting(queue) }); err != nil {
		return query.Advice{}, err
	}
	if queue == gangs.AnyQueue {
		queue = query.AllQueues
	}
	advice, err := query.Advisor.Ask(ctx, g.Bus.JetStream().Conn(), queue, asked, 4*ownerPatience)
	if errors.Is(err, nats.ErrNoResponders) {
		err = fmt.Errorf("%w: the advise service is not running", query.ErrUnavailable)
	}
	return advice, err
}
