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

const permissionPollInterval = 50 * time.Millisecond

// Guard calls request, which must publish to subject and wait for a reply. If the
// credential may not publish there, Guard returns [nats.ErrPermissionViolation].
//
// Without Guard the request would wait for its timeout, because NATS reports a
// permission violation to the connection and never replies to the request.
func Guard[T any](ctx context.Context, nc *nats.Conn, subject string, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The connection's error handler belongs to the caller, so Guard polls the connection's last error.
	earlierErr := nc.LastError()
	polling := time.AfterFunc(permissionPollInterval, func() {
		for ctx.Err() == nil {
			if err := nc.LastError(); isPublishDenied(err, subject) && !errors.Is(err, earlierErr) {
				cancel(fmt.Errorf("%w: this credential may not use %s", nats.ErrPermissionViolation, subject))
			}
			time.Sleep(permissionPollInterval)
		}
	})
	defer polling.Stop()

	reply, err := request(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, nats.ErrPermissionViolation) {
		return reply, cause
	}
	return reply, err
}

func isPublishDenied(err error, subject string) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), "Publish to "+strconv.Quote(subject))
}

// Ask calls [nats.Conn.RequestWithContext] under [Guard].
func Ask(ctx context.Context, nc *nats.Conn, subject string, body []byte) (*nats.Msg, error) {
	return Guard(ctx, nc, subject, func(ctx context.Context) (*nats.Msg, error) {
		return nc.RequestWithContext(ctx, subject, body)
	})
}
