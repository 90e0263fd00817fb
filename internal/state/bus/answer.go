package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const answerTimeout = 30 * time.Second

// Answer replies to requests on a subject until ctx ends. Replicas share the
// requests out. Nothing is stored: a client that hears nothing asks again.
func (b *Bus) Answer(ctx context.Context, subject string, answer func(context.Context, Message) []byte) error {
	sub, err := b.js.Conn().QueueSubscribeSync(subject, "muster")
	if err != nil {
		return err
	}
	var handlers errgroup.Group
	handlers.SetLimit(parallelism)
	for err == nil {
		var msg *nats.Msg
		msg, err = sub.NextMsgWithContext(ctx)
		if err == nil {
			handlers.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, answerTimeout)
				defer cancel()
				began := time.Now()
				if err := msg.Respond(answer(ctx, Message{Subject: msg.Subject, Body: msg.Data})); err != nil {
					b.log.Warn("could not reply", "subject", msg.Subject, "error", err)
				}
				b.metrics.observe(subject, "done", 1, time.Since(began))
				return nil
			})
		}
	}
	_ = sub.Unsubscribe() // fails only if the connection is closed
	_ = handlers.Wait()
	return err
}
