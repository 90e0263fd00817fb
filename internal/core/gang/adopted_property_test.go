package gang_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// workloadWorld is a world in which a controller makes the Pods, and others delete them.
type workloadWorld struct {
	*world
	least, replicas, made int
	phase                 gang.Phase
	seq                   uint64
	pods                  map[string]*pod
}

type pod struct {
	node   string
	large  bool
	status gang.Status
}

func TestAdoptedInvariantsUnderAnyDelivery(t *testing.T) {
	outcomes := map[string]int{}
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(400) {
		c := &workloadWorld{world: &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), now: epoch}, pods: map[string]*pod{}}
		c.least, c.phase = 1+c.random.IntN(3), pick(c.world, "", gang.PhaseOpen)
		c.replicas = c.least + c.random.IntN(2)
		for range c.random.IntN(500) {
			c.step(true)
		}
		// Once the workload is over and its Pods are gone, so is the gang.
		c.phase, c.replicas = pick(c.world, gang.PhaseWithdrawn, gang.PhaseSucceeded), 0
		for _, p := range c.pods {
			p.end(deleted)
		}
		for i := 0; c.record.State != "" && !c.record.State.Final(); i++ {
			require.Less(t, i, 2000, "stuck in %s", c.record.State)
			c.step(false)
		}
		outcomes[string(c.record.Reason)]++
		outcomes[fmt.Sprint("attempt", min(c.record.Attempt, 2))]++
		for i, e := range c.events {
			require.Equal(t, i+1, e.Sequence, "one story")
			outcomes[string(e.Kind)]++
		}
	}
	for _, outcome := range []string{"joining", "succeeded", "NotReplaced", "Withdrawn", "Preempted", "AssemblyTimeout", "attempt2"} {
		require.Positive(t, outcomes[outcome], "%s, among %v", outcome, outcomes)
	}
}

func (p *pod) end(status gang.Status) {
	if !p.status.State.Ended() {
		p.status = status
	}
}

func (c *workloadWorld) step(faults bool) {
	r := c.record
	if faults && len(c.history) > 0 && c.oneIn(4) {
		r = pick(c.world, c.history...)
	}
	switch n := c.random.IntN(12); {
	case n < 5 && len(c.pending) > 0:
		i := c.random.IntN(len(c.pending))
		in := c.pending[i]
		c.pending = slices.Delete(c.pending, i, i+1)
		c.deliver(in)
	case n == 5 && faults && len(c.sent) > 0:
		c.deliver(pick(c.world, c.sent...))
	case n == 6 && faults && c.oneIn(12):
		c.send(pick[gang.Input](c.world, gang.Expire{Deadline: r.Deadline}, gang.Expire{Deadline: r.Deadline},
			gang.Preempt{Attempt: r.Attempt, Ranks: []int{c.random.IntN(5)}}))
	case n == 7:
		c.control()
	case n == 8:
		c.roster()
	case n == 9:
		c.place(r)
	default:
		c.bind()
		c.observe(r)
	}
}

func (c *workloadWorld) control() {
	active := 0
	for _, name := range slices.Sorted(maps.Keys(c.pods)) {
		switch p := c.pods[name]; {
		case p.status.State.Ended():
		case p.status.Leaving:
			p.end(pick(c.world, deleted, p.status))
		case c.oneIn(12) && p.node == "":
			p.end(deleted)
		case c.oneIn(6) && p.node != "":
			p.end(pick(c.world, leaving, crashed, succeeded, deleted))
		default:
			active++
		}
	}
	if active < c.replicas {
		c.made++
		c.pods[fmt.Sprintf("%d-%03d", c.made%3, c.made)] = &pod{large: c.oneIn(4), status: gang.Status{State: events.MemberPending}}
	}
}

func (c *workloadWorld) roster() {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.pods)) {
		if p := c.pods[name]; p.node == "" && !p.status.State.Ended() {
			names = append(names, name)
		}
	}
	in := roster(c.least, c.phase, names...)
	// The order of roles differs from one roster to the next.
	in.Roles = append(in.Roles, model.Role{Name: "worker"})
	large := c.random.IntN(2)
	in.Roles[large].Needs.Requests = model.Resources{"cpu": 2}
	for i, name := range names {
		in.Pods[i].Role = 1 - large
		if c.pods[name].large {
			in.Pods[i].Role = large
		}
	}
	c.seq++
	in.Seq = c.seq
	c.send(in)
}

// place names each node after the size that it made room for.
func (c *workloadWorld) place(r gang.Record) {
	slot := func(role int) gang.Slot {
		return gang.Slot{Role: role, Cluster: "c", Node: fmt.Sprint("large=", len(r.Roles[role].Needs.Requests) > 0)}
	}
	if r.InLine() {
		place := gang.Place{Attempt: r.Attempt, Generation: r.Generation}
		for i, role := range r.Roles {
			place.Slots = append(place.Slots, slices.Repeat([]gang.Slot{slot(i)}, role.Count)...)
		}
		c.send(place)
	} else if r.Reason == events.ReasonBackoff {
		c.send(gang.Expire{Deadline: r.Deadline})
	}
	for _, j := range r.Joiners() {
		if c.oneIn(2) {
			c.send(gang.Wait{Attempt: r.Attempt, Reason: events.ReasonInsufficientResources})
			continue
		}
		c.send(gang.PlaceJoiners{Attempt: r.Attempt, Slots: map[string]gang.Slot{j.UID: slot(j.Role)}})
	}
}

// bind works from the record as it is, as bind does under its lock.
func (c *workloadWorld) bind() {
	r := c.record
	for rank := 0; rank < len(r.Members) && r.HoldsRoom(); rank++ {
		m := r.Members[rank]
		switch p, stopping := c.pods[m.Pod.UID], r.State == events.StateStopping || m.Preempted; {
		case m.State.Ended() || p.node != "" && !stopping:
		case stopping && p.node == "":
			c.deliver(gang.Report{Attempt: r.Attempt, Changes: []gang.Change{{Rank: rank, Pod: m.Pod.UID, Status: gang.Status{State: events.MemberStopped}}}})
			return
		case stopping:
			p.end(deleted)
		case p.status.State.Ended() && !r.FullyBound():
			c.deliver(gang.StartFailed{Attempt: r.Attempt, Rank: rank, Race: true})
			return
		case r.State != events.StatePlaced && !p.status.State.Ended():
			require.Equal(c.t, fmt.Sprint("large=", p.large), m.Node, "its room suits it")
			p.node, p.status = m.Node, gang.Status{State: events.MemberRunning, Started: true}
		}
	}
	switch r.State {
	case events.StatePlaced:
		c.send(gang.Prepared{Attempt: r.Attempt, Cluster: "c"})
	case events.StateBinding:
		c.deliver(gang.Bound{Attempt: r.Attempt, Cluster: "c"})
	}
}

func (c *workloadWorld) observe(r gang.Record) {
	report := gang.Report{Attempt: r.Attempt}
	for rank, m := range r.Members {
		if r.FullyBound() || r.State == events.StateStopping {
			report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: m.Pod.UID, Status: c.pods[m.Pod.UID].status})
		}
	}
	c.send(report)
}

func (c *workloadWorld) deliver(in gang.Input) {
	before := c.record
	members, roles, pending := slices.Clone(before.Members), slices.Clone(before.Roles), slices.Clone(before.Adoption.Pending)
	after, applied := gang.Apply(before, in, c.now)
	require.Equal(c.t, []any{members, roles, pending}, []any{before.Members, before.Roles, before.Adoption.Pending}, "%T changed the record that it was given", in)
	if !applied {
		return
	}
	c.now = c.now.Add(1)
	_, again := gang.Apply(after, in, c.now)
	require.False(c.t, again && after.Attempt == before.Attempt, "%T applied twice", in)
	c.record, c.history, c.events = after, append(c.history, after), append(c.events, after.Outbox...)

	if after.State == events.StatePlaced {
		require.Len(c.t, after.Members, c.least, "all or nothing")
	}
	booked := map[string]int{}
	for _, rank := range after.BookedRanks() {
		if m := after.Members[rank]; !m.State.Ended() {
			booked[m.Pod.UID]++
		}
	}
	for name, p := range c.pods {
		require.LessOrEqual(c.t, booked[name], 1, "%s has two slots", name)
		require.True(c.t, booked[name] == 1 || p.node == "" || p.status.State.Ended(), "%s runs in room that is free", name)
	}
	short := len(after.Members) > 0 && !slices.ContainsFunc(after.Members, func(m gang.Member) bool { return !m.State.Ended() })
	require.False(c.t, short && !after.State.Final() && after.Deadline.IsZero(), "a gang with no members has no deadline")
}
