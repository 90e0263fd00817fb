package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const answerTimeout = 30 * time.Second

// Answer replies to requests on a subject until ctx ends. Each request goes to one replica.
// Requests are not stored, so a client that gets no reply must ask again.
func (b *Bus) Answer(ctx context.Context, subject string, answer func(context.Context, Message) []byte) error {
	subscription, err := b.js.Conn().QueueSubscribeSync(subject, "muster")
	if err != nil {
		return err
	}
	var handlers errgroup.Group
	handlers.SetLimit(parallelism)
	defer func() {
		_ = subscription.Unsubscribe() // This fails only if the connection is closed.
		_ = handlers.Wait()
	}()
	for {
		request, err := subscription.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		handlers.Go(func() error {
			began := time.Now()
			b.reply(ctx, request, answer)
			b.metrics.observe(subject, resultDone, 1, time.Since(began))
			return nil
		})
	}
}

func (b *Bus) reply(ctx context.Context, request *nats.Msg, answer func(context.Context, Message) []byte) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	body := answer(ctx, Message{Subject: request.Subject, Body: request.Data})
	if err := request.Respond(body); err != nil {
		b.log.Warn("could not reply", "subject", request.Subject, "error", err)
	}
}
