package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	// fullStreamWait is how long a publish waits for room. A stream that one queue has
	// filled has room again once the validate service has rejected that queue's excess.
	fullStreamWait          = 10 * time.Second
	fullStreamRetryInterval = 50 * time.Millisecond

	// errCodeStoreFailed is the server's error code for any limit of a stream.
	errCodeStoreFailed jetstream.ErrorCode = 10077
)

// publishFunc stores a message and returns its sequence in the stream.
type publishFunc func(context.Context, *nats.Msg) (seq uint64, err error)

// publishAcrossReconnects publishes again whenever the connection is re-established
// before the acknowledgement comes, so the message must be safe to store twice.
// This is needed because a server whose disk is full does not answer, and is then restarted.
func (c *Client) publishAcrossReconnects(ctx context.Context, msg *nats.Msg, publish publishFunc) (seq uint64, resent bool, err error) {
	reconnected := c.js.Conn().StatusChanged(nats.CONNECTED)
	defer c.js.Conn().RemoveStatusListener(reconnected)
	for {
		tryCtx, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-tryCtx.Done():
			case <-reconnected:
				cancel()
			}
		}()
		seq, err = publish(tryCtx, msg)
		interruptedByReconnect := tryCtx.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !interruptedByReconnect {
			return seq, resent, err
		}
		resent = true
	}
}

// publishWhenRoom waits up to fullStreamWait for room in a stream that all queues
// share. It does not wait if the queue has reached its own limit.
func (c *Client) publishWhenRoom(ctx context.Context, msg *nats.Msg) (uint64, error) {
	wait := fullStreamWait
	if deadline, ok := ctx.Deadline(); ok {
		// Stopping well before the deadline gives the caller ErrFull and not a timeout.
		wait = min(wait, time.Until(deadline)/2)
	}
	giveUpAt := time.Now().Add(wait)
	for {
		seq, err := c.publishOnce(ctx, msg)
		if !isSharedStreamFull(err) || time.Now().After(giveUpAt) {
			return seq, err
		}
		select {
		case <-ctx.Done():
			return 0, err
		case <-time.After(fullStreamRetryInterval):
		}
	}
}

func (c *Client) publishOnce(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ack, err := wire.Guard(ctx, c.js.Conn(), msg.Subject, func(ctx context.Context) (*jetstream.PubAck, error) {
		return c.js.PublishMsg(ctx, msg)
	})
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return 0, ErrNoMuster
	}
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok && apiErr.ErrorCode == errCodeStoreFailed {
		return 0, fmt.Errorf("%w (%s: %s)", ErrFull, msg.Subject, apiErr.Description)
	}
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return ack.Sequence, nil
}

// isSharedStreamFull reports whether a whole stream was full, and not only one queue's part of the stream.
func isSharedStreamFull(err error) bool {
	return errors.Is(err, ErrFull) && strings.Contains(err.Error(), "maximum bytes")
}
