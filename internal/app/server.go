package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NoPort is the port of a server that only its own process can reach.
const NoPort = -1

// ErrCannotWrite means that an embedded NATS server has failed to write, most likely to a full disk.
//
// It then refuses every later write to that stream. If it wrote part of a record, it may also
// deadlock, and never shut down. So the only sure way on is a new process, once there is room.
var ErrCannotWrite = errors.New("NATS cannot write")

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
type Server struct {
	*server.Server
	// Writing ends, with an [ErrCannotWrite] as its cause, at the first failed write.
	Writing context.Context
}

// StartServer returns once the server is ready.
func StartServer(o ServerOptions) (*Server, error) {
	options := &server.Options{
		ServerName:    "muster",
		Host:          "127.0.0.1",
		Port:          o.Port,
		DontListen:    o.Port == NoPort,
		Authorization: o.Token,
		NoSigs:        true,
		JetStream:     true,
		StoreDir:      o.Dir,
		SyncAlways:    o.Sync,
		// The streams have their own limits, and need not fit in what is free to start.
		JetStreamMaxStore:  1 << 60,
		JetStreamMaxMemory: 1 << 60,
	}
	if o.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	ns, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	writing, end := context.WithCancelCause(context.Background())
	fail := func(why string) { end(fmt.Errorf("%w: %s", ErrCannotWrite, why)) }
	s := &Server{Server: ns, Writing: writing}
	logger := serverLog{log: o.Log.With("service", "nats"), fatal: make(chan error, 1), writeFailed: fail}
	ns.SetLogger(logger, false, false)
	ns.Start()
	if err := s.awaitReady(logger.fatal); err != nil {
		s.Close()
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	go s.watchForDeadlock(fail)
	return s, nil
}

func (s *Server) awaitReady(fatal <-chan error) error {
	giveUp := time.Now().Add(time.Minute)
	for !s.ReadyForConnections(time.Millisecond) {
		select {
		case err := <-fatal:
			return cmp.Or(context.Cause(s.Writing), err)
		default:
		}
		if time.Now().After(giveUp) {
			return errors.New("it was not ready within a minute")
		}
	}
	// NATS comes up without any stream that it could not open.
	return context.Cause(s.Writing)
}

const (
	healthEvery = 2 * time.Second
	// stuckAfter counts ticks, so that a process that was paused does not take that for a deadlock.
	stuckAfter = 10
)

// watchForDeadlock detects a failed write that leaves NATS stuck before it logs anything.
// NATS's health check takes each stream's lock, so it never returns then.
func (s *Server) watchForDeadlock(fail func(why string)) {
	tick := time.NewTicker(healthEvery)
	defer tick.Stop()
	var waited atomic.Int32 // the ticks since the present health check began, or 0 if none is running
	for range tick.C {
		// Running takes a lock too, so it is asked only while no check is stuck.
		shutDown := waited.Load() == 0 && !s.Running()
		if shutDown || s.Writing.Err() != nil {
			return
		}
		ticks := waited.Add(1)
		switch ticks {
		case 1:
			go func() {
				s.Healthz(nil)
				waited.Store(0)
			}()
		case stuckAfter:
			fail("a stream has stopped answering")
		}
	}
}

// Close stops the server, unless it has failed to write. Then it is left to end with the process.
func (s *Server) Close() {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if s.Writing.Err() == nil {
			s.Shutdown()
			s.WaitForShutdown()
		}
	}()
	select {
	case <-stopped:
	case <-s.Writing.Done():
	}
}

// serverLog passes on the server's errors, and drops its notices. It also reports failed writes,
// because the server's health check misses those of its own upkeep, such as expiring a message.
type serverLog struct {
	log         *slog.Logger
	fatal       chan error
	writeFailed func(why string)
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
		l.writeFailed(text)
		level = slog.LevelInfo // the pause is logged once, not for each stream and each try
	}
	l.log.Log(context.Background(), level, text)
}

func (l serverLog) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if saysDiskFull(err.Error()) {
		l.writeFailed(err.Error())
	}
	select {
	case l.fatal <- err:
	default:
		l.Errorf(format, args...)
	}
}
