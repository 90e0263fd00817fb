package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// gatewayStartWait is how long a question is retried while no gateway listens, since a gateway may be starting.
const gatewayStartWait = 3 * time.Second

// ask sends one question, and waits up to --timeout for the answer.
func ask[Request, Reply any](
	ctx context.Context, c *cli, question query.Question[Request, Reply], queue string, request Request,
) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	reply, err := question.Ask(ctx, c.nc, queue, request, min(gatewayStartWait, c.timeout))
	if errors.Is(err, nats.ErrNoResponders) {
		err = fmt.Errorf("%w: the gateway service is not running", query.ErrUnavailable)
	}
	return reply, err
}

// askAllPages returns the items of every page of an answer.
func askAllPages[Request, Item any](
	ctx context.Context, c *cli, question query.Question[Request, query.Page[Item]], queue string,
	requestFor func(query.PageRequest) Request,
) ([]Item, error) {
	var items []Item
	var next query.PageRequest
	for {
		page, err := ask(ctx, c, question, queue, requestFor(next))
		if err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
		if page.Next == "" {
			return items, nil
		}
		next.After = page.Next
	}
}
