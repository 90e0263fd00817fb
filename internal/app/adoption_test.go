package app_test

import (
	"fmt"
	"testing"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// workload plays observe, place and bind for one workload, in a pool that has no owner.
type workload struct {
	*pipeline
	object events.Workload
	role   model.Role
	bus    *bus.Bus
	store  *app.State
}

func (p *pipeline) workload() *workload {
	w := &workload{pipeline: p, object: events.Workload{Cluster: "k", APIVersion: "batch/v1", Kind: "Job", Namespace: "q", Name: "job", UID: ulid.Make().String()}}
	w.role = model.Role{Name: "worker"}
	var err error
	w.bus, err = bus.Open(p.ctx(), p.nc, testkit.Sizing, testkit.Log(p), prometheus.NewRegistry())
	require.NoError(p, err)
	w.store, err = app.OpenState(p.ctx(), w.bus)
	require.NoError(p, err)
	return w
}

// send returns once assemble has handled the roster.
func (w *workload) send(after string, least int, pods ...string) {
	roster := gang.Roster{
		Spec:  model.Spec{Workload: &w.object, Queue: "q", Name: "job", Pool: "unowned", OnMemberFailure: model.Continue},
		Roles: []model.Role{w.role}, Demand: gang.Demand{Min: least},
	}
	for _, name := range pods {
		roster.Pods = append(roster.Pods, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name}})
	}
	token := intake.WorkloadToken(w.object)
	require.NoError(w, work.Rosters.Send(w.ctx(), w.bus, token, work.RosterMessage{After: after, Roster: roster}))
	testkit.Until(w, "the roster is handled", func() bool {
		_, waiting, err := w.bus.Oldest(w.ctx(), bus.Work, work.Rosters.Subject(token))
		return err == nil && !waiting
	})
}

func (w *workload) gang() *gang.Record {
	_, r, err := w.store.Intake.Adoption(w.ctx(), w.object)
	require.NoError(w, err)
	return &r
}

func (w *workload) bind() {
	r := w.gang()
	for _, in := range []gang.Input{
		gang.Place{Attempt: 1, Generation: r.Generation, Slots: []gang.Slot{{Cluster: "k", Node: "n"}}},
		gang.Prepared{Attempt: 1, Cluster: "k"}, gang.Bound{Attempt: 1, Cluster: "k"},
	} {
		_, err := w.store.Gangs.Apply(w.ctx(), r.Ref(), in)
		require.NoError(w, err)
	}
}

func TestAWorkloadHasOneLiveGang(t *testing.T) {
	p := start(t, twoRacks)
	w := p.workload()
	w.send("", 2, "a")
	first := w.gang().ID
	w.send("", 2, "a", "b")
	assert.Equal(t, events.StateQueued, p.get(first).State)
	assert.Equal(t, &w.object, ask(p, query.Get, query.GangRequest{Name: "job"}).Workload)

	p.cancel(first)
	w.send("", 2, "a", "b")
	assert.Equal(t, first, w.gang().ID, "a roster from before the end begins nothing")
	w.send(first, 2, "a", "b")
	assert.NotEqual(t, first, w.gang().ID)
	assert.Equal(t, w.gang().ID, ask(p, query.Get, query.GangRequest{Name: "job"}).ID)

	stories := p.check()
	assert.Equal(t, []events.Kind{events.Waiting, events.Queued, events.Cancelled}, stories[first])
	assert.Len(t, stories, 4, "two verdicts and two gangs: %s", fmt.Sprint(stories))
}

func TestARequestPreemptsAllOfACompositeThatIsDisruptedWhole(t *testing.T) {
	p := start(t, twoRacks)
	group := func(composite, preemptedWith string) *workload {
		w := p.workload()
		w.role.Composite, w.role.PreemptedWith = composite, preemptedWith
		w.send("", 1, "pod")
		w.bind()
		return w
	}
	named, companion := group("top", "left"), group("top", "left")
	spared := []*workload{group("top", "right"), group("top", ""), group("other", "other")}

	require.NoError(t, p.client.Preempt(p.ctx(), "q", named.gang().ID, events.Preemption{Message: "maintenance"}))
	p.await(named.gang().ID, events.Preempting)
	assert.Equal(t, events.StateStopping, companion.gang().State)
	assert.Equal(t, "preempted on request, with job of the same composite: maintenance", companion.gang().Message)
	for _, w := range spared {
		assert.NotEqual(t, events.StateStopping, w.gang().State, w.role)
	}
}
