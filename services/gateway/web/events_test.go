package web_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

func withFastKeepAlive(s *web.Server) { s.SetStreamLimits(8, 20*time.Millisecond, testkit.Patience) }

// listener reads a stream as an EventSource does.
type listener struct {
	*testing.T
	close  func() error
	lines  *bufio.Scanner
	lastID string
}

// listen opens an event stream, and returns once the server has fixed where the stream begins.
func (s *fixture) listen(query string, header ...string) *listener {
	s.Helper()
	response := s.send(http.MethodGet, api+"/events"+query, nil, header...)
	s.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(s, http.StatusOK, response.StatusCode)
	require.Equal(s, "text/event-stream", response.Header.Get("Content-Type"))
	l := &listener{T: s.T, close: response.Body.Close, lines: bufio.NewScanner(response.Body)}
	l.lines.Buffer(nil, 1<<20)
	opening, _ := l.nextBlock()
	require.Equal(s, "open", opening[""])
	return l
}

// nextBlock reads the fields up to the next empty line. A comment is the field with the empty name.
func (l *listener) nextBlock() (fields map[string]string, ok bool) {
	fields = map[string]string{}
	for l.lines.Scan() {
		if l.lines.Text() == "" {
			l.lastID = fields["id"]
			return fields, true
		}
		name, value, _ := strings.Cut(l.lines.Text(), ": ")
		fields[name] = value
	}
	return nil, false
}

// nextData returns the data of the next event, or an empty string at the stream's end.
func (l *listener) nextData() string {
	for {
		fields, ok := l.nextBlock()
		if !ok || fields["data"] != "" {
			return fields["data"]
		}
	}
}

func (l *listener) nextEvent() events.Event {
	l.Helper()
	e, err := events.Decode([]byte(l.nextData()))
	require.NoError(l, err)
	return e
}

func (l *listener) readToEnd() (all []string) {
	for {
		data := l.nextData()
		if data == "" {
			return all
		}
		all = append(all, data)
	}
}

// sendHeadersOnly sends a request line and headers, and reads nothing.
func (s *fixture) sendHeadersOnly(start string) *net.TCPConn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	require.NoError(s, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	_, err = fmt.Fprintf(conn, "%s\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", start, token)
	require.NoError(s, err)
	return conn.(*net.TCPConn)
}

// publish stores any JSON as an event.
func (s *fixture) publish(queue string, kind events.Kind, data string) {
	_, err := s.js.Publish(s.Context(), events.Subject(queue, "G", kind), []byte(data))
	require.NoError(s, err)
}

func (s *fixture) awaitConsumers(n int) {
	s.Helper()
	testkit.Until(s, fmt.Sprint("there are ", n, " consumers"), func() bool { return s.stream(events.Stream).CachedInfo().State.Consumers == n })
}

// overfillBuffers stores more events than a connection's buffers hold.
func (s *fixture) overfillBuffers() {
	for range 70 {
		s.publish("q", events.Queued, strconv.Quote(strings.Repeat("x", 250_000)))
	}
}

func TestAStreamResumesOnAnyReplica(t *testing.T) {
	s := newFixture(t)
	s.publish("q", events.Queued, `"before"`)
	const filter = "?queue=q&kind=queued,placed"
	l := s.listen(filter)
	// Each replica is stopped while some events are unread. The first is stopped before any event is read.
	next := 0
	for round := range 4 {
		for i := range 150 {
			s.publish("q", []events.Kind{events.Queued, events.Placed}[i%2], fmt.Sprintf("[\n%d]", round*150+i))
			s.publish([]string{"q", "other"}[i%2], []events.Kind{events.Bound, events.Queued}[i%2], `"unwanted"`)
		}
		for ; next < round*140; next++ {
			require.Equal(t, fmt.Sprintf("[%d]", next), l.nextData())
		}
		s.stopReplica()
		s.awaitConsumers(0)
		s.startReplica()
		l = s.listen(filter, "Last-Event-ID", l.lastID)
	}
	for ; next < 600; next++ {
		require.Equal(t, fmt.Sprintf("[%d]", next), l.nextData())
	}
	assert.Equal(t, `"before"`, s.listen("?replay=true").nextData())
}

func TestAGangsStreamEnds(t *testing.T) {
	s := newFixture(t, app.Services()...)
	id := s.submit(jobFile("g", 2, "0s"))
	l := s.listen("?queue=q&gang=g")
	history := l.readToEnd()
	for i, data := range history {
		e, err := events.Decode([]byte(data))
		require.NoError(t, err)
		assert.Equal(t, []any{i + 1, i == len(history)-1}, []any{e.Sequence, e.Kind.Final()})
	}
	s.get("/events?gang="+id, "Last-Event-ID", l.lastID).hasStatus(http.StatusNoContent)

	l = s.listen("?kind=queued&gang=" + id)
	assert.Equal(t, history[:1], l.readToEnd())
	s.get("/events?kind=queued&gang="+id, "Last-Event-ID", l.lastID).hasStatus(http.StatusNoContent)

	require.NoError(t, s.stream(events.Stream).Purge(t.Context()))
	s.get("/events?gang="+id).isProblem(http.StatusGone, "no longer kept")
}

func TestAnIDThatIsNotKept(t *testing.T) {
	s := newFixture(t)
	s.startReplica(withFastKeepAlive)
	quiet := s.listen("?queue=quiet")
	for i := range 5 {
		s.publish("q", events.Queued, strconv.Itoa(i+1))
	}
	for quiet.lastID != "5" { // keep-alives move the id past the events of other queues
		fields, _ := quiet.nextBlock()
		require.Equal(t, "keep-alive", fields[""])
	}
	require.NoError(t, s.stream(events.Stream).Purge(t.Context(), jetstream.WithPurgeSequence(4)))
	s.get("/events", "Last-Event-ID", "2").isProblem(http.StatusGone, "the oldest is 4")
	s.get("/events", "Last-Event-ID", "6").isProblem(http.StatusGone, "no event has the id 6")
	assert.Equal(t, "4", s.listen("", "Last-Event-ID", "3").nextData())
	assert.Equal(t, "4", s.listen("?replay=true").nextData())
}

func TestAStreamThatIsOvertakenEnds(t *testing.T) {
	s := newFixture(t)
	s.overfillBuffers()
	l := s.listen("?replay=true")
	require.NotEmpty(t, l.nextData())
	require.NoError(t, s.stream(events.Stream).Purge(t.Context(), jetstream.WithPurgeSequence(70)))
	for n := 2; l.nextData() != ""; n++ {
		require.Equal(t, strconv.Itoa(n), l.lastID, "no gap")
	}
	s.get("/events", "Last-Event-ID", l.lastID).isProblem(http.StatusGone, "the oldest is 70")
}

func TestStreamsAreLimitedAndFreed(t *testing.T) {
	s := newFixture(t)
	s.startReplica(func(s *web.Server) { s.SetStreamLimits(2, time.Minute, 100*time.Millisecond) })
	reader := s.listen("?queue=other")
	require.NoError(t, s.sendHeadersOnly("GET "+api+"/events HTTP/1.1").SetReadBuffer(4096))
	s.awaitConsumers(2)
	s.get("/events").isProblem(http.StatusServiceUnavailable, "limit of 2")

	s.overfillBuffers()
	s.awaitConsumers(1)
	require.NoError(t, reader.close())
	s.awaitConsumers(0)
	testkit.Until(t, "a stream is admitted", func() bool { return s.do(http.MethodHead, api+"/events", nil).StatusCode == http.StatusOK })
}

func TestShutdownLeavesAStreamThatIsStuck(t *testing.T) {
	s := newFixture(t)
	s.startReplica(func(s *web.Server) { s.SetStreamLimits(1, time.Hour, time.Hour) })
	s.sendHeadersOnly("GET " + api + "/events HTTP/1.1")
	s.awaitConsumers(1)
	s.overfillBuffers()
	s.stopReplica()
	s.awaitConsumers(0)
}
