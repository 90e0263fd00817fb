package placement_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// world drives an engine at random, and checks its decisions against the records alone.
type world struct {
	*testing.T
	random   *rand.Rand
	now      time.Time
	settings model.PoolSettings
	nodes    map[string][]model.Node
	engine   *placement.Engine
	live     []*gang.Record
	arrived  uint64
	// seen counts the kinds of decision that the runs have reached.
	seen map[string]int
	// history is every decision, to compare runs by.
	history []string

	// checksStatus has the world ask for the pool's status after each round.
	checksStatus bool
	// twin, if it is set, is given the same changes as the engine, and must make the same decisions.
	twin *placement.Engine

	kubernetes bool
	occupants  map[gang.Slot][]model.Occupant
}

var (
	seeds    = flag.Int("seeds", 100, "how many random histories each property is checked on")
	clusters = []string{"east", "west"}
)

func newWorld(t *testing.T, seed uint64, seen map[string]int) *world {
	w := &world{T: t, random: rand.New(rand.NewPCG(seed, 2)), now: epoch, nodes: map[string][]model.Node{}, seen: seen}
	w.occupants = map[gang.Slot][]model.Occupant{}
	w.settings = model.PoolSettings{
		Hierarchy: []string{"zone", "rack"}[w.random.IntN(3):], BackfillInOrder: w.oneIn(4), Responsive: seed%5 == 4,
		Queues: map[string]model.QueueSettings{"q0": {Weight: 2}, "q1": {Limits: model.Resources{"gpu": 12}}},
	}
	for _, cluster := range clusters {
		for i := range 2 + w.random.IntN(5) {
			labels := map[string]string{"zone": fmt.Sprint(i % 2), "rack": fmt.Sprint(cluster, i%4), "row": fmt.Sprint(i / 3), "host": fmt.Sprint(i)}
			if w.oneIn(8) {
				labels = nil
			}
			w.nodes[cluster] = append(w.nodes[cluster], model.Node{
				Name: fmt.Sprint(i), Ready: true, Labels: labels, Allocatable: model.Resources{"cpu": 8, "gpu": 4 * w.random.Int64N(3)},
			})
		}
	}
	w.restart(nil)
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// change applies a change to the engine, and to its twin if it has one.
func (w *world) change(apply func(*placement.Engine)) {
	apply(w.engine)
	if w.twin != nil {
		apply(w.twin)
	}
}

// restart replaces the engine, as a new owner of the pool would.
func (w *world) restart(nominations []placement.Nomination) {
	w.engine = w.newEngine(nominations)
	if w.twin != nil {
		w.twin = w.newEngine(nominations)
	}
}

func (w *world) newEngine(nominations []placement.Nomination) *placement.Engine {
	e := placement.New(w.settings)
	// A message names the first Pod rule that the engine met, so twins must be given the occupants in the same order.
	byName := func(a, b gang.Slot) int { return strings.Compare(a.Cluster+"/"+a.Node, b.Cluster+"/"+b.Node) }
	for _, slot := range slices.SortedFunc(maps.Keys(w.occupants), byName) {
		e.SetOccupants(slot.Cluster, slot.Node, w.occupants[slot])
	}
	for _, cluster := range clusters {
		e.SetNodes(cluster, w.nodes[cluster])
	}
	for _, r := range w.live {
		e.SetGang(r)
	}
	for _, nomination := range nominations {
		require.True(w, e.Restore(nomination))
	}
	return e
}

func (w *world) randomGang() (spec model.Spec, roles []model.Role) {
	spec = model.Spec{
		Queue: fmt.Sprint("q", w.random.IntN(3)), OnPreemption: model.Requeue,
		Class: model.PriorityClass{Value: int32(w.random.IntN(5) / 3), Preemptible: w.oneIn(2)},
	}
	limit := time.Duration(w.random.IntN(4)) * time.Hour
	for range 1 + w.random.IntN(5)/4 {
		role := model.Role{Count: 1 + w.random.IntN(4), TimeLimit: limit, Needs: model.Needs{Requests: model.Resources{"cpu": 1 + w.random.Int64N(6)}}}
		role.Min = role.Count
		if w.oneIn(4) {
			role.Min = 1 + w.random.IntN(role.Count)
		}
		if w.oneIn(2) {
			role.Needs.Requests["gpu"] = 1 << w.random.IntN(3)
		}
		if w.kubernetes {
			w.addPodRules(&role)
			spec.Preempts = oneOf(w, model.PreemptAny, model.PreemptAny, model.PreemptOnlyPreemptible, model.PreemptNone)
		}
		roles = append(roles, role)
		spec.Size += role.Count
	}
	labels := []string{"", "", "zone", "rack"}
	spec.Topology = model.Topology{Required: labels[w.random.IntN(4)], Preferred: labels[w.random.IntN(4)]}
	hasExtras := slices.ContainsFunc(roles, func(r model.Role) bool { return r.Min < r.Count })
	canHaveSegments := !hasExtras && spec.Size%2 == 0 && spec.Topology != (model.Topology{})
	if canHaveSegments && w.oneIn(2) {
		spec.Topology.Segment = 2
	}
	return spec, roles
}

func (w *world) submit(spec model.Spec, roles []model.Role) {
	r := new(gang.Record)
	w.arrived++
	w.live = append(w.live, r)
	spec.Name = fmt.Sprint("g", w.arrived)
	w.apply(r, gang.AddPiece{ID: ids.Gang(ids.Submission(w.now, w.arrived), 0), Arrival: w.arrived, Spec: spec, Roles: roles})
}

func (w *world) apply(r *gang.Record, in gang.Input) (applied bool) {
	*r, applied = gang.Apply(*r, in, w.now)
	w.change(func(e *placement.Engine) { e.SetGang(r) })
	if r.State.Final() {
		w.live = slices.DeleteFunc(w.live, func(other *gang.Record) bool { return other == r })
	}
	return applied
}

func (w *world) find(ref gang.Ref) *gang.Record {
	return w.live[slices.IndexFunc(w.live, func(r *gang.Record) bool { return r.ID == ref.ID })]
}

func (w *world) end(r *gang.Record) {
	w.apply(r, gang.Cancel{})
	w.apply(r, stopped(r))
}

func (w *world) disturb() {
	w.now = w.now.Add(time.Duration(w.random.IntN(600)) * time.Second)
	switch n := w.random.IntN(20); {
	case w.kubernetes && w.oneIn(2):
		w.disturbKubernetes()
	case n < 9 || len(w.live) == 0:
		w.submit(w.randomGang())
	case n < 12:
		w.end(w.live[w.random.IntN(len(w.live))])
	case n < 13:
		w.apply(w.live[w.random.IntN(len(w.live))], gang.Cancel{})
	case n < 18:
		w.endStoppingMembers(2)
	case n < 19:
		w.restart(w.engine.Nominations())
	default:
		cluster := clusters[w.random.IntN(2)]
		node := &w.nodes[cluster][w.random.IntN(len(w.nodes[cluster]))]
		node.Ready = !node.Ready
		w.change(func(e *placement.Engine) { e.SetNodes(cluster, w.nodes[cluster]) })
	}
}

// endStoppingMembers does so for one gang in n, and reports whether there were any such members.
func (w *world) endStoppingMembers(n int) (some bool) {
	for _, r := range slices.Clone(w.live) {
		if w.oneIn(n) {
			applied := w.apply(r, stopped(r))
			some = some || applied
		}
	}
	return some
}

func (w *world) decide() {
	d := w.engine.Decide(w.now)
	w.history = append(w.history, fmt.Sprint(d))
	if w.twin != nil {
		require.Equal(w, w.twin.Decide(w.now), d)
	}
	justPlaced := map[string]bool{}
	for _, p := range d.Placed {
		justPlaced[p.Gang.ID] = true
		w.start(p)
	}
	for _, joined := range d.Joined {
		w.join(w.find(joined.Gang), joined.PlaceJoiners, justPlaced)
	}
	if w.kubernetes {
		w.checkPods(justPlaced)
	}
	for _, nomination := range d.Preemptions {
		w.preempt(nomination, d.Placed)
	}
	for _, ref := range d.Waiting {
		w.recordWait(w.find(ref))
	}
	if w.checksStatus {
		w.checkStatus()
	}
	w.checkBookings()
	if w.kubernetes && !d.Empty() {
		w.decide()
	}
}

func (w *world) start(p placement.Placement) {
	r := w.find(p.Gang)
	for _, in := range starting(r, p) {
		require.True(w, w.apply(r, in), "the record refused %#v", in)
	}
	w.checkPlacement(r)
	w.seen[fmt.Sprint("loan ", p.Lender != "")]++
}

func (w *world) preempt(nomination placement.Nomination, placed []placement.Placement) {
	if nomination.Joiner != "" {
		w.seen["joiner's nomination"]++
	}
	for _, v := range nomination.Victims {
		require.False(w, slices.ContainsFunc(placed, func(p placement.Placement) bool { return p.Gang == v.Gang }), "started only to be stopped")
		w.checkVictim(w.find(nomination.Gang), w.find(v.Gang), v.Input)
		w.apply(w.find(v.Gang), v.Input)
	}
}

func (w *world) recordWait(r *gang.Record) {
	explain := w.engine.ExplainWithoutEstimate
	if len(w.history)%16 == 0 { // estimates are slow, and the judge checks them
		explain = w.engine.Explain
	}
	wait, waits := explain(r.ID, w.now)
	if r.State == events.StateStopping {
		return // the wait was a joiner's, and its gang has just been preempted
	}
	require.True(w, waits)
	require.NotContains(w, wait.Message, "next round")
	w.apply(r, wait)
	w.seen[string(wait.Reason)]++
}

func (w *world) checkStatus() {
	for _, r := range w.engine.Status(w.now).Reservations {
		require.NotEmpty(w, r.Nodes)
		w.seen[fmt.Sprint("reservation ", r.Nominated)]++
	}
}

func (w *world) node(slot gang.Slot) model.Node {
	return w.nodes[slot.Cluster][slices.IndexFunc(w.nodes[slot.Cluster], func(n model.Node) bool { return n.Name == slot.Node })]
}

func (w *world) checkPlacement(r *gang.Record) {
	for rank, m := range r.Members {
		first := 0
		if r.Topology.Segment > 0 {
			first = rank - rank%r.Topology.Segment
		}
		w.checkBeside(r, m.Slot, r.Members[first].Slot)
	}
}

// checkBeside checks a member's node, and that it shares the gang's required label with another.
func (w *world) checkBeside(r *gang.Record, slot, other gang.Slot) {
	require.True(w, w.node(slot).Ready)
	if label := r.Topology.Required; label != "" {
		require.NotEmpty(w, w.node(slot).Labels[label])
		require.Equal(w, w.node(other).Labels[label], w.node(slot).Labels[label])
	}
}

func (w *world) checkVictim(by, victim *gang.Record, in gang.Preempt) {
	if victim.State == events.StateStopping || len(in.Ranks) > 0 && victim.Members[in.Ranks[0]].Preempted {
		return // it is going anyway
	}
	require.NotEqual(w, model.PreemptNone, by.Preempts)
	if victim.Adopted() && !victim.Class.Preemptible {
		areJobsExtras := len(in.Ranks) > 0 && !victim.LongRunning && victim.Class.Value == by.Class.Value
		require.True(w, by.Preempts == model.PreemptAny && (victim.Class.Value < by.Class.Value || areJobsExtras))
		w.seen["adopted victim"]++
	} else {
		require.True(w, victim.Class.Preemptible || len(in.Ranks) > 0)
	}
	for _, rank := range in.Ranks {
		require.True(w, victim.Members[rank].Extra)
	}
	givesWayInItsClass := victim.Class.Value == by.Class.Value && (victim.Queue != by.Queue || len(in.Ranks) > 0)
	require.True(w, victim.Class.Value < by.Class.Value || victim.Lender == by.ID || givesWayInItsClass)
	require.NotContains(w, by.DisplacedBy, victim.ID, "it takes its room back")
	_, why, _ := strings.Cut(in.Message, ", ")
	w.seen[why]++
}

func (w *world) checkBookings() {
	used, heldByLimitedQueue := map[gang.Slot]model.Resources{}, model.Resources{}
	for _, r := range w.live {
		require.True(w, r.HoldsRoom() || r.Reason != "", "%s waits with no reason", r.Name)
		held := addUse(used, r)
		if r.Queue == "q1" && r.JoinedAt.IsZero() { // a replacement may pass the limit
			heldByLimitedQueue.Add(held, 1)
		}
	}
	for slot, resources := range used {
		for name, amount := range resources {
			if amount > w.node(slot).Allocatable[name] {
				w.Fatalf("%v is double booked", slot)
			}
		}
	}
	require.LessOrEqual(w, heldByLimitedQueue["gpu"], int64(12))
}

// addUse adds what a gang's members take to their nodes, and returns the total.
func addUse(used map[gang.Slot]model.Resources, r *gang.Record) model.Resources {
	total := model.Resources{}
	for _, m := range r.Members {
		if m.State.Ended() {
			continue
		}
		node, requests := gang.Slot{Cluster: m.Cluster, Node: m.Node}, r.Roles[m.Role].Needs.Requests
		if used[node] == nil {
			used[node] = model.Resources{}
		}
		used[node].Add(requests, 1)
		total.Add(requests, 1)
	}
	return total
}

// settle decides, and lets the victims go, until no member is stopping.
func (w *world) settle() {
	for rounds := 0; ; rounds++ {
		w.decide()
		someEnded := w.endStoppingMembers(1)
		if !someEnded {
			return
		}
		require.Less(w, rounds, 30, "gangs preempt one another in a loop")
	}
}

func (w *world) play() {
	for range 120 {
		w.disturb()
		if !w.oneIn(3) {
			w.decide()
		}
	}
	// With nothing new, preemption dies down.
	w.settle()
	for _, nomination := range w.engine.Nominations() {
		require.NotEmpty(w, nomination.Awaited)
	}
	for slot := range w.occupants {
		w.change(func(e *placement.Engine) { e.SetOccupants(slot.Cluster, slot.Node, nil) })
	}
	clear(w.occupants)
	w.decide()
	// And as gangs end, every one starts that ever could.
	for slices.ContainsFunc(w.live, (*gang.Record).HoldsRoom) {
		w.end(w.live[slices.IndexFunc(w.live, (*gang.Record).HoldsRoom)])
		w.decide()
	}
	for _, r := range w.live {
		hasAffinity := slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.Needs.Affinity != nil })
		require.True(w, r.Reason.Lasting() || hasAffinity, "%s waits on the empty pool: %s", r.Name, r.Reason)
	}
}

func TestInvariants(t *testing.T) {
	seen := map[string]int{}
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(*seeds) {
		w := newWorld(t, seed, seen)
		w.play()
		if seed%10 == 0 {
			again := newWorld(t, seed, seen)
			again.checksStatus = true
			again.play()
			require.Equal(t, w.history, again.history, "the same changes give the same decisions, whoever looks on")
		}
	}
	// The runs must reach every kind of decision, or they prove little.
	for _, what := range []string{
		"loan true", "InsufficientResources", "RoomReserved", "QueueLimitReached", "AwaitingVictims", "NeverFits", "ExceedsQueueLimit",
		"reservation true", "reservation false",
		"whose queue was owed the room", "which has a higher priority class", "whose reserved room it had borrowed",
		"whose minimum goes before extras",
	} {
		require.Positive(t, seen[what], "%s, among %v", what, seen)
	}
}

// The head of the line starts by the time it was first given, whatever follows it.
func TestBackfillNeverDelaysTheHead(t *testing.T) {
	promises := 0
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(*seeds) {
		w, due := newWorld(t, seed, map[string]int{}), map[*gang.Record]time.Time{}
		w.settings.Responsive = false // in that order a newcomer may go first
		w.restart(nil)
		queue := []string{"q0", "q1"}[seed%2] // the second has limits
		for range 150 {
			w.now = w.now.Add(10 * time.Minute)
			w.endAndSubmitIn(queue)
			w.settle()
			w.checkPromises(due)
			promises += w.notePromises(due)
		}
	}
	require.Greater(t, promises, *seeds)
}

// endAndSubmitIn ends the gangs that are at their time limits and a few others, and submits one more of the same queue and class.
func (w *world) endAndSubmitIn(queue string) {
	for _, r := range slices.Clone(w.live) {
		atLimit := !r.Deadline.IsZero() && !r.Deadline.After(w.now)
		if r.State == events.StateRunning && (atLimit || w.oneIn(15)) {
			w.end(r)
		}
	}
	if len(w.live) < 25 {
		spec, roles := w.randomGang()
		spec.Queue = queue
		spec.Class.Value = 0
		w.submit(spec, roles)
	}
}

func (w *world) checkPromises(due map[*gang.Record]time.Time) {
	for r, at := range due {
		if !r.InLine() {
			delete(due, r)
		} else if !w.now.Before(at) {
			w.Fatalf("%s was due at %s, and still waits at %s", r.Name, at, w.now)
		}
	}
}

// notePromises records the first estimate that the head is given, and returns how many it recorded.
func (w *world) notePromises(due map[*gang.Record]time.Time) (noted int) {
	for _, r := range w.live {
		wait, _ := w.engine.ExplainWithoutEstimate(r.ID, w.now)
		if wait.Position != 1 { // a requeued gang keeps its place, so it may come back ahead of the head
			delete(due, r)
			continue
		}
		if _, given := due[r]; given {
			continue
		}
		wait, _ = w.engine.Explain(r.ID, w.now)
		if !wait.EstimatedStart.IsZero() {
			due[r] = wait.EstimatedStart
			noted++
		}
	}
	return noted
}
