package web

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/klauspost/compress/gzhttp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/services/gateway/web/page"
)

// DefaultPort is where HTTP is served unless another is chosen.
const DefaultPort = 4280

const prefix = "/api/v1"

// Server is the API and the page.
type Server struct {
	js     jetstream.JetStream
	client *client.Client
	access Access
	log    *slog.Logger
	mux    *http.ServeMux
	api    huma.API
	// streams has an element for each open event stream.
	streams chan struct{}
	// keepAlive is how long a stream is silent, and writeWait how long its client may leave it unread.
	keepAlive, writeWait time.Duration
}

// New needs a connection in Muster's own NATS account.
func New(js jetstream.JetStream, access Access, log *slog.Logger) (*Server, error) {
	c, err := client.New(js.Conn())
	if err != nil {
		return nil, err
	}
	s := &Server{
		js: js, client: c, access: access, log: log, mux: http.NewServeMux(),
		streams: make(chan struct{}, maxStreams), keepAlive: 10 * time.Second, writeWait: 30 * time.Second,
	}
	s.api = humago.NewWithPrefix(s.mux, prefix, apiConfig())
	s.questionRoutes()
	s.logsRoute()
	s.eventsRoute()
	s.submitRoute()
	s.cancelRoute()
	s.documentRoute()
	return s, nil
}

// Serve returns once ctx ends, or the listener fails. Open streams are then ended, not waited for.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.handler(), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	closed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(closed)
		// Every request's context has ended, so this is only for their last words.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
	err := server.Serve(listener)
	if !stop() {
		<-closed
	}
	return err
}

func (s *Server) handler() http.Handler {
	files, api := gzhttp.GzipHandler(http.FileServerFS(page.Files)), gzhttp.GzipHandler(s.mux)
	root := http.NewServeMux()
	root.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if !reads(r) {
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "the page can only be read; the API is under "+prefix)
			return
		}
		if r.URL.Path != "/" && strings.HasSuffix(r.URL.Path, "/") {
			http.NotFound(w, r) // and not a listing
			return
		}
		w.Header().Set("Cache-Control", "no-cache")
		files.ServeHTTP(w, r)
	})
	root.Handle("/api/", s.access.checkToken(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		for name, values := range r.URL.Query() {
			if len(values) > 1 { // all but the first would be dropped unseen
				refuse(w, http.StatusUnprocessableEntity, fmt.Sprintf("the parameter %.100q is repeated; give it once, with commas between the values of a list", name))
				return
			}
		}
		switch _, pattern := s.mux.Handler(r); pattern {
		case "":
			s.noRoute(w, r)
		case "GET " + prefix + eventsPath: // a compressor would hold events back
			s.mux.ServeHTTP(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})))
	return s.access.checkSite(root)
}

// noRoute says as a problem what the mux would say as text.
func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			w.Header().Set("Allow", method)
			refuse(w, http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s, not %.20s", method, r.Method))
			return
		}
	}
	refuse(w, http.StatusNotFound, "there is no such route; "+prefix+"/openapi.json lists them")
}
