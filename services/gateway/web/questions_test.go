package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// stubAnswer answers a question in place of the service that would.
func stubAnswer[Request, Reply any](s *fixture, q query.Question[Request, Reply], answer func(Request) (Reply, error)) {
	_, err := s.js.Conn().Subscribe(q.Subject("*"), func(msg *nats.Msg) { assert.NoError(s, msg.Respond(q.Answer(msg.Data, answer))) })
	require.NoError(s, err)
	require.NoError(s, s.js.Conn().Flush())
}

func TestEveryRouteAnswersAsTheDocumentSays(t *testing.T) {
	s := newFixture(t, slices.DeleteFunc(app.Services(), func(name string) bool { return name == "advise" })...)
	require.NoError(t, s.document.Validate(t.Context()))
	assert.NotContains(t, string(s.get("/openapi.json").body), "$schema")

	first := s.submit(jobFile("first", 3, "1h"))
	s.awaitState(first, events.StateRunning)
	second := s.submit(jobFile("second", 2, "0s"))

	page := getJSON[query.Page[query.Gang]](s, "/gangs?limit=1")
	assert.Equal(t, []any{first, 1, 2}, []any{page.Items[0].ID, len(page.Items), page.Total})
	page = getJSON[query.Page[query.Gang]](s, "/gangs?limit=1&after="+page.Next)
	assert.Equal(t, []any{second, ""}, []any{page.Items[0].ID, page.Next})
	for filter, want := range map[string]string{
		"newestFirst=true":     "second first",
		"state=queued,failed":  "second",
		"search=FIR":           "first",
		"queue=q&pool=default": "first second",
		"queue=other":          "",
		"pool=other":           "",
		"jobSet=other":         "",
	} {
		var names []string
		for _, g := range getJSON[query.Page[query.Gang]](s, "/gangs?"+filter).Items {
			names = append(names, g.Name)
		}
		assert.Equal(t, want, strings.Join(names, " "), filter)
	}

	for _, name := range []string{first, ids.Job(first, 2), "first?queue=q", first + "?queue=q"} {
		g := getJSON[query.Gang](s, "/gangs/"+name)
		assert.Equal(t, []any{first, 3}, []any{g.ID, len(g.Members)}, name)
	}
	g := getJSON[query.Gang](s, "/gangs/"+first+"?fromRank=1&limit=1")
	assert.Equal(t, []any{1, 1, true}, []any{g.Members[0].Rank, len(g.Members), g.MoreMembers})
	testkit.Until(t, "the second is first in line", func() bool { return getJSON[query.Explanation](s, "/gangs/second/why?queue=q").Position == 1 })
	s.get("/gangs/" + first + "/logs").hasStatus(http.StatusOK)

	nodes := getJSON[query.Page[query.Node]](s, "/nodes?limit=2")
	assert.Equal(t, []any{2, 3, "a", first}, []any{len(nodes.Items), nodes.Total, nodes.Items[0].Labels["rack"], nodes.Items[0].Gangs[0].ID})
	nodes = getJSON[query.Page[query.Node]](s, "/nodes?brief=true&after="+nodes.Next)
	assert.Equal(t, []int{1, 0}, []int{len(nodes.Items), len(nodes.Items[0].Labels)})
	assert.Equal(t, "12", getJSON[query.Page[query.Pool]](s, "/pools").Items[0].Allocated["cpu"])
	assert.Equal(t, 1, getJSON[query.Page[query.Queue]](s, "/queues?queue=q").Items[0].Queued)
	stubAnswer(s, query.Advisor, func(r query.AdvisorRequest) (query.Advice, error) {
		return query.Advice{Window: r.Window, Next: r.After, Items: make([]events.Sizing, r.Limit)}, nil
	})
	advice := getJSON[query.Advice](s, "/advice?queue=q&window=2d&after=x&limit=2")
	assert.Equal(t, []any{"2d", "x", 2}, []any{advice.Window, advice.Next, len(advice.Items)})

	s.post("/gangs/first/cancel?queue=q", "").hasStatus(http.StatusAccepted)
	assert.Contains(t, string(s.get("/events?gang="+first).hasStatus(http.StatusOK).body), "dev.muster.gang.cancelled")
	s.awaitState(second, events.StateSucceeded)
	assert.Equal(t, events.StateSucceeded, decode[query.Gang](s.post("/gangs/"+second+"/cancel", "").hasStatus(http.StatusOK)).State)
	s.get("/gangs/" + second).hasStatus(http.StatusOK)

	var described []string
	for path, item := range s.document.Paths.Map() {
		for method, op := range item.Operations() {
			described = append(described, method+" "+path)
			assert.True(t, s.succeeded[op.OperationID], "%s is not tested", op.OperationID)
		}
	}
	assert.ElementsMatch(t, []string{
		"GET /gangs", "GET /gangs/{id}", "GET /gangs/{id}/why", "GET /gangs/{id}/logs", "GET /nodes", "GET /pools", "GET /queues", "GET /advice",
		"GET /events", "GET /openapi.json", "POST /queues/{queue}/submissions", "POST /gangs/{id}/cancel",
	}, described)
}

func TestBadQuestions(t *testing.T) {
	s := newFixture(t, "validate", "assemble", "gateway")
	id := s.submit(jobFile("g", 1, "1h"))
	const unknown = "01ARZ3NDEKTSV4RRFFQ69G0000"
	for path, detail := range map[string]string{
		"/gangs/" + unknown:             "there is no gang",
		"/gangs/" + unknown + "/why":    "there is no gang",
		"/gangs/" + unknown + "/logs":   "there is no gang",
		"/events?gang=" + unknown:       "there is no gang",
		"/gangs/" + id + "?queue=other": "there is no gang",
		"/gangs/" + ids.Job(id, 1):      "there is no gang",
		"/gangs/a%20%2A.%3E?queue=q":    "there is no gang q/a *.>",
		"/gangs/g":                      "add ?queue=",
		"/nothing":                      "openapi.json",
	} {
		s.get(path).isProblem(http.StatusNotFound, detail)
	}
	s.post("/gangs/"+unknown+"/cancel", "").isProblem(http.StatusNotFound, "there is no gang")
	for path, detail := range map[string]string{
		"/gangs?queue=*":                            "not a valid queue name",
		"/gangs?queue=_all":                         "not a valid queue name",
		"/events?queue=a.%3E":                       "not a valid queue name",
		"/gangs?state=queued&state=failed":          "is repeated",
		"/gangs?after=garbage":                      "begin again",
		"/nodes?after=zzz":                          "begin again",
		"/gangs?state=done":                         "query.state[0]",
		"/gangs?limit=0":                            "query.limit",
		"/nodes?limit=many":                         "query.limit",
		"/gangs?sate=queued":                        "query.sate: unknown",
		"/gangs?search=" + strings.Repeat("a+", 17): "at most 16 words",
		"/pools?after=" + strings.Repeat("a", 3000): "query.after",
		"/gangs/" + id + "?fromRank=-1":             "query.fromRank",
		"/gangs/" + id + "/logs?attempt=2":          "no attempt 2",
		"/gangs/" + id + "/logs?rank=1":             "no rank 1",
		"/gangs/" + id + "/logs?cursor=abc":         "cursor",
		"/events?kind=%3E":                          "not a kind",
		"/gangs?token=" + token:                     "query.token: unknown",
	} {
		s.get(path).isProblem(http.StatusUnprocessableEntity, detail)
	}
	s.get("/events", "Last-Event-ID", "x").isProblem(http.StatusUnprocessableEntity, "Last-Event-ID")
	s.get(submissions).isProblem(http.StatusMethodNotAllowed, "takes POST")
	s.post("/gangs", "").isProblem(http.StatusMethodNotAllowed, "takes GET")
}

func TestWhatIsAwayIsUnavailable(t *testing.T) {
	s := newFixture(t)
	s.get("/gangs").isProblem(http.StatusServiceUnavailable, "the gateway service is not running")
	s.startReplica(withFastKeepAlive)
	open := s.listen("")
	s.nats.Shutdown()
	testkit.Until(t, "the loss is seen", func() bool { return strings.Contains(string(s.get("/gangs").body), "NATS is unreachable") })
	s.get("/events").isProblem(http.StatusServiceUnavailable, "NATS")
	s.post(submissions, "name: g").isProblem(http.StatusServiceUnavailable, "NATS")
	assert.Empty(t, open.readToEnd())
}

func TestLargeRepliesAreCompressed(t *testing.T) {
	assert.True(t, newFixture(t).get("/openapi.json").Uncompressed, "Go's client asks for gzip, and undoes it")
}
