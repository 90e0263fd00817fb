package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/muster-scheduler/muster/events/client"
)

// DefaultPort is where HTTP is served unless another port is chosen.
const DefaultPort = 4280

// shutdownTimeout is how long handlers have to finish their replies once their contexts have ended.
const shutdownTimeout = time.Second

// Server serves the API and the page.
type Server struct {
	js     jetstream.JetStream
	client *client.Client
	access Access
	log    *slog.Logger
	// apiMux holds the routes that are registered with api.
	apiMux *http.ServeMux
	api    huma.API

	limits streamLimits
	// streamSlots has one unit acquired for each open event stream.
	streamSlots *semaphore.Weighted
}

// streamLimits apply to the event streams of one server.
type streamLimits struct {
	// maxOpen bounds the number of streams, since each takes one of NATS's consumers.
	maxOpen int64
	// keepAlive is how long a stream may be silent before a comment is sent.
	keepAlive time.Duration
	// writeTimeout is how long a client may leave a stream unread before it is dropped.
	writeTimeout time.Duration
}

// New returns a server. The connection must be in Muster's own NATS account.
func New(js jetstream.JetStream, access Access, log *slog.Logger) (*Server, error) {
	musterClient, err := client.New(js.Conn())
	if err != nil {
		return nil, err
	}
	apiMux := http.NewServeMux()
	s := &Server{
		js:     js,
		client: musterClient,
		access: access,
		log:    log,
		apiMux: apiMux,
		api:    humago.NewWithPrefix(apiMux, apiPrefix, apiConfig()),
	}
	s.setStreamLimits(streamLimits{maxOpen: 128, keepAlive: 10 * time.Second, writeTimeout: 30 * time.Second})
	s.registerQuestions()
	s.registerLogs()
	s.registerEvents()
	s.registerSubmit()
	s.registerCancel()
	s.registerOpenAPI()
	return s, nil
}

func (s *Server) setStreamLimits(limits streamLimits) {
	s.limits = limits
	s.streamSlots = semaphore.NewWeighted(limits.maxOpen)
}

// Serve returns once ctx ends or the listener fails. When ctx ends, open event streams are ended, not waited for.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		WriteTimeout:      5 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	shutdownDone := make(chan struct{})
	cancelShutdown := context.AfterFunc(ctx, func() {
		defer close(shutdownDone)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if err := server.Shutdown(ctx); err != nil {
			_ = server.Close()
		}
	})
	err := server.Serve(listener)
	shutdownBegan := !cancelShutdown()
	if shutdownBegan {
		<-shutdownDone
	}
	return err
}
