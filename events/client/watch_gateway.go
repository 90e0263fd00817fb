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
	replyTimeout         = 5 * time.Second
	gatewayRetryInterval = time.Second / 4
	// While reads find no events, the interval between reads grows from the minimum to the maximum.
	minPollInterval = 20 * time.Millisecond
	maxPollInterval = 2 * time.Second
	// positionRefreshInterval is how often a durable position is saved while no event comes, so that it does not expire.
	positionRefreshInterval = time.Hour
)

// isTenant reports whether the connection's account has no JetStream of its
// own, and so reaches Muster's streams only through imported subjects.
func (c *Client) isTenant(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	_, err := wire.Guard(ctx, c.js.Conn(), jetstream.DefaultAPIPrefix+"INFO", c.js.AccountInfo)
	return errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) || errors.Is(err, nats.ErrPermissionViolation)
}

// gatewayWatch is a watch that polls the gateway service.
type gatewayWatch struct {
	*watch
	nc *nats.Conn
	// after is the stream sequence after which the next page begins.
	after uint64
	// savedAt is when a durable position was last sent to the gateway.
	savedAt time.Time
}

// watchGateway reads a queue's events from the gateway.
func (c *Client) watchGateway(ctx context.Context, w *watch) error {
	if w.Queue == "" {
		return fmt.Errorf("%w: this credential may not watch every queue", nats.ErrPermissionViolation)
	}
	g := &gatewayWatch{watch: w, nc: c.js.Conn()}
	if err := g.loadPosition(ctx); err != nil {
		return err
	}
	// A live event may be missed, or may not be stored yet, so it only shortens the wait for the next poll.
	published := make(chan struct{}, 1)
	sub, err := g.nc.Subscribe(events.Subject(w.Queue, "", ""), func(*nats.Msg) {
		select {
		case published <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer unsubscribe(sub)
	return g.poll(ctx, published)
}

func (g *gatewayWatch) poll(ctx context.Context, published <-chan struct{}) error {
	for interval := minPollInterval; ; interval = min(4*interval, maxPollInterval) {
		page, err := askGateway[wire.Page](ctx, g.nc, g.Queue, wire.Events, wire.Request{Subjects: g.subjects, After: g.after})
		if err != nil {
			return err
		}
		if err := g.deliverPage(ctx, page); err != nil {
			return err
		}
		if g.allGangsEnded() {
			return nil
		}
		if len(page.Items) > 0 {
			interval = minPollInterval
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-published:
			interval = minPollInterval
			time.Sleep(interval) // This gives the stream time to store the event.
		case <-time.After(interval):
		}
	}
}

// deliverPage delivers a page's events, and moves the position past them. It stops early once all gangs have ended.
func (g *gatewayWatch) deliverPage(ctx context.Context, page wire.Page) error {
	for _, item := range page.Items {
		if err := g.deliver(item.Event); err != nil {
			return err
		}
		g.savePosition(ctx, item.Seq)
		if g.allGangsEnded() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	g.after = page.Next
	if time.Since(g.savedAt) > positionRefreshInterval {
		g.savePosition(ctx, g.after)
	}
	return nil
}

func (g *gatewayWatch) filterDigest() string {
	digest := sha256.Sum256([]byte(g.describeFilter()))
	return hex.EncodeToString(digest[:16])
}

// loadPosition asks the gateway where the watch begins.
func (g *gatewayWatch) loadPosition(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*replyTimeout)
	defer cancel()
	request := wire.PositionRequest{Durable: g.Durable, Filter: g.filterDigest(), Replay: g.beginsAtOldestEvent()}
	after, err := askGateway[uint64](ctx, g.nc, g.Queue, wire.Position, request)
	if err != nil {
		return err
	}
	g.after = after
	g.savedAt = time.Now()
	return nil
}

// savePosition tells the gateway that a durable watch has handled every event up to a sequence.
func (g *gatewayWatch) savePosition(ctx context.Context, handled uint64) {
	if g.Durable == "" {
		return
	}
	// An event that was handled is recorded even if the watch is ending.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
	defer cancel()
	g.savedAt = time.Now()
	request := wire.PositionRequest{Durable: g.Durable, Filter: g.filterDigest(), Replay: true, Handled: handled}
	// If this fails, the next watch delivers the event again.
	_, _ = askGateway[uint64](ctx, g.nc, g.Queue, wire.Position, request)
}

// askGateway retries a question until ctx ends, since NATS or the gateway may be restarting.
func askGateway[T any](ctx context.Context, nc *nats.Conn, queue, question string, request any) (T, error) {
	var zero T
	body, err := json.Marshal(request)
	if err != nil {
		return zero, err
	}
	for {
		data, retryable, err := askGatewayOnce[T](ctx, nc, wire.Prefix+queue+"."+question, body)
		if !retryable {
			return data, err
		}
		select {
		case <-ctx.Done():
			return zero, fmt.Errorf("wait for the gateway service: %w", ctx.Err())
		case <-time.After(gatewayRetryInterval):
		}
	}
}

func askGatewayOnce[T any](ctx context.Context, nc *nats.Conn, subject string, body []byte) (data T, retryable bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	msg, err := wire.Ask(ctx, nc, subject, body)
	if err != nil {
		permanent := errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrConnectionClosed)
		return data, !permanent, err
	}
	var reply wire.Reply[T]
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return data, false, errors.New("the gateway's answer cannot be read; use a client of the same version")
	}
	if reply.Error != "" {
		return data, reply.Unavailable, errors.New(reply.Error)
	}
	return reply.Data, false, nil
}
