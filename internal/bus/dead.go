package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

// deadLetter copies none of the message's headers, which may be a client's.
func (b *Bus) deadLetter(ctx context.Context, consumer string, m Message, cause error) error {
	const headroom = 4096
	_, err := b.js.PublishMsg(ctx, &nats.Msg{
		Subject: deadPrefix + consumer,
		Data:    m.Body[:min(len(m.Body), int(b.js.Conn().MaxPayload())-headroom)],
		Header: nats.Header{
			"Muster-Subject": {fmt.Sprintf("%.256q", m.Subject)},
			"Muster-Error":   {fmt.Sprintf("%.256q", cause)},
		},
	})
	return err
}
