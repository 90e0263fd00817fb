package app

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-scheduler/muster/internal/state/installation"
)

// ServeHealth serves /healthz, /readyz and /metrics until Close, and returns the
// address that it listens on. If token is set, /metrics needs it as a bearer token.
func (a *App) ServeHealth(addr, token string) (net.Addr, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if _, err := installation.ID(ctx, a.state.Buckets.Control); err != nil {
			http.Error(w, "the store does not answer", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	metrics := promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "send the metrics token as a bearer token", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	a.start(func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = server.Close() })
		err := server.Serve(listener)
		if ctx.Err() == nil {
			a.env.Log.Error("health and metrics are no longer served", "error", err)
		}
	})
	return listener.Addr(), nil
}
