package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	answerWait = 5 * time.Second
	// The pause between reads that find nothing grows from the one to the other.
	shortestPause, longestPause = 20 * time.Millisecond, 2 * time.Second
	// touchEvery keeps a durable position that no event moves from being forgotten.
	touchEvery = time.Hour
)

// isTenant reports whether the connection's account has no JetStream of its
// own, and so reaches Muster's only through imports.
func (c *Client) isTenant(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	_, err := wire.Guard(ctx, c.js.Conn(), jetstream.DefaultAPIPrefix+"INFO", c.js.AccountInfo)
	return errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) || errors.Is(err, nats.ErrPermissionViolation)
}

// watchGateway reads the queue's events from the gateway until w is done.
func (c *Client) watchGateway(ctx context.Context, w *watch) error {
	if w.Queue == "" {
		return fmt.Errorf("%w: this credential may not watch every queue", nats.ErrPermissionViolation)
	}
	nc, digest := c.js.Conn(), sha256.Sum256([]byte(w.describe()))
	position := wire.PositionRequest{Durable: w.Durable, Filter: hex.EncodeToString(digest[:16]), Replay: w.fromStart()}
	starting, cancel := context.WithTimeout(ctx, 2*answerWait)
	defer cancel()
	after, err := ask[uint64](starting, nc, w.Queue, wire.Position, position)
	if err != nil {
		return err
	}
	// A live event may be missed, or not yet stored, so it only cuts the pause short.
	live := make(chan struct{}, 1)
	sub, err := nc.Subscribe(events.Subject(w.Queue, "", ""), func(*nats.Msg) {
		select {
		case live <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is closed

	saved := time.Now()
	save := func(seq uint64) {
		if w.Durable == "" {
			return
		}
		// An event that was handled counts, even if the watch is ending.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
		defer cancel()
		position.Handled, position.Replay, saved = seq, true, time.Now()
		_, _ = ask[uint64](ctx, nc, w.Queue, wire.Position, position) // or the next watch gives the event again
	}
	for pause := shortestPause; ; pause = min(4*pause, longestPause) {
		page, err := ask[wire.Page](ctx, nc, w.Queue, wire.Events, wire.Request{Subjects: w.subjects, After: after})
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := w.take(item.Event); err != nil {
				return err
			}
			save(item.Seq)
			if w.done() {
				return nil
			} else if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		after = page.Next
		if time.Since(saved) > touchEvery {
			save(after)
		}
		if len(page.Items) > 0 {
			pause = shortestPause
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-live:
			pause = shortestPause
			time.Sleep(pause)
		case <-time.After(pause):
		}
	}
}

// ask goes on until ctx ends, since NATS or the gateway may be restarting.
func ask[T any](ctx context.Context, nc *nats.Conn, queue, question string, request any) (data T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return data, err
	}
	for {
		var reply wire.Reply[T]
		once, cancel := context.WithTimeout(ctx, answerWait)
		msg, err := wire.Ask(once, nc, wire.Prefix+queue+"."+question, body)
		cancel()
		switch {
		case errors.Is(err, nats.ErrPermissionViolation), errors.Is(err, nats.ErrConnectionClosed):
			return data, err
		case err != nil:
		case json.Unmarshal(msg.Data, &reply) != nil:
			return data, errors.New("the gateway's answer cannot be read; use a client of the same version")
		case reply.Error == "":
			return reply.Data, nil
		case !reply.Unavailable:
			return data, errors.New(reply.Error)
		}
		select {
		case <-ctx.Done():
			return data, fmt.Errorf("wait for the gateway service: %w", ctx.Err())
		case <-time.After(time.Second / 4):
		}
	}
}
