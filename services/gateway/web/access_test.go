package web_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

func TestTokens(t *testing.T) {
	s := newFixture(t)
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, good := range []string{"Bearer " + token, "bearer " + readToken, basic(token + ":"), basic("anyone:" + readToken)} {
		s.get("/openapi.json", "Authorization", good).hasStatus(http.StatusOK)
	}
	for path, item := range s.document.Paths.Map() {
		for method := range item.Operations() {
			for _, bad := range []string{"", "Bearer ", "Bearer " + token + "x", token, basic(":"), basic("a:b")} {
				a := s.do(method, api+path+"?token="+token, nil, "Authorization", bad)
				a.isProblem(http.StatusUnauthorized, "Authorization: Bearer")
				assert.Equal(t, []string{"Bearer"}, a.Header.Values("WWW-Authenticate"))
			}
			if method != http.MethodGet {
				s.do(method, api+path, nil, "Authorization", "Bearer "+readToken).isProblem(http.StatusForbidden, "may only read")
			}
		}
	}
	s.post(submissions, jobFile("g", 1, "0s"), "Authorization", basic(readToken+":")).isProblem(http.StatusForbidden, "may only read")
	assert.Zero(t, s.stream(bus.Submissions).CachedInfo().State.LastSeq)
}

func TestHostAndOrigin(t *testing.T) {
	s := newFixture(t)
	for _, path := range []string{"/", api + "/openapi.json"} {
		get := func(header ...string) reply {
			a := s.do(http.MethodGet, path, nil, header...)
			assert.Regexp(t, `^default-src 'self';.* frame-ancestors 'none'`, a.Header.Get("Content-Security-Policy"))
			assert.Equal(t, "nosniff", a.Header.Get("X-Content-Type-Options"))
			assert.Equal(t, "no-referrer", a.Header.Get("Referrer-Policy"))
			return a
		}
		for _, host := range []string{"localhost", "LocalHost:9", "[::1]:9", "127.0.0.1", "muster.example:443", "muster.example."} {
			get("Host", host).hasStatus(http.StatusOK)
			get("Host", host, "Origin", "https://"+host).hasStatus(http.StatusOK)
		}
		for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example", "a.muster.example", "192.0.2.1:4280"} {
			get("Host", host, "Origin", "http://"+host).isProblem(http.StatusForbidden, "--http-host")
		}
		get("Origin", s.url).hasStatus(http.StatusOK)
		for _, origin := range []string{"null", "http://other.example", "http://127.0.0.1:9", s.url + ".other.example"} {
			get("Origin", origin).isProblem(http.StatusForbidden, "Origin")
		}
	}
	s.post(submissions, "name: g", "Origin", "http://other.example").isProblem(http.StatusForbidden, "Origin")
	assert.Contains(t, s.do(http.MethodGet, "/", nil, "Authorization", "").hasStatus(http.StatusOK).Header.Get("Content-Type"), "text/html")
	s.do(http.MethodPost, "/", nil).isProblem(http.StatusMethodNotAllowed, api)
}

func TestAccessIsChecked(t *testing.T) {
	require.NoError(t, web.Access{ReadToken: "r", Hosts: []string{"muster", "a.b-c.example", "10.0.0.1", "fd00::1"}}.Check())
	require.ErrorContains(t, web.Access{Token: "t", ReadToken: "t"}.Check(), "the same")
	for _, host := range []string{"", "*", "a:80", "http://a"} {
		require.ErrorContains(t, web.Access{Token: "t", Hosts: []string{host}}.Check(), "no scheme, port or wildcard", host)
	}
}
