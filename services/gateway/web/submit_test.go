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
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

// binaryHeaders are the headers of a CloudEvent in binary mode, as names and values in turn.
func binaryHeaders(source, id string, more ...string) []string {
	return append([]string{"ce-specversion", "1.0", "ce-type", events.SubmissionType, "ce-source", source, "ce-id", id}, more...)
}

func TestAHeaderNamesTheSubmitter(t *testing.T) {
	s := newFixture(t, "validate", "assemble", "gateway")
	v := decode[web.Verdict](s.post(submissions, jobFile("a", 1, "1h"), "Muster-Submitter", "ann").hasStatus(http.StatusOK))
	assert.Equal(t, "ann", getJSON[query.Gang](s, "/gangs/"+v.Gangs[0].ID).Submitter)
	s.post(submissions, jobFile("b", 1, "1h"), "Muster-Submitter", strings.Repeat("a", 129)).hasStatus(http.StatusBadRequest)
}

func TestSubmit(t *testing.T) {
	s := newFixture(t, "validate", "assemble", "gateway")
	accepted := func(body string, header ...string) web.Verdict {
		t.Helper()
		v := decode[web.Verdict](s.post(submissions, body, header...).hasStatus(http.StatusOK))
		require.True(t, v.Accepted)
		return v
	}
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	bare := accepted(jobFile("bare", 1, "1h"), "Content-Type", "application/x-www-form-urlencoded", "traceparent", trace)
	assert.Equal(t, trace, s.listen("?gang="+bare.Gangs[0].ID).nextEvent().Traceparent)
	assert.Equal(t, "json", accepted(`{"name": "json", "roles": [{"resources": {"cpu": 1}}]}`, "Content-Type", "application/json").Gangs[0].Name)
	assert.Equal(t, "long", accepted(strings.Repeat("# more than a NATS message holds\n", 40_000) + jobFile("long", 1, "1h")).Gangs[0].Name)

	first := accepted(jobFile("once", 1, "1h"), binaryHeaders("/a%20b", "1")...)
	assert.False(t, first.Duplicate)
	structured, err := json.Marshal(map[string]string{"specversion": "1.0", "type": events.SubmissionType, "source": "/test", "id": "2", "data": jobFile("twice", 1, "1h")})
	require.NoError(t, err)
	second := accepted(string(structured), "Content-Type", events.ContentType+"; charset=utf-8")
	for _, repeat := range [][2]web.Verdict{
		{first, accepted(jobFile("once", 1, "1h"), binaryHeaders("/a%20b", "1")...)},
		{second, accepted(jobFile("twice", 1, "1h"), binaryHeaders("/test", "2")...)},
	} {
		assert.True(t, repeat[1].Duplicate)
		assert.Equal(t, repeat[0].Gangs, repeat[1].Gangs)
	}

	rejected := s.post(submissions, "name: bad\nroles: [{count: many}]")
	rejected.isProblem(http.StatusUnprocessableEntity, "the file is rejected")
	v := decode[web.Verdict](rejected)
	assert.Equal(t, []any{false, "roles[0].count", 2}, []any{v.Accepted, v.Errors[0].Path, v.Errors[0].Line})
	s.post(submissions, "").isProblem(http.StatusUnprocessableEntity, "the file is rejected")
}

func TestBadSubmissionsAreNotStored(t *testing.T) {
	s := newFixture(t)
	s.post(submissions, "[]", "Content-Type", "application/cloudevents-batch+json").isProblem(http.StatusUnsupportedMediaType, "batch mode")
	s.post(submissions, "--x", "Content-Type", "multipart/form-data; boundary=x").isProblem(http.StatusUnsupportedMediaType, "--data-binary")
	s.post(submissions, "{", "Content-Type", events.ContentType).isProblem(http.StatusBadRequest, "not a valid CloudEvent")
	s.post(submissions, "a: b", binaryHeaders("/test", "")...).isProblem(http.StatusBadRequest, "source and an id")
	s.post(submissions, "a: b", binaryHeaders("http://[", "1")...).isProblem(http.StatusBadRequest, "source")
	s.post(submissions, "a: b", binaryHeaders("/test", strings.Repeat("1", 5000))...).isProblem(http.StatusBadRequest, "4096 bytes")
	s.post(submissions, "", binaryHeaders("/test", "1", "ce-upload", "u", "ce-uploadparts", "1")...).isProblem(http.StatusBadRequest, "whole file")
	s.post("/queues/a.b/submissions", "a: b").isProblem(http.StatusUnprocessableEntity, "not a valid queue name")

	large := strings.Repeat("#", events.MaxFileSize+1)
	s.do(http.MethodPost, api+submissions, io.MultiReader(strings.NewReader(large))).isProblem(http.StatusRequestEntityTooLarge, "16 MiB")
	// A body whose declared length is too large is turned down before it is read.
	conn := s.sendHeadersOnly("POST " + api + submissions + " HTTP/1.1\r\nContent-Length: 16777217")
	status := make([]byte, len("HTTP/1.1 413"))
	_, err := io.ReadFull(conn, status)
	require.NoError(t, err)
	assert.Equal(t, "HTTP/1.1 413", string(status))
	assert.Zero(t, s.stream(bus.Submissions).CachedInfo().State.LastSeq)
}

func TestASlowVerdictCanBeHadLater(t *testing.T) {
	s := newFixture(t)
	receipt := decode[struct{ Source, ID, Detail string }](s.post(submissions+"?timeout=1", jobFile("g", 1, "1h")).hasStatus(http.StatusAccepted))
	assert.Contains(t, receipt.Detail, "is stored")

	limited := s.stream(bus.Submissions).CachedInfo().Config
	limited.MaxMsgsPerSubject = 1
	_, err := s.js.UpdateStream(t.Context(), limited)
	require.NoError(t, err)
	s.post(submissions, jobFile("h", 1, "1h")).isProblem(http.StatusServiceUnavailable, "nothing was stored")

	verdicts := s.listen("?kind=accepted")
	s.startServices("validate", "assemble")
	first := verdicts.nextEvent()
	limited.MaxMsgsPerSubject = 2
	_, err = s.js.UpdateStream(t.Context(), limited)
	require.NoError(t, err)
	again := decode[web.Verdict](s.post(submissions, jobFile("g", 1, "1h"), binaryHeaders(receipt.Source, receipt.ID)...).hasStatus(http.StatusOK))
	assert.True(t, again.Duplicate)
	assert.Equal(t, first.Verdict.Gangs, again.Gangs)
}

// rejectFirstSubmission stands in for validate and assemble, and rejects the first submission to queue q.
func (s *fixture) rejectFirstSubmission(reason events.Reason, message string) {
	verdict, err := json.Marshal(events.Event{
		ID:      "1",
		Kind:    events.Rejected,
		Subject: "S",
		Verdict: &events.Verdict{Queue: "q", StreamSeq: 1, Reason: reason, Errors: []events.Fault{{Message: message}}},
	})
	require.NoError(s, err)
	nc := s.js.Conn()
	_, err = nc.Subscribe(events.SubmitSubject("q"), func(*nats.Msg) {
		assert.NoError(s, nc.Publish(events.Subject("q", "S", events.Rejected), verdict))
	})
	require.NoError(s, err)
	require.NoError(s, nc.Flush())
}

func TestAFullStoreIsNotTheFilesFault(t *testing.T) {
	s := newFixture(t)
	s.rejectFirstSubmission(events.ReasonStoreFull, "too full")
	s.post(submissions, jobFile("g", 1, "1h")).isProblem(http.StatusServiceUnavailable, "too full")
}

func TestAGangIDInUseIsNotTheFilesFault(t *testing.T) {
	s := newFixture(t)
	s.rejectFirstSubmission(events.ReasonGangIDInUse, "has not ended")
	rejected := s.post(submissions, jobFile("g", 1, "1h"))
	rejected.isProblem(http.StatusConflict, "has not ended")
	assert.Equal(t, "S", decode[web.Verdict](rejected).Submission)
	assert.Equal(t, events.ReasonGangIDInUse, decode[web.Verdict](rejected).Reason)
}
