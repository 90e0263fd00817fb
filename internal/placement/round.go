package placement

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Decisions are what one round decided.
type Decisions struct {
	// Placed gangs hold their room from now on.
	Placed []Placement
	// Preemptions are new. Each preemptor's room is held from now on.
	Preemptions []Preemption
	// Waiting gangs have a new reason, which [Engine.Explain] puts into words.
	Waiting []gang.Ref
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
}

// Decide works out what follows from the changes since it was last called.
func (e *Engine) Decide(now time.Time) Decisions {
	r := &round{Engine: e, now: instant(now.UnixNano())}
	e.rounds++
	if e.decidedAt != e.freed {
		r.settleClaims()
		e.gathering = e.head != nil && (e.gathering || !e.fitsNow(e.head.form))
	}
	r.startInOrder()
	r.backfill()
	r.preemptBehindHead()
	r.tell()
	e.decidedAt = e.freed
	return r.Decisions
}

// startInOrder starts gangs from the front of the line until one neither fits
// nor can preempt. That one is the head.
func (r *round) startInOrder() {
	for {
		var g *entry
		for _, k := range r.kinds {
			if k.lasting == nil && k.passedAt != r.rounds && (g == nil || r.inLine(k.inTurn[0], g) < 0) {
				g = k.inTurn[0]
			}
		}
		if g == nil {
			r.setHead(nil)
			return
		}
		switch allowed := r.withinLimits(g); {
		case allowed && r.start(g), r.park(g.kind):
		case !allowed:
			if g.kind.passedAt = r.rounds; !r.hasQuota(g.queue) {
				g.queue.quota = quota{round: r.rounds, gang: g}
				r.untold = append(r.untold, g)
			}
		case !r.preempt(g, false):
			if r.setHead(g); g.queue.limits != nil && !r.hasQuota(g.queue) {
				g.queue.quota = quota{round: r.rounds, gang: g} // or backfill could use its limits up
			}
			return
		}
	}
}

func (e *Engine) setHead(g *entry) {
	if e.head == g {
		return
	}
	e.head, e.gathering = g, false
	for _, q := range e.queues {
		if q.peak, q.trough = q.cost, q.cost; q.gangs == 0 {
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
		if e.close(avoid, -1); len(t.picks) > 0 {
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
	place := gang.Place{Attempt: g.attempt, Slots: slotsOf(g.seats), Lender: lender}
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
	for _, g := range r.untold {
		if g.kind == nil && g.claim == nil {
			continue
		}
		if reason := r.reason(g); reason != g.told {
			g.told, r.Waiting = reason, append(r.Waiting, g.Ref)
		}
	}
	r.untold = slices.Delete(r.untold, 0, len(r.untold))
}
