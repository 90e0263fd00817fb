package app_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/place"
)

func TestEachServiceRunsAloneAndWorkWaitsForIt(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve("gateway")
	p.serve("validate")
	p.reject("roles: []", "no roles")
	p.serve("assemble")
	id := p.submit(short("g", 2, 1, quick))
	p.serve("place")
	assert.Equal(t, events.ReasonNoNodes, p.await(id, events.Unschedulable).Gang.Reason)
	p.serve("observe")
	p.await(id, events.Placed)
	assert.Contains(t, ask(p, query.Why, query.GangRequest{ID: id}).Message, "waits for bind")
	p.serve("bind")
	p.await(id, events.Bound)
	p.serve("failure")
	p.await(id, events.Succeeded)
	p.check()
}

func TestAStartThatNobodyFinishesTimesOut(t *testing.T) {
	p := start(t, twoRacks+"startTimeout: 50ms", "bind")
	id := p.submit(short("g", 2, 1))
	p.await(id, events.Stopping)
	p.serve("bind")
	assert.Equal(t, events.ReasonStartTimeout, p.await(id, events.Failed).Gang.Reason)
	assert.NotContains(t, p.check()[id], events.Bound)
}

func TestAGangThatSucceededUnobservedIsNotPreempted(t *testing.T) {
	p := start(t, twoRacks, "observe")
	p.serve("observe").Close()
	id := p.submit(short("g", 2, 1, quick))
	p.await(id, events.Bound)
	require.NoError(t, p.client.Preempt(p.ctx(), "q", id, events.Preemption{}))
	p.await(id, events.Preempting)
	p.serve("observe")
	p.await(id, events.Succeeded)
	story := p.check()[id]
	assert.Equal(t, []events.Kind{events.Running, events.Succeeded}, story[len(story)-2:])
}

func TestANewOwnerFinishesThePlanBeforeItPlaces(t *testing.T) {
	p := start(t, twoRacks, "place")
	earlier, planned := p.submit(short("earlier", 4, 4)), p.submit(short("planned", 1, 4))
	// An owner commits a plan, and dies before it moves the record.
	fence, err := p.serve().State().Leases.Fence(p.ctx(), "default", new(place.Plan))
	require.NoError(t, err)
	require.NoError(t, fence.Commit(p.ctx(), &place.Plan{Places: []gang.Command[gang.Place]{{
		Gang: gang.Ref{Queue: "q", ID: planned}, Input: gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "sim", Node: "b-1"}}},
	}}}))

	owner := p.serve("place")
	p.await(planned, events.Running)
	assert.Equal(t, "b-1", p.get(planned).Members[0].Node)
	p.await(earlier, events.Unschedulable)

	// That owner's successor also knows that the room is taken before it places.
	p.serve("place")
	owner.Close()
	p.await(p.submit(short("later", 4, 4)), events.Unschedulable)
	p.cancel(planned)
	p.await(earlier, events.Running)
	p.check()
}

func TestAFencedOwnerStartsAgainFromTheRecords(t *testing.T) {
	p := start(t, twoRacks)
	p.await(p.submit(short("before", 1, 1, quick)), events.Succeeded)
	_, err := p.serve().State().Leases.Fence(p.ctx(), "default", new(place.Plan))
	require.NoError(t, err)
	p.await(p.submit(short("after", 1, 1, quick)), events.Succeeded)
	p.check()
}

func TestGangsOutliveNATS(t *testing.T) {
	p := start(t, twoRacks+"clusterTimeout: 4s")
	id := p.submit(short("g", 2, 1))
	p.await(id, events.Running)
	back := time.Now().Add(p.config.ClusterTimeout + time.Second)
	p.restartNATS(func() {
		testkit.Until(t, "the outage is longer than the cluster's timeout", func() bool { return time.Now().After(back) })
	})
	p.await(p.submit(short("after", 1, 1, quick)), events.Succeeded)
	assert.Equal(t, events.StateRunning, p.get(id).State)
	p.cancel(id)
	p.check()
}

func TestASilentClusterIsGivenUpAndStaysClosedUntilItsMembersAreGone(t *testing.T) {
	p := start(t, twoRacks+"clusterTimeout: 2s", "bind", "observe")
	agents := p.serve("bind", "observe")
	lost := p.submit(short("lost", 4, 4))
	p.await(lost, events.Running)
	agents.Close()
	failed := p.await(lost, events.Failed).Gang
	assert.Equal(t, events.ReasonLeaseExpired, failed.Reason)
	assert.Contains(t, failed.Message, "Lease expired")

	before := time.Now()
	observer := p.serve("observe")
	testkit.Until(t, "the nodes are reported again", func() bool {
		inventory, err := observer.State().Nodes.Inventory(p.ctx(), "sim")
		return err == nil && inventory.At.After(before)
	})
	for _, node := range ask(p, query.Nodes, query.NodesRequest{}).Items {
		assert.False(t, node.Ready)
	}
	next := p.submit(short("next", 4, 4))
	p.await(next, events.Unschedulable)
	p.serve("bind")
	p.await(next, events.Running)
	p.check()
}

func TestReplicasOfEverythingRunManyGangs(t *testing.T) {
	p := start(t, twoClusters)
	replicas := []*app.App{p.serve(app.Services()...), p.serve(app.Services()...)}
	var ids []string
	for i := range 60 {
		ids = append(ids, p.submit(short(fmt.Sprint("g", i), 1+i%4, 2, quick)))
		if i%25 == 24 {
			replicas[i/25].Close()
		}
	}
	for _, id := range ids {
		p.await(id, events.Succeeded)
	}
	stories := p.check()
	for _, id := range ids {
		assert.Subset(t, stories[id], []events.Kind{events.Queued, events.Placed, events.Bound, events.Running})
	}
}

func TestHealthAndMetrics(t *testing.T) {
	p := newPipeline(t, twoRacks)
	addr, err := p.serve("validate").ServeHealth("127.0.0.1:0", "secret")
	require.NoError(t, err)
	get := func(path, token string) (int, string) {
		request, err := http.NewRequestWithContext(p.ctx(), http.MethodGet, "http://"+addr.String()+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode, string(body)
	}
	status := func(path string) int { code, _ := get(path, ""); return code }

	p.reject("", "no jobs")
	p.reject("", "no jobs")
	_, metrics := get("/metrics", "secret")
	assert.Contains(t, metrics, `muster_messages_total{consumer="validate",result="done"}`)
	assert.Equal(t, http.StatusUnauthorized, status("/metrics"))
	assert.Equal(t, http.StatusOK, status("/readyz"))
	p.restartNATS(func() {
		assert.Equal(t, http.StatusServiceUnavailable, status("/readyz"))
		assert.Equal(t, http.StatusOK, status("/healthz"))
	})
}

func TestAPieceCountsFromWhenItWasStored(t *testing.T) {
	p := start(t, twoRacks+"assemblyTimeout: 50ms", "validate", "assemble")
	publish := func(jobs ...job) {
		_, err := p.js.Publish(p.ctx(), "muster.submit.q", []byte(armada(jobs...)))
		require.NoError(t, err)
	}
	pending := func(name, subject string) int {
		stream, err := p.js.Stream(p.ctx(), name)
		require.NoError(t, err)
		info, err := stream.Info(p.ctx(), jetstream.WithSubjectFilter(subject))
		require.NoError(t, err)
		return len(info.State.Subjects)
	}
	named := func(name string) string { return ask(p, query.Get, query.GangRequest{Name: name}).ID }
	early, late := job{gang: "early", cardinality: 2}, job{gang: "late", cardinality: 2}
	validate := p.serve("validate")
	publish(early, late)
	testkit.Until(t, "it is validated", func() bool { return pending(bus.Submissions, ">") == 0 })
	validate.Close()

	publish(early)
	p.serve("assemble")
	testkit.Until(t, "both deadlines have come", func() bool { return pending(bus.Work, gangs.AssemblyDeadlines.Subject("*")) == 2 })
	complete, incomplete := named("early"), named("late")
	publish(late)

	p.serve("validate")
	p.await(complete, events.Running)
	p.await(incomplete, events.Failed)
	testkit.Until(t, "the late piece has begun another gang", func() bool { return named("late") != incomplete })
}

func TestGangsOnAClusterThatLeavesTheConfigurationEnd(t *testing.T) {
	p := newPipeline(t, twoRacks)
	before := p.serve(app.Services()...)
	id := p.submit(short("g", 1, 1))
	p.await(id, events.Running)
	before.Close()
	var err error
	p.config, err = config.Parse("config", []byte(twoClusters+"clusterTimeout: 2s"))
	require.NoError(t, err)
	p.serve("failure")
	assert.Equal(t, events.ReasonLeaseExpired, p.await(id, events.Failed).Gang.Reason)
}

// A client that is cut off while its verdict and events are published still gets them.
func TestAClientCatchesUpAfterAReconnection(t *testing.T) {
	p := start(t, twoRacks, "assemble")
	back := make(chan struct{})
	nc, err := nats.Connect(p.server.ClientURL(), nats.CustomReconnectDelay(func(int) time.Duration { <-back; return 0 }))
	require.NoError(t, err)
	defer nc.Close()
	away, err := client.New(nc)
	require.NoError(t, err)

	results := make(chan events.Event, 2)
	go func() {
		e, err := away.Submit(t.Context(), "q", events.Submission{File: []byte(short("g", 1, 1, crash))})
		assert.NoError(t, err)
		results <- e
	}()
	go func() {
		var e found
		assert.ErrorAs(t, away.Watch(t.Context(), client.Filter{Kinds: []events.Kind{events.Failed}}, func(e events.Event) error { return found{e} }), &e)
		results <- e.Event
	}()
	testkit.Until(t, "the submission is stored and the watch has begun", func() bool {
		stream, err := p.js.Stream(p.ctx(), events.Stream)
		require.NoError(t, err)
		watching := false
		for info := range stream.ListConsumers(p.ctx()).Info() {
			watching = watching || info.Config.FilterSubject == bus.GangEvents(events.Failed)[0] && info.NumWaiting > 0
		}
		submissions, err := p.js.Stream(p.ctx(), "MUSTER_SUBMISSIONS")
		return err == nil && watching && submissions.CachedInfo().State.LastSeq == 1 && submissions.CachedInfo().State.Msgs == 0
	})
	p.restartNATS(func() {})
	p.serve("assemble")
	testkit.Until(t, "the gang has failed", func() bool {
		return len(ask(p, query.List, query.ListRequest{States: []events.State{events.StateFailed}}).Items) == 1
	})
	close(back)
	assert.ElementsMatch(t, []events.Kind{events.Accepted, events.Failed}, []events.Kind{testkit.Receive(t, results).Kind, testkit.Receive(t, results).Kind})
	assert.Len(t, ask(p, query.List, query.ListRequest{}).Items, 1)
}
