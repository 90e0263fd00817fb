package judge

import (
	"regexp"
	"slices"

	"github.com/muster-scheduler/muster/events"
)

var gangName = regexp.MustCompile(`[\w-]+/[\w.-]*\w`)

// excuse is a way in which a gang can be in a waiter's way.
type excuse struct {
	situation Situation
	holds     func(*pool, *waiter, *gang) bool
}

// excuses has those that go with each reason.
var excuses = map[events.Reason][]excuse{
	events.ReasonInsufficientResources: {{NamedHolder, (*pool).holdsLackingRoom}},
	events.ReasonQueueLimitReached:     {{NamedLimitHolder, (*pool).holdsExceededLimit}, {NamedReserver, (*pool).mayReserveLimitOf}},
	events.ReasonAwaitingVictims:       {{NamedVictim, (*pool).isLeavingRoomOf}},
	events.ReasonRoomReserved:          {{NamedReserver, (*pool).mayReserveRoomOf}},
}

func (p *pool) checkExplanation(w *waiter, answer Answer) {
	allowed, isAboutOthers := excuses[answer.Reason]
	if !isAboutOthers {
		return
	}
	blame := func(name, fault string) {
		p.fault(Explanations, "%s waits for %s: %q; that names %s, %s", p.describe(w), answer.Reason, answer.Message, name, fault)
	}
	if len(answer.BlockedBy) == 0 {
		blame("nobody", "though only other gangs can be in its way")
	}
	var blockers []*gang
	for _, ref := range answer.BlockedBy {
		g := p.gangs[ref.ID]
		i := slices.IndexFunc(allowed, func(e excuse) bool { return g != nil && e.holds(p, w, g) })
		if i < 0 {
			blame(ref.Queue+"/"+ref.Name, "which is not in its way: it holds ["+p.describeMembers(p.membersOf(g))+"]")
			return
		}
		p.saw(allowed[i].situation)
		blockers = append(blockers, g)
	}
	// The message may also name a gang that keeps a start from being estimated, which need not go with the reason.
	for _, name := range gangName.FindAllString(answer.Message, -1) {
		if g := p.byName[name]; g != nil && g != w.gang && !slices.Contains(blockers, g) && !p.isInTheWay(w, g) {
			blame(name, "which is not in its way: it holds ["+p.describeMembers(p.membersOf(g))+"]")
		}
	}
	if answer.Reason == events.ReasonInsufficientResources {
		p.checkLargestIsFirst(w, blockers)
	}
}

func (p *pool) isInTheWay(w *waiter, g *gang) bool {
	return p.holdsLackingRoom(w, g) || p.holdsExceededLimit(w, g) || p.mayReserveLimitOf(w, g) || p.mayReserveRoomOf(w, g)
}

// lacks reports whether a node has too little of a resource free for so many of a waiter's members.
func (w *waiter) lacks(r Resource, free Resources, members int) bool {
	return free[r] < w.gang.Member[r]*int64(members)
}

// mostOn is how many of a waiter's members could be on a node if that were empty.
func (p *pool) mostOn(w *waiter, node int) int {
	return min(w.count, p.run.Nodes[node].Has.roomFor(w.gang.Member))
}

func (p *pool) holdsLackingRoom(w *waiter, g *gang) bool {
	if other := p.firstWaiterOf(g); other != nil && g.nominated && other.set.overlaps(w.set) {
		return true
	}
	// A nomination may have taken what looks free.
	isVague := p.hasRivalNominee(w) || w.gang.nominated
	free := p.freeBeside(p.members)
	return slices.ContainsFunc(p.membersOf(g), func(m *member) bool {
		return w.set.has[m.node] && slices.ContainsFunc(allResources[:], func(r Resource) bool {
			return g.Member[r] > 0 && w.gang.Member[r] > 0 && (isVague || w.lacks(r, free[m.node], p.mostOn(w, m.node)))
		})
	})
}

func (p *pool) holdsExceededLimit(w *waiter, g *gang) bool {
	q := w.gang.queue
	if g.queue != q || len(p.membersOf(g)) == 0 && !g.nominated {
		return false
	}
	held := heldBy(q, p.members).plus(p.snapshots[len(p.snapshots)-1].nominated[q.index], 1)
	return slices.ContainsFunc(w.exceeded(held), func(r Resource) bool { return g.Member[r] > 0 })
}

func (p *pool) mayReserveLimitOf(w *waiter, g *gang) bool {
	return g.queue == w.gang.queue && g.queue.hasLimits() && slices.ContainsFunc(p.waiters, func(other *waiter) bool {
		return other.gang == g && other != w && mayPrecedeInQueue(other, w)
	})
}

func (p *pool) mayReserveRoomOf(w *waiter, g *gang) bool {
	return slices.ContainsFunc(mayKeepNodesFrom(w, p.mayBeAhead(w, p.waiters)), func(other *waiter) bool {
		return other.gang == g && other.set.overlaps(w.set)
	})
}

func (p *pool) isLeavingRoomOf(w *waiter, g *gang) bool {
	return slices.ContainsFunc(p.membersOf(g), func(m *member) bool {
		return m.leaving && (w.set.has[m.node] || g.queue == w.gang.queue && g.queue.hasLimits())
	})
}

// checkLargestIsFirst has a measure only if one resource is all that is lacking, on nodes that would all do.
func (p *pool) checkLargestIsFirst(w *waiter, blockers []*gang) {
	free := p.freeBeside(p.members)
	lacking := filter(allResources[:], func(r Resource) bool {
		return slices.ContainsFunc(w.set.nodes, func(node int) bool { return w.lacks(r, free[node], p.mostOn(w, node)) })
	})
	if len(blockers) < 2 || len(lacking) != 1 || w.gang.Within != "" || w.gang.nominated || p.hasRivalNominee(w) {
		return
	}
	p.saw(RankedHolders)
	r := lacking[0]
	// What a gang holds on a node that has room all the same may or may not count.
	most, least := map[*gang]int64{}, map[*gang]int64{}
	for _, m := range filter(p.members, func(m *member) bool { return w.set.has[m.node] }) {
		most[m.gang] += m.gang.Member[r]
		if w.lacks(r, free[m.node], 1) {
			least[m.gang] += m.gang.Member[r]
		}
	}
	for i, g := range blockers[1:] {
		if before := blockers[i]; least[g] > most[before] {
			p.fault(Explanations, "%s is blocked first by %s, which holds %d %s on its nodes, and only then by %s, which holds %d",
				p.describe(w), before.name, most[before], r, g.name, most[g])
			return
		}
	}
}
