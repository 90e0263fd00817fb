package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// NoPort is the port of a server that only its own process can reach.
const NoPort = -1

// ServerOptions are those of an embedded NATS server.
type ServerOptions struct {
	Dir string
	// Port is on loopback. 0 picks a free one.
	Port  int
	Token string
	// Sync has each write reach the disk before it is acknowledged.
	Sync bool
	Log  *slog.Logger
}

// Server is NATS with JetStream, in this process.
//
// After one failed write, NATS refuses every later write to that stream until it is
// restarted. So Server restarts it, on the same port, as soon as the disk has room.
// Until then it stays up, and answers reads.
type Server struct {
	options ServerOptions
	current atomic.Pointer[instance]
	stop    context.CancelFunc
	stopped chan struct{}
}

// instance is one run of NATS.
type instance struct {
	*server.Server
	// writing ends, with the error as its cause, at the first failed write.
	writing context.Context
	// replaced is closed once the next instance is ready.
	replaced chan struct{}
}

// StartServer waits for room if the disk is full. ctx bounds only the start.
func StartServer(ctx context.Context, options ServerOptions) (*Server, error) {
	s := &Server{options: options, stopped: make(chan struct{})}
	if err := WhenRoom(ctx, options.Log, s.start); err != nil {
		return nil, err
	}
	if addr, listens := s.Addr().(*net.TCPAddr); listens {
		s.options.Port = addr.Port
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.supervise(ctx)
	return s, nil
}

// Addr is nil for a server with [NoPort].
func (s *Server) Addr() net.Addr { return s.current.Load().Addr() }

// InProcessConn makes the server a [nats.InProcessConnProvider].
func (s *Server) InProcessConn() (net.Conn, error) {
	current := s.current.Load()
	if !current.Running() {
		return nil, errors.New("NATS is restarting")
	}
	return current.InProcessConn()
}

// Connect makes a connection that comes back after each restart.
func (s *Server) Connect(options ...nats.Option) (*nats.Conn, error) {
	options = append(options, nats.InProcessServer(s), nats.Token(s.options.Token),
		nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.ReconnectJitter(0, 0))
	return nats.Connect("", options...)
}

// Outlast calls do, and again after each restart that it did not succeed before.
func (s *Server) Outlast(ctx context.Context, do func(context.Context) error) error {
	for {
		current := s.current.Load()
		err := current.call(ctx, do)
		if err == nil || current.writing.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-current.replaced:
		}
	}
}

// call cancels do if the instance is replaced, since no reply can come then.
func (i *instance) call(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-ctx.Done():
		case <-i.replaced:
			cancel()
		}
	}()
	return do(ctx)
}

// Close returns once NATS has stopped.
func (s *Server) Close() {
	s.stop()
	<-s.stopped
	s.current.Load().shutDown()
}

func (i *instance) shutDown() {
	i.Shutdown()
	i.WaitForShutdown()
}

func (s *Server) supervise(ctx context.Context) {
	defer close(s.stopped)
	for {
		failed := s.current.Load()
		select {
		case <-ctx.Done():
			return
		case <-failed.writing.Done():
		}
		s.options.Log.Error("NATS cannot write; Muster pauses until the disk has room, and members go on running", "error", context.Cause(failed.writing))
		if !s.restart(ctx, failed) {
			return
		}
		close(failed.replaced)
		s.options.Log.Warn("the disk has room again, and Muster goes on")
	}
}

// restart gives up only when ctx ends.
func (s *Server) restart(ctx context.Context, failed *instance) bool {
	for last := ""; ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(diskPoll):
		}
		err := checkRoom(s.options.Dir)
		if err == nil {
			failed.shutDown()
			err = s.start()
		}
		if err == nil {
			return true
		}
		if !saysDiskFull(err.Error()) && err.Error() != last {
			last = err.Error()
			s.options.Log.Error("cannot restart NATS yet", "error", err)
		}
	}
}

func (s *Server) start() error {
	if err := checkRoom(s.options.Dir); err != nil {
		return err
	}
	o := s.options
	options := &server.Options{
		ServerName: "muster", Host: "127.0.0.1", Port: o.Port, DontListen: o.Port == NoPort, Authorization: o.Token,
		// The streams have their own limits, and need not fit in the disk's free space to start.
		JetStream: true, JetStreamMaxStore: 1 << 60, StoreDir: o.Dir, SyncAlways: o.Sync, NoSigs: true,
	}
	if o.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	ns, err := server.NewServer(options)
	if err != nil {
		return err
	}
	writing, writeFailed := context.WithCancelCause(context.Background())
	next := &instance{Server: ns, writing: writing, replaced: make(chan struct{})}
	logger := serverLog{log: o.Log.With("service", "nats"), fatal: make(chan error, 1), writeFailed: writeFailed}
	ns.SetLogger(logger, false, false)
	ns.Start()
	if err := next.awaitReady(logger.fatal); err != nil {
		next.shutDown()
		return fmt.Errorf("start NATS: %w", err)
	}
	s.current.Store(next)
	return nil
}

func (i *instance) awaitReady(fatal <-chan error) error {
	for giveUp := time.Now().Add(time.Minute); !i.ReadyForConnections(time.Millisecond); {
		select {
		case err := <-fatal:
			return err
		default:
		}
		if time.Now().After(giveUp) {
			return errors.New("it was not ready within a minute")
		}
	}
	// NATS comes up without any stream that it could not open.
	return context.Cause(i.writing)
}

// serverLog passes on the server's errors, and drops its chatter. It also reports failed writes,
// because the server's health check misses those of its own upkeep, such as expiring a message.
type serverLog struct {
	log         *slog.Logger
	fatal       chan error
	writeFailed func(error)
}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (l serverLog) Warnf(format string, args ...any) {
	l.write(slog.LevelInfo, fmt.Sprintf(format, args...))
}

func (l serverLog) Errorf(format string, args ...any) {
	l.write(slog.LevelError, fmt.Sprintf(format, args...))
}

func (l serverLog) write(level slog.Level, text string) {
	if saysDiskFull(text) || strings.Contains(strings.ToLower(text), "critical write error") {
		l.writeFailed(errors.New(text))
		level = slog.LevelInfo // the pause is logged once, not for each stream and each try
	}
	l.log.Log(context.Background(), level, text)
}

func (l serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
