package app_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const twoClusters = `
clusters:
  - {name: east, simulated: {nodes: [{name: n, resources: {cpu: 4}}]}}
  - {name: west, simulated: {nodes: [{name: n, resources: {cpu: 4}}]}}
`

func states(g query.Gang) (states []events.MemberState) {
	for _, m := range g.Members {
		states = append(states, m.State)
	}
	return states
}

func TestAWaitingGangHoldsNothingAndPriorityGoesFirst(t *testing.T) {
	p := start(t, twoRacks+"priorityClasses: [{name: urgent, value: 10000}]")
	first := p.submit(short("first", 3, 4))
	p.await(first, events.Running)
	second, urgent := p.submit(short("second", 4, 4)), p.submit(short("urgent", 4, 4, "priorityClass: urgent"))
	p.await(second, events.Unschedulable)
	p.await(urgent, events.Unschedulable)

	why := ask(p, query.Why, query.GangRequest{ID: second})
	assert.Equal(t, events.ReasonInsufficientResources, why.Reason)
	assert.Equal(t, 2, why.Position)
	assert.Equal(t, []events.GangRef{{ID: first, Queue: "q", Name: "first"}}, why.BlockedBy)
	assert.Equal(t, []query.Queue{{Name: "q", Weight: 1, Share: 0.75, Queued: 2, Running: 1, Allocated: map[string]string{"cpu": "12"}, Pools: []query.Share{{Pool: "default", Held: 0.75, Fair: 1}}}},
		ask(p, query.Queues, query.PageRequest{}).Items)
	idle := slices.DeleteFunc(ask(p, query.Nodes, query.NodesRequest{}).Items, func(n query.Node) bool { return len(n.Allocated) > 0 })
	assert.Len(t, idle, 1)

	p.cancel(first)
	p.await(urgent, events.Running)
	assert.Equal(t, events.StateQueued, p.get(second).State)
	p.cancel(urgent)
	p.await(second, events.Running)
	p.check()
}

func TestUniformity(t *testing.T) {
	p := start(t, twoRacks+"defaultGangNodeUniformityLabel: rack")
	p.await(p.submit(short("lone", 1, 4)), events.Running)
	pair := p.submit(short("pair", 2, 4))
	p.await(pair, events.Running)
	assert.ElementsMatch(t, []string{"b-0", "b-1"}, []string{p.get(pair).Members[0].Node, p.get(pair).Members[1].Node})

	wait := p.await(p.submit(short("zoned", 2, 1, "topology: {required: zone}")), events.Unschedulable).Gang
	assert.Equal(t, events.ReasonTopologyLabelMissing, wait.Reason)
	assert.Contains(t, wait.Message, "uniformity label zone is not indexed")
}

func TestACrashLeavesAnArmadaGangRunning(t *testing.T) {
	p := start(t, twoRacks)
	id := p.submit(armada(job{gang: "g", cardinality: 2}, job{gang: "g", cardinality: 2, annotations: "muster.dev/simulated-exit-code: 3"}))
	p.await(id, events.Members)
	g := p.get(id)
	assert.Equal(t, events.StateRunning, g.State)
	assert.Equal(t, []events.MemberState{events.MemberRunning, events.MemberFailed}, states(g))
	p.cancel(id)
}

func TestPreemptionStopsEveryMemberOnEveryCluster(t *testing.T) {
	p := start(t, twoClusters)
	id := p.submit(short("g", 2, 4, "labels: {team: ml}"))
	assert.Equal(t, []string{"east", "west"}, p.await(id, events.Running).Gang.Clusters)
	require.NoError(t, p.client.Preempt(p.ctx(), "q", id, events.Preemption{Ranks: []int{1}}))
	failed := p.await(id, events.Failed).Gang
	assert.Equal(t, events.ReasonPreempted, failed.Reason)
	assert.Equal(t, map[string]string{"team": "ml"}, failed.Labels)
	assert.Equal(t, []events.MemberState{events.MemberStopped, events.MemberStopped}, states(p.get(id)))
	p.check()
}

func TestExtras(t *testing.T) {
	p := start(t, twoRacks)
	id := p.submit(short("elastic", 6, 4, "    min: 2"))
	p.await(id, events.Running)
	require.Len(t, p.get(id).Members, 4, "as many as fit")
	next := p.submit(short("next", 1, 4))
	require.NoError(t, p.client.Preempt(p.ctx(), "q", id, events.Preemption{Ranks: []int{3}}))
	p.await(next, events.Running)
	assert.Equal(t, events.StateRunning, p.get(id).State)
	assert.Equal(t, p.get(id).Members[3].Node, p.get(next).Members[0].Node)
}

// One pipeline emits every kind of event, so that each is held to the schemas.
func TestEveryKindOfEventFollowsTheSchemas(t *testing.T) {
	p := start(t, twoClusters)
	p.reject("roles: []", "no roles")
	p.cancel(p.submit(armada(job{gang: "split", cardinality: 2})))
	p.await(p.submit(short("huge", 9, 4)), events.Unschedulable)
	p.await(p.submit(short("quick", 1, 1, quick)), events.Succeeded)

	restarted := p.await(p.submit(short("crash", 1, 1, crash, "onMemberFailure: restart-gang", "maxRestarts: 1")), events.Failed).Gang
	assert.Equal(t, 2, restarted.Attempt)
	assert.Equal(t, new(3), restarted.FirstFailure.ExitCode)
	assert.Equal(t, events.ReasonTimeLimitExceeded, p.await(p.submit(short("slow", 1, 1, "timeLimit: 10ms")), events.Failed).Gang.Reason)

	requeued := p.submit(short("wide", 2, 4, "onPreemption: requeue"))
	p.await(requeued, events.Running)
	require.NoError(t, p.client.Preempt(p.ctx(), "q", requeued, events.Preemption{}))
	p.await(requeued, events.Running, 2)

	w := p.workload()
	w.send("", 1, "needed", "surplus")
	w.bind()
	p.await(w.gang().ID, events.Joining)

	var kinds []events.Kind
	for _, story := range p.check() {
		kinds = append(kinds, story...)
	}
	assert.Subset(t, kinds, slices.Concat(events.VerdictKinds(), events.GangKinds()))
	t.Run("and the CloudEvents specification", func(t *testing.T) {
		spec := testkit.Schema(t, testkit.SharedData(t, "specs/cloudevents.json"))
		for _, msg := range p.stored() {
			require.NoError(t, spec.Check(msg.Data))
		}
	})
}

func TestADurableWatchResumes(t *testing.T) {
	p := start(t, twoRacks)
	filter := client.Filter{Durable: "alerts", Kinds: []events.Kind{events.Failed}, Replay: true}
	for _, file := range []string{short("a", 1, 1, crash), short("b", 1, 1, crash), short("c", 1, 1, crash)} {
		p.await(p.submit(file), events.Failed)
	}
	var seen []string
	down := errors.New("the webhook is down")
	for _, stopAt := range []string{"b", "c"} {
		require.ErrorIs(t, p.client.Watch(p.ctx(), filter, func(e events.Event) error {
			seen = append(seen, e.Gang.Name)
			if e.Gang.Name == stopAt {
				return down
			}
			return nil
		}), down)
	}
	assert.Equal(t, []string{"a", "b", "b", "c"}, seen, "only the event that was not handled comes again")

	filter.Kinds = nil
	assert.ErrorContains(t, p.client.Watch(p.ctx(), filter, nil), "has another filter")
}

func TestAWatchFindsAGangByAnyOfItsJobSetsAndLeavesNoConsumer(t *testing.T) {
	p := start(t, twoRacks)
	piece := armada(job{gang: "g", cardinality: 2})
	p.submit(piece)
	p.submit(strings.Replace(piece, "jobSetId: set", "jobSetId: other", 1))
	var first found
	require.ErrorAs(t, p.client.Watch(p.ctx(), client.Filter{JobSet: "other", Replay: true}, func(e events.Event) error { return found{e} }), &first)
	assert.Equal(t, events.Queued, first.Kind)

	stream, err := p.js.Stream(p.ctx(), events.Stream)
	require.NoError(t, err)
	for info := range stream.ListConsumers(p.ctx()).Info() {
		assert.NotEmpty(t, info.Config.Metadata["muster.consumer"])
	}
}

func TestOneNodesChangeReachesEveryServiceWithoutASnapshot(t *testing.T) {
	p := start(t, twoRacks)
	store := p.serve().State().Nodes
	snapshotAt := func() time.Time {
		inventory, err := store.Inventory(p.ctx(), "sim")
		require.NoError(t, err)
		return inventory.At
	}
	lose := func(node string, index int) {
		require.NoError(t, simulated.Lose(p.ctx(), p.js, "sim", node))
		testkit.Until(t, node+" is closed", func() bool { return !ask(p, query.Nodes, query.NodesRequest{}).Items[index].Ready })
	}
	lose("a-0", 0) // a simulated cluster reports all its nodes at its first loss
	before := snapshotAt()

	lose("b-1", 3)
	require.NoError(t, simulated.Regain(p.ctx(), p.js, "sim", "a-0"))
	id := p.submit(short("g", 4, 4))
	p.await(id, events.Unschedulable)
	require.NoError(t, simulated.Regain(p.ctx(), p.js, "sim", "b-1"))
	p.await(id, events.Running)
	assert.Equal(t, before, snapshotAt())
}

func TestALostNodeEndsItsMembersAndIsClosedUntilItReturns(t *testing.T) {
	p := start(t, twoRacks)
	id := p.submit(short("g", 4, 4))
	p.await(id, events.Running)
	require.NoError(t, simulated.Lose(p.ctx(), p.js, "sim", "a-1"))
	assert.Equal(t, "a-1", p.await(id, events.Failed).Gang.FirstFailure.Node)
	testkit.Until(t, "the node is closed", func() bool { return !ask(p, query.Nodes, query.NodesRequest{}).Items[1].Ready })

	require.NoError(t, simulated.Regain(p.ctx(), p.js, "sim", "a-1"))
	p.await(p.submit(short("next", 4, 4, quick)), events.Succeeded)
	p.check()
}
