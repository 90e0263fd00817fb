package gang_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// world plays every service and cluster around one gang. Its actors work from
// stale copies of the record, and their inputs arrive late, repeatedly and in
// any order. It keeps its own account of what really runs.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time

	record  gang.Record
	history []gang.Record
	events  []gang.Event
	pending []gang.Input
	sent    []gang.Input
	real    map[[2]int]gang.Status // by attempt and rank
	lost    map[int]bool           // attempts in which a cluster was given up
}

func TestInvariantsUnderAnyDelivery(t *testing.T) {
	outcomes := map[string]int{}
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(1000) {
		w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: epoch, real: map[[2]int]gang.Status{}, lost: map[int]bool{}}
		w.submit()
		for range w.random.IntN(400) {
			w.step(true)
		}
		// Nothing accepted is lost: once the faults stop, the gang ends.
		for i := 0; !w.record.State.Final(); i++ {
			require.Less(t, i, 5000, "stuck in %s", w.record.State)
			w.step(false)
		}
		for _, in := range w.sent {
			w.deliver(in)
		}
		w.checkStory()
		outcomes[fmt.Sprint(w.record.State, w.record.Reason)]++
		outcomes[fmt.Sprint("attempt", min(w.record.Attempt, 3))]++
	}
	// The runs must reach every ending, or they prove little.
	for _, outcome := range []string{
		"succeeded", "succeededRoleEnded", "cancelledCancelled", "failedMemberFailed", "failedPreempted", "failedStartFailed",
		"failedStartTimeout", "failedAssemblyTimeout", "failedTimeLimitExceeded", "failedLeaseExpired", "attempt3",
	} {
		require.Positive(t, outcomes[outcome], "%s, among %v", outcome, outcomes)
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) submit() {
	s := spec(0, pick(w, model.Continue, model.FailGang, model.RestartGang))
	s.OnPreemption = pick(w, model.Fail, model.Requeue)
	var roles []model.Role
	for i := range 1 + w.random.IntN(3) {
		role := model.Role{Name: fmt.Sprint("r", i), Count: 1 + w.random.IntN(3), EndsGang: w.oneIn(5), TimeLimit: pick(w, 0, time.Hour)}
		role.Min = 1 + w.random.IntN(role.Count)
		roles, s.Size = append(roles, role), s.Size+role.Count
	}
	for i, role := range roles {
		w.send(gang.AddPiece{ID: gangID, Arrival: uint64(i + 1), Spec: s, Roles: []model.Role{role}})
	}
}

func (w *world) send(in gang.Input) { w.pending, w.sent = append(w.pending, in), append(w.sent, in) }

func (w *world) step(faults bool) {
	w.now = w.now.Add(time.Second)
	r := w.record
	if faults && len(w.history) > 0 && w.oneIn(4) {
		r = pick(w, w.history...)
	}
	switch n := w.random.IntN(10); {
	case n < 5 && len(w.pending) > 0:
		i := w.random.IntN(len(w.pending))
		in := w.pending[i]
		w.pending = slices.Delete(w.pending, i, i+1)
		w.deliver(in)
	case n == 5 && faults:
		w.deliver(pick(w, w.sent...))
	case n == 6 && faults && w.oneIn(4):
		w.injectFault(r)
	case r.State == events.StateQueued:
		w.place(r)
	case r.HoldsRoom():
		w.bind(r, pick(w, r.Clusters...))
		w.observe(r, faults)
	}
}

func (w *world) injectFault(r gang.Record) {
	switch w.random.IntN(7) {
	case 0:
		w.send(gang.Cancel{})
	case 1:
		w.send(gang.Preempt{Attempt: r.Attempt})
	case 2:
		w.send(gang.Preempt{Attempt: r.Attempt, Ranks: []int{w.random.IntN(9)}})
	case 3, 4:
		w.send(gang.Expire{Deadline: r.Deadline})
	case 5:
		w.send(gang.StartFailed{Attempt: r.Attempt})
	default:
		w.lost[r.Attempt] = true
		w.send(gang.ClusterLost{Attempt: r.Attempt, Cluster: pick(w, "east", "west")})
	}
}

// place sometimes offers too few slots, as a faulty allocator would.
func (w *world) place(r gang.Record) {
	if !r.InLine() {
		w.send(gang.Expire{Deadline: r.Deadline})
		return
	}
	place := gang.Place{Attempt: r.Attempt}
	for i, role := range r.Roles {
		for range pick(w, role.Min, role.Count, role.Count, role.Count, role.Min-1) {
			place.Slots = append(place.Slots, gang.Slot{Role: i, Cluster: pick(w, "east", "east", "west")})
		}
	}
	w.send(pick[gang.Input](w, place, place, gang.Wait{Attempt: r.Attempt, Reason: pick(w, events.ReasonNoNodes, events.ReasonNeverFits)}))
}

// bind follows the cluster's rule: a member that was started or stopped never starts.
func (w *world) bind(r gang.Record, cluster string) {
	for rank, m := range r.Members {
		key := [2]int{r.Attempt, rank}
		status, known := w.real[key]
		switch {
		case m.Cluster != cluster || status.State.Ended() || m.State.Ended():
		case r.State == events.StateStopping || m.Preempted:
			w.real[key] = gang.Status{State: events.MemberStopped, Started: known, EndedAt: w.now}
		case r.State == events.StateBinding && !known:
			require.Len(w.t, r.Prepared, len(r.Clusters), "started before every cluster was prepared")
			w.real[key] = gang.Status{State: events.MemberRunning, Started: true}
			if w.oneIn(40) {
				w.real[key] = gang.Status{State: events.MemberFailed, EndedAt: w.now}
			}
		}
	}
	switch r.State {
	case events.StatePlaced:
		w.send(gang.Prepared{Attempt: r.Attempt, Cluster: cluster})
	case events.StateBinding:
		w.send(gang.Bound{Attempt: r.Attempt, Cluster: cluster})
	}
}

func (w *world) observe(r gang.Record, faults bool) {
	report := gang.Report{Attempt: r.Attempt}
	for rank := range r.Members {
		key := [2]int{r.Attempt, rank}
		if w.real[key].State == events.MemberRunning && w.oneIn(10) {
			w.real[key] = gang.Status{State: events.MemberSucceeded, Started: true, EndedAt: w.now}
			if faults && w.oneIn(4) {
				w.real[key] = gang.Status{State: events.MemberFailed, Started: true, EndedAt: w.now}
			}
		}
		if status, known := w.real[key]; known && !w.oneIn(3) {
			report.Changes = append(report.Changes, gang.Change{Rank: rank, Status: status})
		}
	}
	w.send(report)
}

func (w *world) deliver(in gang.Input) {
	before := w.record
	members, roles := slices.Clone(before.Members), slices.Clone(before.Roles)
	after, applied := gang.Apply(before, in, w.now)
	if !slices.Equal(members, before.Members) || !reflect.DeepEqual(roles, before.Roles) {
		w.t.Fatalf("%T changed the record that it was given", in)
	}
	if !applied {
		return
	}
	require.False(w.t, before.State.Final(), "%T applied after the end", in)
	_, again := gang.Apply(after, in, w.now)
	require.False(w.t, again, "%T applied twice", in)

	w.record = after
	if w.oneIn(8) { // it must come back whole from the store
		stored, err := json.Marshal(after)
		require.NoError(w.t, err)
		w.record = gang.Record{}
		require.NoError(w.t, json.Unmarshal(stored, &w.record))
	}
	w.history, w.events = append(w.history, w.record), append(w.events, after.Outbox...)
	w.checkTransition(before, after, in)
}

func (w *world) checkTransition(before, after gang.Record, in gang.Input) {
	t := w.t
	if after.HoldsRoom() {
		needed := slices.DeleteFunc(slices.Clone(after.Members), func(m gang.Member) bool { return m.Extra })
		require.Len(t, needed, after.Min(), "all or nothing")
		require.False(t, slices.ContainsFunc(needed, func(m gang.Member) bool { return m.Preempted }), "whole preemption")
	}
	if preempt, ok := in.(gang.Preempt); ok && (len(preempt.Ranks) == 0 || !before.Members[preempt.Ranks[0]].Extra) {
		require.Equal(t, events.StateStopping, after.State, "whole preemption")
	}
	if after.State == events.StateWaiting || after.State == events.StateQueued && !after.InLine() {
		require.NotEmpty(t, after.Message, "a wait has a reason")
	}
	for key, status := range w.real {
		held := after.Attempt == key[0] && after.HoldsRoom() && !after.Members[key[1]].State.Ended()
		require.True(t, held || status.State.Ended() || w.lost[key[0]], "attempt and rank %v run in room that is free", key)
	}
	if after.State == events.StateSucceeded && after.Reason == "" {
		for rank, m := range after.Members {
			require.True(t, m.Extra || w.real[[2]int{after.Attempt, rank}].State == events.MemberSucceeded, "succeeded without rank %d", rank)
		}
	}
	require.LessOrEqual(t, after.Restarts, after.MaxRestarts)
}

func (w *world) checkStory() {
	start := []events.Kind{events.Queued, events.Placed, events.Bound, events.Running}
	attempt, reached := 1, 0
	for i, e := range w.events {
		require.Equal(w.t, i+1, e.Sequence, "one story")
		require.Equal(w.t, i == len(w.events)-1, e.Kind.Final(), "one final event, and last")
		if e.Kind == events.Requeued {
			attempt, reached = attempt+1, 0
		} else if slices.Contains(start, e.Kind) {
			require.Equal(w.t, start[reached], e.Kind)
			reached++
		}
		require.Equal(w.t, attempt, e.Data.Attempt)
	}
	if w.record.State == events.StateSucceeded || w.record.Reason == events.ReasonMemberFailed {
		require.Len(w.t, start, reached, "a gang that started says so")
	}
}
