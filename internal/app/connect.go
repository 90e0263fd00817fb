package app

import (
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
)

// ConnectOptions are those of a connection that services will use.
func ConnectOptions(log *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		// A write that is kept for the next connection lands long after its writer gave it up.
		nats.ReconnectBufSize(-1),
		// A server that goes silent is left for another in seconds, not in the default's six minutes.
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(3),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost NATS; trying to reconnect", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to NATS") }),
	}
}
