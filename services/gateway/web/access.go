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

// Access says who is served. A token that is empty admits nobody.
type Access struct {
	// Token may do everything.
	Token string
	// ReadToken may only read.
	ReadToken string
	// Hosts are the names and addresses to accept in a Host header, besides localhost and loopback's addresses.
	Hosts []string
}

// HasToken reports whether anybody could be admitted.
func (a Access) HasToken() bool { return a.Token != "" || a.ReadToken != "" }

var validHostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// Check returns an error for settings that cannot do what the operator meant.
func (a Access) Check() error {
	if a.Token != "" && a.Token == a.ReadToken {
		return errors.New("the two HTTP tokens are the same, so the read token could submit; change one")
	}
	for _, host := range a.Hosts {
		_, err := netip.ParseAddr(host)
		isAddress := err == nil
		if !isAddress && !validHostName.MatchString(host) {
			return fmt.Errorf("the HTTP host %q is not a name or an IP address; give it with no scheme, port or wildcard", host)
		}
	}
	return nil
}

// withSecurityHeaders keeps the page from loading anything from other sites, and from being framed by them.
func withSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		next.ServeHTTP(w, r)
	})
}

// requireSameSite keeps out requests from other sites' pages. Checking Origin is not enough: with DNS rebinding,
// another site's name resolves to this server, so Origin and Host agree, and only the unknown Host shows the attack.
func (a Access) requireSameSite(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		switch {
		case !a.servesHost(host):
			writeProblem(w, http.StatusForbidden,
				fmt.Sprintf("the host %.255q is not served; use localhost, or name it in muster serve's --http-host", host))
		case hasForeignOrigin(r):
			writeProblem(w, http.StatusForbidden,
				"the request's Origin is not its Host; other sites' pages are not served, and a proxy must pass Host on unchanged")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a Access) servesHost(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
		return true
	}
	isHost := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
	}
	return isHost("localhost") || slices.ContainsFunc(a.Hosts, isHost)
}

// hasForeignOrigin reports whether an Origin header differs from Host. Either scheme is accepted, since a proxy may have ended TLS.
func hasForeignOrigin(r *http.Request) bool {
	return slices.ContainsFunc(r.Header.Values("Origin"), func(origin string) bool {
		return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	})
}

// requireToken admits any request that has the full token, and requests that only read if they have the read token.
func (a Access) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mayWrite := carriesToken(r, a.Token)
		mayRead := carriesToken(r, a.ReadToken)
		switch {
		case mayWrite:
			next.ServeHTTP(w, r)
		case mayRead && onlyReads(r):
			next.ServeHTTP(w, r)
		case mayRead:
			writeProblem(w, http.StatusForbidden, "this token may only read; submitting and cancelling need MUSTER_HTTP_TOKEN")
		default:
			// The challenge does not offer Basic, or a browser would keep the token and add it to requests from any site.
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")
		}
	})
}

func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// carriesToken reports whether the request has the token as a bearer token, or as Basic's user or password.
// It compares digests in constant time, so that the time taken reveals neither the token nor its length.
func carriesToken(r *http.Request, token string) bool {
	user, password, _ := r.BasicAuth()
	want := sha256.Sum256([]byte(token))
	matches := 0
	for _, candidate := range []string{bearerToken(r), user, password} {
		got := sha256.Sum256([]byte(candidate))
		matches += subtle.ConstantTimeCompare(got[:], want[:])
	}
	return token != "" && matches > 0
}

// bearerToken is empty if the request has none.
func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
