package app_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const twoRacks = `
clusters:
  - name: sim
    simulated:
      nodes:
        - {name: a, count: 2, labels: {rack: a}, resources: {cpu: 4}}
        - {name: b, count: 2, labels: {rack: b}, resources: {cpu: 4}}
`

// pipeline is a real NATS server, and services that each stand for a process.
type pipeline struct {
	*testing.T
	dir    string
	server *server.Server
	config *config.Config
	nc     *nats.Conn
	js     jetstream.JetStream
	client *client.Client
	// deadLetters is how many the test expects.
	deadLetters uint64
}

func newPipeline(t *testing.T, settings string) *pipeline {
	t.Parallel()
	p := &pipeline{T: t, dir: t.TempDir()}
	var err error
	p.config, err = config.Parse("config", []byte(settings))
	require.NoError(t, err)
	p.server = testkit.Server(t, p.dir, -1)
	p.nc = testkit.Connect(t, p.server.ClientURL())
	p.js, err = jetstream.New(p.nc)
	require.NoError(t, err)
	p.client, err = client.New(p.nc)
	require.NoError(t, err)
	return p
}

// start is a pipeline with every service running, apart from those left out.
func start(t *testing.T, settings string, without ...string) *pipeline {
	p := newPipeline(t, settings)
	p.serve(slices.DeleteFunc(app.Services(), func(name string) bool { return slices.Contains(without, name) })...)
	return p
}

// serve runs services on a connection of their own, until Close or the test's end.
func (p *pipeline) serve(services ...string) *app.App {
	a, err := app.Open(p.Context(), testkit.Connect(p, p.server.ClientURL()), app.Options{
		Config: p.config, Data: p.dir, Holder: ulid.Make().String(), Log: testkit.Log(p),
	})
	require.NoError(p, err)
	p.Cleanup(a.Close)
	if slices.Contains(services, "observe") {
		require.NoError(p, a.Start(p.Context(), "observe"))
		for _, cluster := range p.config.Clusters {
			testkit.Until(p, "the nodes are known", func() bool {
				inventory, err := a.State().Nodes.Inventory(p.Context(), cluster.Name)
				return err == nil && len(inventory.Nodes) > 0
			})
		}
	}
	require.NoError(p, a.Start(p.Context(), slices.DeleteFunc(slices.Clone(services), func(s string) bool { return s == "observe" })...))
	return a
}

// restartNATS returns once down has run and the server is back.
func (p *pipeline) restartNATS(down func()) {
	addr, _ := p.server.Addr().(*net.TCPAddr)
	p.server.Shutdown()
	p.server.WaitForShutdown()
	down()
	p.server = testkit.Server(p, p.dir, addr.Port)
	testkit.Until(p, "the client is back", func() bool { _, err := p.js.AccountInfo(p.Context()); return err == nil })
}

func (p *pipeline) ctx() context.Context {
	ctx, cancel := context.WithTimeout(p.Context(), testkit.Patience)
	p.Cleanup(cancel)
	return ctx
}

func (p *pipeline) verdict(file string) events.Verdict {
	p.Helper()
	e, err := p.client.Submit(p.ctx(), "q", events.Submission{File: []byte(file)})
	require.NoError(p, err)
	return *e.Verdict
}

// submit returns the id of the file's one gang.
func (p *pipeline) submit(file string) string {
	p.Helper()
	v := p.verdict(file)
	require.Empty(p, v.Errors)
	require.Len(p, v.Gangs, 1)
	return v.Gangs[0].ID
}

func (p *pipeline) reject(file, message string) {
	p.Helper()
	v := p.verdict(file)
	require.NotEmpty(p, v.Errors)
	assert.Contains(p, v.Errors[0].Message, message)
	assert.Positive(p, v.Errors[0].Line)
}

type found struct{ events.Event }

func (found) Error() string { return "found" }

// await returns the gang's first event of that kind, in the attempt if one is given.
func (p *pipeline) await(id string, kind events.Kind, attempt ...int) events.Event {
	p.Helper()
	var story []string
	err := p.client.Watch(p.ctx(), client.Filter{Gangs: []string{id}}, func(e events.Event) error {
		if e.Kind == kind && (attempt == nil || e.Gang.Attempt == attempt[0]) {
			return found{e}
		}
		story = append(story, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Gang.Message)))
		return nil
	})
	var e found
	require.ErrorAs(p, err, &e, "no %s in %q", kind, story)
	return e.Event
}

func ask[Request, Reply any](p *pipeline, q query.Question[Request, Reply], request Request) Reply {
	p.Helper()
	reply, err := q.Ask(p.ctx(), p.nc, "q", request, testkit.Patience)
	require.NoError(p, err)
	return reply
}

func (p *pipeline) get(id string) query.Gang {
	p.Helper()
	return ask(p, query.Get, query.GangRequest{ID: id, FromRank: new(0)})
}

func (p *pipeline) cancel(id string) {
	p.Helper()
	require.NoError(p, p.client.Cancel(p.ctx(), "q", id))
	p.await(id, events.Cancelled)
}

// stored is every message in the events stream.
func (p *pipeline) stored() (messages []*jetstream.RawStreamMsg) {
	stream, err := p.js.Stream(p.ctx(), events.Stream)
	require.NoError(p, err)
	for seq := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(p.ctx(), seq+1)
		require.NoError(p, err)
		messages = append(messages, msg)
	}
	return messages
}

// check holds every stored event to the schemas and to the rules of a story,
// and returns the kinds of each gang's events.
func (p *pipeline) check() map[string][]events.Kind {
	p.Helper()
	gangSchema, verdictSchema := testkit.Schema(p, testkit.Path("schemas/gang-event.json")), testkit.Schema(p, testkit.Path("schemas/verdict.json"))
	stories := map[string][]events.Kind{}
	for _, msg := range p.stored() {
		e, err := events.Decode(msg.Data)
		require.NoError(p, err)
		require.Equal(p, events.Subject(e.Queue(), e.Subject, e.Kind), msg.Subject)
		require.Equal(p, events.ContentType, msg.Header.Get("Content-Type"))
		story := stories[e.Subject]
		if e.Verdict != nil {
			require.NoError(p, verdictSchema.Check(msg.Data))
			require.Empty(p, story, "one verdict")
		} else {
			require.NoError(p, gangSchema.Check(msg.Data))
			require.Equal(p, len(story)+1, e.Sequence, "numbered with no gap")
			require.False(p, slices.ContainsFunc(story, events.Kind.Final), "nothing follows the end")
		}
		stories[e.Subject] = append(story, e.Kind)
	}
	dead, err := p.js.Stream(p.ctx(), bus.DeadLetters)
	require.NoError(p, err)
	require.Equal(p, p.deadLetters, dead.CachedInfo().State.Msgs, "dead letters")
	return stories
}

// short is a gang whose members run until they are stopped, unless more says otherwise.
func short(name string, count, cpu int, more ...string) string {
	return fmt.Sprintf("name: %s\nannotations: {muster.dev/simulated-duration: 1h}\nroles:\n  - count: %d\n    resources: {cpu: %d}\n%s",
		name, count, cpu, strings.Join(more, "\n"))
}

// These lines follow short's role.
const (
	quick = "    annotations: {muster.dev/simulated-duration: 0s}"
	crash = "    annotations: {muster.dev/simulated-duration: 0s, muster.dev/simulated-exit-code: 3}"
)

// job is one Armada job that runs until it is stopped.
type job struct {
	gang        string
	cardinality int
	clientID    string
	class       string
	annotations string
}

func armada(jobs ...job) string {
	file := "queue: q\njobSetId: set\njobs:\n"
	for _, j := range jobs {
		file += fmt.Sprintf(`  - clientId: %q
    annotations: {armadaproject.io/gangId: %s, armadaproject.io/gangCardinality: %d, %s}
    podSpec: {priorityClassName: %q, containers: [{name: c, resources: {requests: {cpu: 1}}}]}
`, j.clientID, j.gang, j.cardinality, cmp.Or(j.annotations, "muster.dev/simulated-duration: 1h"), j.class)
	}
	return file
}
