package web_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

func binary(source, id string, more ...string) []string {
	return append([]string{"ce-specversion", "1.0", "ce-type", events.SubmissionType, "ce-source", source, "ce-id", id}, more...)
}

func TestSubmit(t *testing.T) {
	s := newSite(t, "validate", "assemble", "gateway")
	accepted := func(body string, header ...string) web.Verdict {
		t.Helper()
		v := decode[web.Verdict](s.post(submissions, body, header...).is(http.StatusOK))
		require.True(t, v.Accepted)
		return v
	}
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	bare := accepted(file("bare", 1, "1h"), "Content-Type", "application/x-www-form-urlencoded", "traceparent", trace)
	assert.Equal(t, trace, s.listen("?gang="+bare.Gangs[0].ID).event().Traceparent)
	assert.Equal(t, "json", accepted(`{"name": "json", "roles": [{"resources": {"cpu": 1}}]}`, "Content-Type", "application/json").Gangs[0].Name)
	assert.Equal(t, "long", accepted(strings.Repeat("# more than a NATS message holds\n", 40_000) + file("long", 1, "1h")).Gangs[0].Name)

	first := accepted(file("once", 1, "1h"), binary("/a%20b", "1")...)
	assert.False(t, first.Duplicate)
	structured, err := json.Marshal(map[string]string{"specversion": "1.0", "type": events.SubmissionType, "source": "/test", "id": "2", "data": file("twice", 1, "1h")})
	require.NoError(t, err)
	second := accepted(string(structured), "Content-Type", events.ContentType+"; charset=utf-8")
	for _, repeat := range [][2]web.Verdict{
		{first, accepted(file("once", 1, "1h"), binary("/a%20b", "1")...)},
		{second, accepted(file("twice", 1, "1h"), binary("/test", "2")...)},
	} {
		assert.True(t, repeat[1].Duplicate)
		assert.Equal(t, repeat[0].Gangs, repeat[1].Gangs)
	}

	rejected := s.post(submissions, "name: bad\nroles: [{count: many}]")
	rejected.refused(http.StatusUnprocessableEntity, "the file is rejected")
	v := decode[web.Verdict](rejected)
	assert.Equal(t, []any{false, "roles[0].count", 2}, []any{v.Accepted, v.Errors[0].Path, v.Errors[0].Line})
	s.post(submissions, "").refused(http.StatusUnprocessableEntity, "the file is rejected")
}

func TestBadSubmissionsAreNotStored(t *testing.T) {
	s := newSite(t)
	s.post(submissions, "[]", "Content-Type", "application/cloudevents-batch+json").refused(http.StatusUnsupportedMediaType, "batch mode")
	s.post(submissions, "--x", "Content-Type", "multipart/form-data; boundary=x").refused(http.StatusUnsupportedMediaType, "--data-binary")
	s.post(submissions, "{", "Content-Type", events.ContentType).refused(http.StatusBadRequest, "not a valid CloudEvent")
	s.post(submissions, "a: b", binary("/test", "")...).refused(http.StatusBadRequest, "source and an id")
	s.post(submissions, "a: b", binary("http://[", "1")...).refused(http.StatusBadRequest, "source")
	s.post(submissions, "a: b", binary("/test", strings.Repeat("1", 5000))...).refused(http.StatusBadRequest, "4096 bytes")
	s.post(submissions, "", binary("/test", "1", "ce-upload", "u", "ce-uploadparts", "1")...).refused(http.StatusBadRequest, "whole file")
	s.post("/queues/a.b/submissions", "a: b").refused(http.StatusUnprocessableEntity, "not a valid queue name")

	large := strings.Repeat("#", events.MaxFileSize+1)
	s.do(http.MethodPost, api+submissions, io.MultiReader(strings.NewReader(large))).refused(http.StatusRequestEntityTooLarge, "16 MiB")
	// One whose length is declared is refused unread.
	conn := s.raw("POST " + api + submissions + " HTTP/1.1\r\nContent-Length: 16777217")
	status := make([]byte, len("HTTP/1.1 413"))
	_, err := io.ReadFull(conn, status)
	require.NoError(t, err)
	assert.Equal(t, "HTTP/1.1 413", string(status))
	assert.Zero(t, s.stream(bus.Submissions).CachedInfo().State.LastSeq)
}

func TestASlowVerdictCanBeHadLater(t *testing.T) {
	s := newSite(t)
	receipt := decode[struct{ Source, ID, Detail string }](s.post(submissions+"?timeout=1", file("g", 1, "1h")).is(http.StatusAccepted))
	assert.Contains(t, receipt.Detail, "is stored")

	limited := s.stream(bus.Submissions).CachedInfo().Config
	limited.MaxMsgsPerSubject = 1
	_, err := s.js.UpdateStream(t.Context(), limited)
	require.NoError(t, err)
	s.post(submissions, file("h", 1, "1h")).refused(http.StatusServiceUnavailable, "nothing was stored")

	verdicts := s.listen("?kind=accepted")
	s.start("validate", "assemble")
	first := verdicts.event()
	limited.MaxMsgsPerSubject = 2
	_, err = s.js.UpdateStream(t.Context(), limited)
	require.NoError(t, err)
	again := decode[web.Verdict](s.post(submissions, file("g", 1, "1h"), binary(receipt.Source, receipt.ID)...).is(http.StatusOK))
	assert.True(t, again.Duplicate)
	assert.Equal(t, first.Verdict.Gangs, again.Gangs)
}

func TestAFullStoreIsNotTheFilesFault(t *testing.T) {
	s := newSite(t)
	verdict, err := json.Marshal(events.Event{ID: "1", Kind: events.Rejected, Subject: "S", Verdict: &events.Verdict{
		Queue: "q", StreamSeq: 1, Reason: events.ReasonStoreFull, Errors: []events.Fault{{Message: "too full"}},
	}})
	require.NoError(t, err)
	nc := s.js.Conn()
	_, err = nc.Subscribe(events.SubmitSubject("q"), func(*nats.Msg) { assert.NoError(t, nc.Publish(events.Subject("q", "S", events.Rejected), verdict)) })
	require.NoError(t, err)
	require.NoError(t, nc.Flush())
	s.post(submissions, file("g", 1, "1h")).refused(http.StatusServiceUnavailable, "too full")
}
