package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Decisions are what one round decided.
type Decisions struct {
	// Placed gangs hold their room from now on.
	Placed []Placement
	// Joined gangs have joiners that hold their room from now on. A gang has at most
	// one of a placement, a seating and a new reason.
	Joined []JoinerPlacement
	// Preemptions are new. Each preemptor's room is held from now on.
	Preemptions []Nomination
	// Waiting gangs have a new reason, which [Engine.Explain] puts into words.
	Waiting []gang.Ref
}

// Empty reports whether nothing was decided.
func (d Decisions) Empty() bool {
	return len(d.Placed)+len(d.Joined)+len(d.Preemptions)+len(d.Waiting) == 0
}

// Placement is the input for a placed gang's record.
type Placement struct {
	Gang gang.Ref
	gang.Place
}

// round is one call of Decide.
type round struct {
	*Engine
	now instant
	Decisions
	// slots are those of Seated, and joinerClaims counts the claims that joiners have made.
	slots        map[*entry]map[string]gang.Slot
	joinerClaims int
	// placedAnchor says that it has placed a Pod that some affinity selects.
	placedAnchor bool
	// fronts is the first gang of each kind, in order, as of the version frontsAt.
	fronts   []*entry
	frontsAt int
}

// Decide works out what follows from the changes since it was last called.
func (e *Engine) Decide(now time.Time) Decisions {
	r := &round{Engine: e, now: instant(now.UnixNano())}
	if len(e.rules) > 2*e.liveRules+spareRules {
		e.rebuild()
	}
	e.applyRules()
	e.rounds++
	r.returnHome()
	if e.decidedAt != e.freed {
		r.settleClaims()
		e.gathering = e.head != nil && (e.gathering || !e.fitsNow(e.head.form))
	}
	for r.pass() {
		r.reopen()
	}
	r.tell()
	e.decidedAt = e.freed
	return r.Decisions
}

// pass goes down the line, and reports whether it must be done again: a gang that
// started may meet another's affinity, or the head was a victim's joiner.
func (r *round) pass() bool {
	anchored := r.anchored
	r.startInOrder()
	r.backfill()
	head := r.head
	r.preemptBehindHead()
	return r.anchored != anchored || r.head != head
}

// reopen forgets whom this round has passed over or refused.
func (r *round) reopen() {
	for _, k := range r.kinds {
		k.passedAt, k.form.refusedIn = 0, 0
	}
	r.frontsAt = 0
}

// startInOrder starts gangs from the front of the line until one neither fits
// nor can preempt, and could fit in time. That one is the head.
func (r *round) startInOrder() {
	for {
		g := r.next()
		if g == nil {
			r.setHead(nil)
			return
		}
		switch q, allowed := g.queue, r.withinLimits(g); {
		case allowed && r.start(g), r.park(g.kind), allowed && r.preempt(g, false):
		case r.stranded(g), !allowed && q.over(q.forGood, g.form) >= 0:
			g.kind.passedAt, r.untold = r.rounds, append(r.untold, g)
		case !allowed:
			g.kind.passedAt = r.rounds
			if !r.hasQuota(q) {
				q.quota = quota{round: r.rounds, gang: g}
				r.untold = append(r.untold, g)
			}
		default:
			r.setHead(g)
			if q.limits != nil && !r.hasQuota(q) {
				q.quota = quota{round: r.rounds, gang: g} // or backfill could use its limits up
			}
			return
		}
	}
}

// next is the first gang in line that has not been passed over. One look at each
// kind finds it, but a run of gangs that are passed over is worth a sort.
func (r *round) next() (g *entry) {
	sorts := r.frontsAt == r.version
	if !sorts || len(r.fronts) == 0 {
		r.fronts, r.frontsAt = r.fronts[:0], r.version
		for _, k := range r.kinds {
			switch {
			case k.lasting != nil || k.passedAt == r.rounds:
			case sorts:
				r.fronts = append(r.fronts, k.inTurn[0])
			case g == nil || r.inLine(k.inTurn[0], g) < 0:
				g = k.inTurn[0]
			}
		}
		slices.SortFunc(r.fronts, r.inLine)
	}
	if len(r.fronts) > 0 {
		g, r.fronts = r.fronts[0], r.fronts[1:]
	}
	return g
}

func (e *Engine) setHead(g *entry) {
	if e.head == g {
		return
	}
	e.head, e.gathering = g, false
	for _, q := range e.queues {
		q.peak, q.trough = q.cost, q.cost
		if q.gangs == 0 {
			delete(e.queues, q.name)
		}
	}
	if g != nil {
		e.untold = append(e.untold, g)
	}
	e.version++
}

func (e *Engine) fitsNow(f *form) bool {
	if f.blockedAt != e.freed && (e.present.lacks(f) || !e.present.try(f).fits()) {
		f.blockedAt = e.freed
	}
	return f.blockedAt != e.freed
}

func (r *round) start(g *entry) bool {
	if g.form.blockedAt == r.freed || r.present.lacks(g.form) {
		return false
	}
	picks := r.choose(g, r.allowance(g))
	if picks == nil {
		g.form.blockedAt = r.freed
		return false
	}
	r.place(g, picks, "")
	return true
}

// choose finds nodes for a gang, away from those on which it failed if it can.
// It books nothing.
func (e *Engine) choose(g *entry, want []int) []pick {
	for avoid := g.failedOn; ; avoid = avoid[1:] {
		e.close(avoid, 1)
		t := e.present.try(g.form)
		t.fit(want)
		e.present.bookPicks(g.form, t.picks, -1)
		e.close(avoid, -1)
		if len(t.picks) > 0 {
			return t.picks
		} else if len(avoid) == 0 {
			return nil
		}
	}
}

// close takes all the pods of the slots' nodes, or gives them back.
func (e *Engine) close(slots []gang.Slot, sign int) {
	for _, slot := range slots {
		if n := e.node(slot); n.index >= 0 {
			e.present.book(n.index, []int64{pods: unlimitedPods}, sign)
		}
	}
}

func (r *round) place(g *entry, picks []pick, lender string) {
	r.seatGang(g, picks, holding{lender: lender, round: r.rounds})
	r.placedAnchor = r.placedAnchor || len(r.rules) > 0 && slices.ContainsFunc(g.seats, seat.anchors)
	if g.joining != nil {
		r.seatJoiner(g)
		return
	}
	place := gang.Place{Attempt: g.attempt, Generation: g.revision, Slots: g.slots(), Lender: lender}
	if g.topology.Required != "" && g.topology.Segment == 0 {
		place.Domain, _ = g.seats[0].node.label(g.topology.Required)
	}
	r.Placed = append(r.Placed, Placement{g.Ref, place})
}

// seatGang takes a gang out of the line and gives it the picks, from now.
func (r *round) seatGang(g *entry, picks []pick, h holding) {
	if g.kind != nil {
		r.dequeue(g)
	}
	h.seats, h.since, h.end = r.seats(g.form, picks), r.now, r.now.add(g.limit)
	g.holding = h
	r.hold(g)
	if quota := &g.queue.quota; r.hasQuota(g.queue) && quota.held != nil && !r.endsBy(g, quota.due) {
		addSeats(quota.held, g.seats, 1)
	}
}

// endsBy reports whether a gang that starts now is sure to have ended by then.
func (r *round) endsBy(g *entry, due instant) bool { return due != never && r.now.add(g.limit) <= due }

// tell lists the gangs whose reason has changed. It looks only at newcomers and at
// those who lead, or each change of room would send an event to the whole line.
func (r *round) tell() {
	seen := map[*entry]bool{}
	for _, g := range r.untold {
		waiter := g
		g = g.whole()
		if len(g.joiners) > 0 {
			// A seating wipes the record's reason, so the next round tells the rest.
			if seen[g] || r.slots[g] != nil {
				continue
			}
			seen[g], waiter = true, g.firstJoiner()
		}
		if waiter == nil || !waiter.waits() {
			continue
		}
		if reason := r.reason(waiter); reason != g.told {
			g.told, r.Waiting = reason, append(r.Waiting, g.Ref)
		}
	}
	r.untold = slices.Delete(r.untold, 0, len(r.untold))
}
