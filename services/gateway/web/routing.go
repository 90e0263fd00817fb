package web

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"

	"github.com/muster-scheduler/muster/services/gateway/web/page"
)

const apiPrefix = "/api/v1"

// handler serves the API to clients that have a token, and the page's files to anybody.
func (s *Server) handler() http.Handler {
	root := http.NewServeMux()
	root.Handle("/", pageHandler())
	root.Handle("/api/", s.access.requireToken(s.apiHandler()))
	return withSecurityHeaders(s.access.requireSameSite(root))
}

func pageHandler() http.Handler {
	files := gzhttp.GzipHandler(http.FileServerFS(page.Files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !onlyReads(r) {
			w.Header().Set("Allow", "GET, HEAD")
			writeProblem(w, http.StatusMethodNotAllowed, "the page can only be read; the API is under "+apiPrefix)
			return
		}
		if r.URL.Path != "/" && strings.HasSuffix(r.URL.Path, "/") {
			http.NotFound(w, r) // the file server would list the folder
			return
		}
		w.Header().Set("Cache-Control", "no-cache")
		files.ServeHTTP(w, r)
	})
}

func (s *Server) apiHandler() http.Handler {
	compressed := gzhttp.GzipHandler(s.apiMux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if name, found := repeatedParameter(r); found {
			writeProblem(w, http.StatusUnprocessableEntity,
				fmt.Sprintf("the parameter %.100q is repeated; give it once, with commas between the values of a list", name))
			return
		}
		_, pattern := s.apiMux.Handler(r)
		switch pattern {
		case "":
			s.writeNoRoute(w, r)
		case "GET " + apiPrefix + eventsPath:
			s.apiMux.ServeHTTP(w, r) // compression would hold events back
		default:
			compressed.ServeHTTP(w, r)
		}
	})
}

// repeatedParameter finds a query parameter that is given twice. Huma would use the first value and silently drop the rest.
func repeatedParameter(r *http.Request) (name string, found bool) {
	for name, values := range r.URL.Query() {
		if len(values) > 1 {
			return name, true
		}
	}
	return "", false
}

// writeNoRoute answers 405 or 404 as a problem, where the mux would answer in plain text.
func (s *Server) writeNoRoute(w http.ResponseWriter, r *http.Request) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		_, pattern := s.apiMux.Handler(&http.Request{Method: method, URL: r.URL})
		if pattern != "" {
			w.Header().Set("Allow", method)
			writeProblem(w, http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s, not %.20s", method, r.Method))
			return
		}
	}
	writeProblem(w, http.StatusNotFound, "there is no such route; "+apiPrefix+"/openapi.json lists them")
}
