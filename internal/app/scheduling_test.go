package app_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const classes = "priorityClasses: [{name: low, value: 100, preemptible: true}, {name: urgent, value: 10000}]\n"

func TestAVictimIsToldWhoTookItsPlaceAndIsRequeued(t *testing.T) {
	p := start(t, twoClusters+classes)
	victim := p.submit(short("victim", 2, 4, "priorityClass: low", "onPreemption: requeue"))
	p.await(victim, events.Running)
	urgent := p.submit(short("urgent", 1, 4, "priorityClass: urgent"))

	told := p.await(victim, events.Preempting).Gang
	assert.Equal(t, urgent, told.PreemptedBy)
	assert.Equal(t, "preempted by q/urgent, which has a higher priority class", told.Message)
	assert.Equal(t, events.ReasonAwaitingVictims, p.await(urgent, events.Unschedulable).Gang.Reason)
	p.await(urgent, events.Running)
	p.cancel(urgent)
	p.await(victim, events.Running, 2)
	p.check()
}

func TestAClaimOutlivesItsOwner(t *testing.T) {
	p := start(t, twoRacks+classes, "place", "preempt")
	owner := p.serve("place")
	victim, spared := p.submit(short("victim", 1, 4, "priorityClass: low")), p.submit(short("spared", 2, 4, "priorityClass: low"))
	p.await(victim, events.Running)
	p.await(spared, events.Running)
	urgent := p.submit(short("urgent", 2, 4, "priorityClass: urgent"))
	p.await(urgent, events.Unschedulable)
	owner.Close()

	// The node that is already free stays held, and no more victims are chosen.
	p.serve("place")
	sneak := p.submit(short("sneak", 1, 4, "priorityClass: low", "timeLimit: 1s"))
	assert.Equal(t, events.ReasonInsufficientResources, p.await(sneak, events.Unschedulable).Gang.Reason)
	p.serve("preempt")
	p.await(urgent, events.Running)
	assert.Equal(t, urgent, p.await(victim, events.Failed).Gang.PreemptedBy)
	assert.Equal(t, urgent, p.get(victim).PreemptedBy)
	assert.Equal(t, events.StateRunning, p.get(spared).State)
	p.check()
}

func TestReservationBackfillAndTheEstimate(t *testing.T) {
	p := start(t, twoRacks)
	first := p.submit(short("first", 2, 4, "timeLimit: 10m"))
	due := p.await(first, events.Running).Gang.Deadline
	big := p.submit(short("big", 4, 4))
	wait := p.await(big, events.Unschedulable).Gang
	assert.Equal(t, 1, wait.Position)
	assert.Equal(t, []events.GangRef{{ID: first, Queue: "q", Name: "first"}}, wait.BlockedBy)
	assert.WithinDuration(t, due, wait.EstimatedStart, time.Minute)

	endless := p.submit(short("endless", 1, 4))
	assert.Equal(t, events.ReasonRoomReserved, p.await(endless, events.Unschedulable).Gang.Reason)
	why := ask(p, query.Why, query.GangRequest{ID: endless})
	assert.Nil(t, why.EstimatedStart)
	assert.Contains(t, why.Message, "no start can be estimated, because q/big has no time limit")
	require.NotNil(t, ask(p, query.Why, query.GangRequest{ID: big}).EstimatedStart)

	p.await(p.submit(short("brief", 2, 4, quick, "timeLimit: 1m")), events.Succeeded)
	borrower := p.submit(short("borrower", 2, 4, "priorityClass: armada-preemptible"))
	p.await(borrower, events.Running)
	p.cancel(first)
	p.await(big, events.Running)
	assert.Contains(t, p.await(borrower, events.Failed).Gang.Message, "whose reserved room it had borrowed")
	p.check()
}

func TestAQueuesLimit(t *testing.T) {
	p := start(t, twoRacks+"queues: [{name: q, limits: {cpu: 8}}]")
	first := p.submit(short("first", 1, 4))
	second := p.submit(short("second", 2, 4))
	assert.Contains(t, p.await(second, events.Unschedulable).Gang.Message, "needs 8 cpu, and queue q has 4 left of its limit of 8")
	p.cancel(first)
	p.await(second, events.Running)
}

func TestARestartAvoidsTheNodeWhereItFailed(t *testing.T) {
	p := start(t, twoRacks)
	id := p.submit(short("g", 1, 1, crash, "onMemberFailure: restart-gang", "maxRestarts: 1"))
	assert.NotEqual(t, p.await(id, events.Requeued).Gang.FirstFailure.Node, p.await(id, events.Failed).Gang.FirstFailure.Node)
}
