package wire

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const poll = 50 * time.Millisecond

// Guard runs request, which publishes to subject. If NATS refuses that, it tells
// only the connection, so Guard ends the wait with a [nats.ErrPermissionViolation].
func Guard[T any](ctx context.Context, nc *nats.Conn, subject string, request func(context.Context) (T, error)) (T, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The connection's error handler is its owner's, so this looks at its last error.
	before := nc.LastError()
	look := time.AfterFunc(poll, func() {
		for ; ctx.Err() == nil; time.Sleep(poll) {
			err := nc.LastError()
			if errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, before) && strings.Contains(err.Error(), "Publish to "+strconv.Quote(subject)) {
				stop(fmt.Errorf("%w: this credential may not use %s", nats.ErrPermissionViolation, subject))
			}
		}
	})
	defer look.Stop()
	reply, err := request(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, nats.ErrPermissionViolation) {
		err = cause
	}
	return reply, err
}

// Ask is a guarded [nats.Conn.RequestWithContext].
func Ask(ctx context.Context, nc *nats.Conn, subject string, body []byte) (*nats.Msg, error) {
	return Guard(ctx, nc, subject, func(ctx context.Context) (*nats.Msg, error) { return nc.RequestWithContext(ctx, subject, body) })
}
