//go:build e2e

package testbed

import (
	"net/http"
	"path"
	"sync/atomic"
)

// LagWatch returns a function after which the watches of a resource deliver nothing more, while other calls go on.
// It must be called before the proxy is used.
func (p *Proxy) LagWatch(resource string) (begin func()) {
	var lagging atomic.Bool
	upstream := p.upstream
	p.upstream = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if path.Base(request.URL.Path) == resource && request.URL.Query().Has("watch") {
			w = laggingWriter{ResponseWriter: w, lagging: &lagging, done: request.Context().Done()}
		}
		upstream.ServeHTTP(w, request)
	})
	return func() { lagging.Store(true) }
}

type laggingWriter struct {
	http.ResponseWriter
	lagging *atomic.Bool
	done    <-chan struct{}
}

func (w laggingWriter) Write(data []byte) (int, error) {
	if w.lagging.Load() {
		<-w.done
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush.
func (w laggingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
