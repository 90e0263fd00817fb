package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Access says who is served. An empty token admits nobody.
type Access struct {
	// Token may do everything, and ReadToken may only read.
	Token, ReadToken string
	// Hosts are the names to accept in a Host header, besides loopback's.
	Hosts []string
}

// HasToken reports whether anybody could be admitted.
func (a Access) HasToken() bool { return a.Token != "" || a.ReadToken != "" }

var validHost = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// Check finds settings that cannot do what was meant.
func (a Access) Check() error {
	if a.Token != "" && a.Token == a.ReadToken {
		return errors.New("the two HTTP tokens are the same, so the read token could submit; change one")
	}
	for _, host := range a.Hosts {
		if _, err := netip.ParseAddr(host); err != nil && !validHost.MatchString(host) {
			return fmt.Errorf("the HTTP host %q is not a name or an IP address; give it with no scheme, port or wildcard", host)
		}
	}
	return nil
}

// checkSite keeps other sites' pages out. One whose name was made to resolve to
// this server is its own origin, so only Host gives it away.
func (a Access) checkSite(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		host := (&url.URL{Host: r.Host}).Hostname()
		// The scheme may be either, since a proxy may have ended TLS.
		foreign := func(origin string) bool {
			return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
		}
		switch {
		case !a.serves(host):
			refuse(w, http.StatusForbidden, fmt.Sprintf("the host %.255q is not served; use localhost, or name it in muster serve's --http-host", host))
		case slices.ContainsFunc(r.Header.Values("Origin"), foreign):
			refuse(w, http.StatusForbidden, "the request's Origin is not its Host; other sites' pages are not served, and a proxy must pass Host on unchanged")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a Access) serves(host string) bool {
	is := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || is("localhost") || slices.ContainsFunc(a.Hosts, is)
}

func (a Access) checkToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch full, read := presents(r, a.Token), presents(r, a.ReadToken); {
		case full, read && reads(r):
			next.ServeHTTP(w, r)
		case read:
			refuse(w, http.StatusForbidden, "this token may only read; submitting and cancelling need MUSTER_HTTP_TOKEN")
		default:
			// Asked for Basic, a browser would keep the token and send it for any site.
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")
		}
	})
}

func reads(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// presents compares digests, so that its time says nothing of the token's length either.
func presents(r *http.Request, token string) bool {
	var bearer string
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(rest)
	}
	user, password, _ := r.BasicAuth()
	want, matches := sha256.Sum256([]byte(token)), 0
	for _, candidate := range []string{bearer, user, password} {
		got := sha256.Sum256([]byte(candidate))
		matches += subtle.ConstantTimeCompare(got[:], want[:])
	}
	return token != "" && matches > 0
}
