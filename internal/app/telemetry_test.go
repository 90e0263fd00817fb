package app_test

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/internal/wire"
)

const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestATraceparentReachesTheEvents(t *testing.T) {
	toSend := events.Submission{Source: "/t", ID: "1", File: []byte(short("g", 1, 1, quick)), Traceparent: traceparent}
	structured, err := wire.Submission{Submission: toSend}.Encode()
	require.NoError(t, err)
	for name, c := range map[string]struct {
		header     nats.Header
		body, want string
		last       events.Kind
	}{
		"an attribute": {nil, string(structured), traceparent, events.Succeeded},
		"a header":     {nats.Header{"Traceparent": {traceparent}}, short("g", 1, 1, quick), traceparent, events.Succeeded},
		"a rejection":  {nats.Header{"traceparent": {traceparent}}, "roles: 3", traceparent, events.Rejected},
		"not valid":    {nats.Header{"traceparent": {"nonsense"}}, short("g", 1, 1, quick), "", events.Succeeded},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, twoRacks)
			_, err := p.js.PublishMsg(p.ctx(), &nats.Msg{Subject: events.SubmitSubject("q"), Header: c.header, Data: []byte(c.body)})
			require.NoError(t, err)
			require.ErrorAs(t, p.client.Watch(p.ctx(), client.Filter{Replay: true}, func(e events.Event) error {
				assert.Equal(t, c.want, e.Traceparent, e.Kind)
				if e.Kind == c.last {
					return found{e}
				}
				return nil
			}), new(found))
			p.check()
		})
	}
}

func TestEachStageIsExportedAsASpan(t *testing.T) {
	var mu sync.Mutex
	var stages []string
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var data otlp.TracesData
		assert.NoError(t, proto.Unmarshal(body, &data))
		mu.Lock()
		defer mu.Unlock()
		for _, span := range data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			stages = append(stages, span.GetName())
			assert.Equal(t, traceparent, "00-"+hex.EncodeToString(span.GetTraceId())+"-"+hex.EncodeToString(span.GetParentSpanId())+"-01")
		}
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	settings, err := config.Parse("config", []byte(twoRacks))
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: t.TempDir(), Log: testkit.Log(t)}, app.NoPort, "")
	require.NoError(t, err)
	p := &pipeline{T: t}
	p.client, err = client.New(muster.Conn)
	require.NoError(t, err)

	p.await(p.submit(short("untraced", 1, 1, quick)), events.Succeeded)
	verdict, err := p.client.Submit(p.ctx(), "q", events.Submission{File: []byte(short("g", 1, 1)), Traceparent: traceparent})
	require.NoError(t, err)
	p.await(verdict.Verdict.Gangs[0].ID, events.Running)
	p.cancel(verdict.Verdict.Gangs[0].ID)
	muster.Close()
	mu.Lock()
	defer mu.Unlock()
	assert.ElementsMatch(t, []string{"verdict", "queued", "placed", "binding", "running", "stopping"}, stages)
}

// scraper returns the way to read a process's metrics.
func (p *pipeline) scraper(a *app.App) func() string {
	addr, err := a.ServeHealth("127.0.0.1:0", "")
	require.NoError(p, err)
	return func() string {
		reply, err := http.Get("http://" + addr.String() + "/metrics")
		require.NoError(p, err)
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		require.NoError(p, err)
		return string(body)
	}
}

func TestMetricsFollowTheGangs(t *testing.T) {
	p := newPipeline(t, "priorityClasses: [{name: low, value: 1, preemptible: true}]\n"+twoRacks)
	scrape := p.scraper(p.serve(app.Services()...))
	p.await(p.submit(short("victim", 4, 4, "priorityClass: low")), events.Running)
	p.await(p.submit(short("preemptor", 4, 4)), events.Running)
	p.await(p.submit(short("waits", 4, 4)), events.Unschedulable)
	p.verdict("roles: 3")
	for _, line := range []string{
		`muster_queue_gangs{pool="default",queue="q",state="queued"} 1`,
		`muster_queue_gangs{pool="default",queue="q",state="running"} 1`,
		`muster_gang_wait_seconds_count{pool="default",queue="q"} 2`,
		`muster_stage_duration_seconds_count{stage="verdict"} 4`,
		`muster_stage_duration_seconds_count{stage="binding"} 2`,
		`muster_preemptions_total{pool="default",queue="q"} 1`,
		`muster_gangs_ended_total{pool="default",queue="q",state="failed"} 1`,
		`muster_verdicts_total{result="accepted"} 3`,
		`muster_verdicts_total{result="rejected"} 1`,
		`muster_lease_held{of="default",owner="place"} 1`,
		`muster_store_messages{stream="KV_MUSTER_FINISHED"} 1`,
		`muster_consumer_lag_messages{consumer="validate",stream="MUSTER_SUBMISSIONS"} 0`,
	} {
		testkit.Until(t, line, func() bool { return strings.Contains(scrape(), line+"\n") })
	}
}

func TestPoolsSpreadOverReplicasThatStartLater(t *testing.T) {
	p := newPipeline(t, "pools: [{name: a}, {name: b}]\n"+twoRacks)
	var replicas []func() string
	for _, each := range [][]int{{3}, {1, 2}, {1, 1, 1}} {
		replicas = append(replicas, p.scraper(p.serve("place")))
		testkit.Until(t, "the pools are spread", func() bool {
			var held []int
			for _, scrape := range replicas {
				held = append(held, strings.Count(scrape(), `owner="place"} 1`))
			}
			slices.Sort(held)
			return slices.Equal(held, each)
		})
	}
}
