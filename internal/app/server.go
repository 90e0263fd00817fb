package app

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NoPort is the port of a server that only its own process can reach.
const NoPort = -1

// StartServer runs NATS with JetStream in this process, on loopback. Port 0
// picks a free one.
func StartServer(dir string, port int, token string, log *slog.Logger) (*server.Server, error) {
	options := &server.Options{
		ServerName: "muster", Host: "127.0.0.1", Port: port, DontListen: port == NoPort, Authorization: token,
		// The streams have their own limits, and need not fit in the disk's free space to start.
		JetStream: true, JetStreamMaxStore: 1 << 60, StoreDir: dir, NoSigs: true,
	}
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	logger := serverLog{log: log.With("service", "nats"), fatal: make(chan error, 1)}
	s.SetLogger(logger, false, false)
	s.Start()
	for giveUp := time.Now().Add(time.Minute); !s.ReadyForConnections(time.Millisecond); {
		select {
		case err = <-logger.fatal:
		default:
			if time.Now().After(giveUp) {
				err = errors.New("it was not ready within a minute")
			}
		}
		if err != nil {
			s.Shutdown()
			return nil, fmt.Errorf("start NATS: %w", err)
		}
	}
	return s, nil
}

// serverLog passes on the server's errors, and drops its chatter.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (l serverLog) Warnf(format string, args ...any)  { l.log.Info(fmt.Sprintf(format, args...)) }
func (l serverLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

func (l serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
