package placement_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

func placedIDs(d placement.Decisions) (ids []string) {
	for _, p := range d.Placed {
		ids = append(ids, p.Gang.ID)
	}
	return ids
}

func reasonOf(e *placement.Engine, id string) events.Reason {
	wait, _ := e.Explain(id, epoch)
	return wait.Reason
}

func TestANodeIsForgottenOnceItIsGoneAndHoldsNothing(t *testing.T) {
	nodes := racks(3)
	e := newEngine(nodes)
	e.SetGang(inLine(0, 1, gpus(8)))
	require.Equal(t, "n0", e.Decide(epoch).Placed[0].Slots[0].Node)
	e.SetOccupants("c", "n1", []model.Occupant{{Requests: gpus(1)}})

	e.SetNodes("c", nil)
	e.Decide(epoch)
	assert.Equal(t, 2, e.KnownNodes(), "one has a member, and one an occupant")

	e.SetNode("c", nodes[0])
	e.SetGang(inLine(1, 1, gpus(8)))
	assert.Empty(t, e.Decide(epoch).Placed, "the node that returned is still full")

	e.RemoveNode("c", "n0")
	e.RemoveGang("0")
	e.SetOccupants("c", "n1", nil)
	e.SetOccupants("c", "never listed", nil)
	e.Decide(epoch)
	assert.Zero(t, e.KnownNodes())
	assert.Zero(t, e.OccupiedNodes())
}

func TestOnlyANewResourceNameMakesTheBookingsAgain(t *testing.T) {
	nodes := racks(4)
	e := newEngine(nodes)
	e.SetGang(inLine(0, 4, gpus(8)))
	e.SetGang(inLine(1, 1, model.Resources{"fpga": 1}))
	e.Decide(epoch)
	bookings := e.Bookings()
	for _, change := range nodeChanges() {
		change.do(e, nodes[1])
		e.Decide(epoch)
		change.undo(e, nodes[1])
		require.Same(t, bookings, e.Bookings(), change.name)
	}
	e.SetSettings(model.PoolSettings{Hierarchy: []string{"zone"}, Queues: map[string]model.QueueSettings{"q": {Weight: 2}}})
	e.Decide(epoch)
	require.Same(t, bookings, e.Bookings())

	e.SetNode("c", model.Node{Name: "special", Ready: true, Allocatable: model.Resources{"fpga": 1}})
	assert.Equal(t, []string{"1"}, placedIDs(e.Decide(epoch)))
	assert.NotSame(t, bookings, e.Bookings())
}

func TestANodeChangeIsReportedToTheGangsThatItMakesInfeasibleOrFeasible(t *testing.T) {
	nodes := racks(2)
	e := newEngine(nodes)
	for id, members := range []int{2, 1, 2} {
		e.SetGang(inLine(id, members, gpus(8)))
	}
	e.Decide(epoch)
	large := []gang.Ref{{Queue: "q", ID: "2"}}

	e.RemoveNode("c", "n1")
	assert.Equal(t, large, e.Decide(epoch).Waiting)
	assert.Equal(t, events.ReasonNeverFits, reasonOf(e, "2"))

	e.SetNode("c", nodes[1])
	assert.Equal(t, large, e.Decide(epoch).Waiting)
	assert.Equal(t, events.ReasonInsufficientResources, reasonOf(e, "2"))
}

func TestNewLimitsApplyToTheGangsInLine(t *testing.T) {
	limitedTo := func(n int) model.PoolSettings {
		return model.PoolSettings{Queues: map[string]model.QueueSettings{"q": {Limits: gpus(n)}}}
	}
	e := placement.New(limitedTo(8))
	e.SetNodes("c", racks(4))
	e.SetGang(inLine(0, 2, gpus(8)))
	e.Decide(epoch)
	require.Equal(t, events.ReasonExceedsQueueLimit, reasonOf(e, "0"))

	e.SetSettings(limitedTo(16))
	assert.Equal(t, []string{"0"}, placedIDs(e.Decide(epoch)))

	e.SetSettings(limitedTo(8))
	assert.True(t, e.Decide(epoch).Empty(), "a lower limit stops nothing")
}

func TestTheEngineAsksToBeWokenWhenTheHeadIsDue(t *testing.T) {
	e := newEngine(racks(2))
	running := inLine(0, 1, gpus(8))
	running.Roles[0].TimeLimit = time.Hour
	e.SetGang(running)
	e.SetGang(inLine(1, 2, gpus(8)))
	assert.Zero(t, e.Decide(epoch).WakeAt, "no decision rests on the head's due time")

	e.SetGang(inLine(2, 1, gpus(8)))
	due := epoch.Add(time.Hour)
	assert.Equal(t, due, e.Decide(epoch).WakeAt)
	again := e.Decide(epoch.Add(time.Minute))
	assert.True(t, again.Empty())
	assert.Equal(t, due, again.WakeAt, "each round says it again")

	assert.Zero(t, e.Decide(due).WakeAt, "a time that has come is not asked for again")
}

// Placing a Pod that an affinity selects makes a round go down the line again.
func TestTheHeadIsNotHeldBackByTheLimitsReservedForIt(t *testing.T) {
	e := placement.New(model.PoolSettings{Queues: map[string]model.QueueSettings{"limited": {Limits: gpus(16)}}})
	e.SetNodes("c", racks(2))
	e.SetGang(inLine(0, 1, gpus(8)))
	e.Decide(epoch)

	head := inLine(1, 2, gpus(8))
	head.Queue = "limited"
	e.SetGang(head)
	small := inLine(2, 1, nil)
	role := &small.Roles[0]
	role.Labels = map[string]string{"app": "x"}
	role.Needs.Affinity = []model.PodTerm{{Selector: &metav1.LabelSelector{MatchLabels: role.Labels}, TopologyKey: "rack"}}
	e.SetGang(small)

	require.Equal(t, []string{"2"}, placedIDs(e.Decide(epoch)))
	reservations := e.Status(epoch).Reservations
	require.Len(t, reservations, 1)
	assert.Equal(t, "1", reservations[0].Gang.ID)
}

func TestAVictimThatIsStoppingAnywayIsNotSaidToOweItsRoom(t *testing.T) {
	s := &scenario{t: t, now: epoch, rosters: map[string]*gang.Roster{}}
	s.do("config clusters: [{name: c, simulated: {nodes: [{name: n, count: 2, resources: {nvidia.com/gpu: 1}}]}}]")
	s.do("workload {name: high, class: 5, pods: [{names: a, gpu: 1}]}")
	s.do("workload {name: low, pods: [{names: a, gpu: 1}]}")
	s.do("cancel high")
	s.do("workload {name: two, class: 1, pods: [{names: a b, gpu: 1}]}")

	nominations := s.engine.Nominations()
	require.Len(t, nominations, 1)
	messages := map[string]string{}
	for _, v := range nominations[0].Victims {
		messages[s.find(v.Gang.ID).Name] = v.Input.Message
	}
	assert.Equal(t, map[string]string{
		"high": "preempted by default/two, which needs the room that it is leaving",
		"low":  "preempted by default/two, which has a higher priority class",
	}, messages)
}

func TestPodRulesWhoseOwnersAreGoneAreDropped(t *testing.T) {
	apart := func(id int) *gang.Record {
		r := inLine(id, 2, gpus(1))
		role := &r.Roles[0]
		role.Labels = map[string]string{"job": r.ID}
		role.Needs.AntiAffinity = []model.PodTerm{{Selector: &metav1.LabelSelector{MatchLabels: role.Labels}, TopologyKey: "kubernetes.io/hostname"}}
		return r
	}
	e := newEngine(racks(2))
	for id := range 1000 {
		r := apart(id)
		e.SetGang(r)
		slots := e.Decide(epoch).Placed[0].Slots
		require.NotEqual(t, slots[0].Node, slots[1].Node)
		e.RemoveGang(r.ID)
	}
	assert.Less(t, e.PodRules(), 300, "of 2,000")
}
