package judge

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
)

// apply follows the run's ith event.
func (p *pool) apply(i int) {
	e := &p.run.Events[i]
	g := p.gangs[e.Subject]
	switch e.Kind {
	case events.Queued:
		p.closeRound()
		p.enqueue(g, e.Gang.Min)
	case events.Joining:
		p.changed = true
	case events.Unschedulable:
		p.noteNominees(i)
	case events.Placed:
		p.place(g, i)
	case events.Members:
		for _, m := range e.Gang.Members {
			p.followMember(g, m)
		}
	case events.Preempting:
		p.preempt(g, i)
	case events.Stopping:
		p.closeRound()
		p.stop(g)
	case events.Waiting, events.Requeued, events.Succeeded, events.Failed, events.Cancelled:
		p.release(func(m *member) bool { return m.gang == g })
		p.dequeue(g)
		g.nominated = false
		if e.Kind == events.Requeued && e.Gang.Reason == events.ReasonNewPods && !g.lostMember {
			g.nextPodsAt = p.now
		}
	}
}

// enqueue leaves out a gang that could never start, since that has no place in line.
func (p *pool) enqueue(g *gang, minimum int) {
	p.dequeue(g)
	g.arrived = min(g.arrived, p.now)
	g.needed = minimum
	w := &waiter{gang: g, count: minimum, set: p.nodeSetOf(g, minimum), earliest: max(g.arrived, g.nextPodsAt), latest: g.arrived}
	if g.isWorkload() {
		w.latest = p.now // it comes back with new Pods, which may count as arriving now
	}
	if p.hasRoom(w, nil) && p.isWithinLimits(w, nil) {
		p.waiters = append(p.waiters, w)
	}
}

// dequeue takes a gang, or all its joiners, out of the line.
func (p *pool) dequeue(g *gang) {
	p.changed = true
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool { return w.gang == g })
	p.workloads = slices.DeleteFunc(p.workloads, func(other *gang) bool { return other == g })
}

func (p *pool) addJoiners() {
	for _, g := range p.workloads {
		for _, pod := range g.Pods {
			appeared := p.momentOf(pod.Appeared)
			if appeared > p.now || g.boundPods[pod.Name] || p.joiner(g, pod.Name) != nil {
				continue
			}
			// A Pod that is older than its gang's start arrives at that start.
			arrived := max(appeared, g.placedAt)
			p.waiters = append(p.waiters, &waiter{gang: g, pod: pod.Name, count: 1, set: p.nodeSetOf(g, 1), earliest: arrived, latest: p.now})
		}
	}
}

func (p *pool) joiner(g *gang, pod string) *waiter {
	if i := slices.IndexFunc(p.waiters, func(w *waiter) bool { return w.gang == g && w.pod == pod }); i >= 0 {
		return p.waiters[i]
	}
	return nil
}

func (p *pool) place(g *gang, i int) {
	p.openRound()
	w := p.firstWaiterOf(g)
	p.dequeue(g)
	p.start(w, p.placedMembers(g, i))
	g.nominated, g.lostMember, g.placedAt = false, false, p.now
	if g.isWorkload() {
		p.workloads = append(p.workloads, g)
	}
}

// placedMembers looks ahead from a placed event, which does not name the nodes.
func (p *pool) placedMembers(g *gang, placed int) (members []*member) {
	attempt := p.run.Events[placed].Gang.Attempt
	known := map[int]bool{}
	for _, e := range p.eventsAfter(g, placed) {
		if e.Gang.Attempt != attempt {
			break
		}
		for _, m := range e.Gang.Members {
			joinedLater := g.isWorkload() && m.Rank >= g.needed
			if !known[m.Rank] && !joinedLater {
				known[m.Rank] = true
				members = append(members, p.newMember(g, m))
			}
		}
	}
	return members
}

// eventsAfter lists a gang's events after the run's ith.
func (p *pool) eventsAfter(g *gang, i int) (later []*events.Event) {
	first, _ := slices.BinarySearch(g.events, i+1)
	for _, index := range g.events[first:] {
		later = append(later, &p.run.Events[index])
	}
	return later
}

func (p *pool) newMember(g *gang, m events.Member) *member {
	return &member{
		gang: g, rank: m.Rank, node: p.nodeIndex[m.Node], pod: m.Pod, extra: m.Rank >= g.needed,
		start: p.now, end: p.now.after(g.limit()),
	}
}

// start books members. The waiter is nil if the judge did not have it in line.
func (p *pool) start(w *waiter, members []*member) {
	p.members = append(p.members, members...)
	for _, m := range members {
		m.gang.boundPods[m.pod] = true
	}
	if w != nil {
		p.round.starts = append(p.round.starts, start{waiter: w, members: members, wasNominee: p.round.nominees[w.gang]})
		p.checkEstimates(w)
	}
}

func (p *pool) followMember(g *gang, m events.Member) {
	switch {
	case m.State.Ended():
		g.lostMember = g.lostMember || m.State != events.MemberSucceeded && m.Rank < g.needed
		p.release(func(held *member) bool { return held.gang == g && held.rank == m.Rank && held.pod == m.Pod })
	case m.Pod != "" && !g.boundPods[m.Pod]:
		p.openRound()
		w := p.joiner(g, m.Pod)
		p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
		p.start(w, []*member{p.newMember(g, m)})
	}
}

func (p *pool) stop(g *gang) {
	for _, m := range p.membersOf(g) {
		m.leaving = true
	}
	p.dequeue(g)
}

func (p *pool) release(isGone func(*member) bool) {
	p.closeRound()
	for _, m := range filter(p.members, isGone) {
		p.noteRelease(m)
	}
	p.members = slices.DeleteFunc(p.members, isGone)
	p.changed = true
}
