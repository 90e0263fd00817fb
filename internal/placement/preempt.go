package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Preemption is a gang's claim on room that others still hold. It is placed once
// they are gone, and chooses no more victims meanwhile.
type Preemption struct {
	Gang     gang.Ref `json:"gang"`
	Attempt  int      `json:"attempt"`
	Revision int      `json:"revision,omitempty"`
	// Joiner is the Pod's UID, if the claim is one joiner's.
	Joiner  string      `json:"joiner,omitempty"`
	Slots   []gang.Slot `json:"slots"`
	Victims []Victim    `json:"victims"`
	// Awaited members are being deleted already. Their inputs only name them, and must not be applied.
	Awaited []Victim `json:"awaited,omitempty"`
}

// Victim is a gang that must go, or some of whose extras must. The input for one
// that is stopping anyway does not apply.
type Victim struct {
	Gang  gang.Ref     `json:"gang"`
	Input gang.Preempt `json:"input"`
}

// Claims are the preemptions that have not yet ended in a placement.
func (e *Engine) Claims() (claims []Preemption) {
	for _, g := range e.claims {
		claims = append(claims, *g.claim)
	}
	return claims
}

// Restore takes up an earlier engine's claim, once the gangs are set. It reports
// whether the preemptor is still waiting for it.
func (e *Engine) Restore(p Preemption) bool {
	g := e.gangs[p.Gang.ID]
	if g != nil && p.Joiner != "" {
		g = g.joiner(p.Joiner)
	}
	if g == nil || g.kind == nil || g.attempt != p.Attempt || g.revision != p.Revision {
		return false
	}
	e.dequeue(g)
	g.holding = holding{claim: &p, end: never}
	for rank, slot := range p.Slots {
		g.seats = append(g.seats, e.seat(g, rank, slot))
	}
	e.hold(g)
	e.freed++ // its victims may be gone already
	e.claim(g)
	return true
}

// claim notes the claim of a gang that has its seats, and that its victims are going.
func (e *Engine) claim(g *entry) {
	e.claims, e.untold = append(e.claims, g), append(e.untold, g)
	for _, v := range g.claim.Victims {
		victim := e.holder(v)
		if victim == nil {
			continue
		}
		for _, rank := range v.Input.Ranks {
			victim.markLeaving(int32(rank))
		}
		if len(v.Input.Ranks) == 0 {
			e.release(victim)
			victim.end = soon
			e.hold(victim)
			e.dropJoiners(victim, true)
		}
	}
}

func (g *entry) markLeaving(rank int32) {
	if g.leaving == nil {
		g.leaving = map[int32]bool{}
	}
	g.leaving[rank] = true
}

func (e *Engine) holder(v Victim) *entry {
	if g := e.gangs[v.Gang.ID]; g != nil && g.attempt == v.Input.Attempt && g.holds() {
		return g
	}
	return nil
}

// remaining lists the gangs that still have some of what must go.
func (e *Engine) remaining(p *Preemption) (gangs []*entry) {
	for i, v := range slices.Concat(p.Victims, p.Awaited) {
		g := e.holder(v)
		if g == nil || i >= len(p.Victims) && slices.Contains(gangs, g) {
			continue
		}
		if len(v.Input.Ranks) == 0 || slices.ContainsFunc(g.seats, func(s seat) bool { return v.names(s) && (s.going || g.leaving[s.rank]) }) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}

func (v Victim) names(s seat) bool {
	_, named := slices.BinarySearch(v.Input.Ranks, int(s.rank))
	return named
}

// settleClaims places each preemptor that now fits, wherever that is. One whose
// victims are gone and that still does not fit has lost a node, and goes back in line.
func (r *round) settleClaims() {
	for _, g := range slices.Clone(r.claims) {
		r.release(g)
		want := g.form.least
		if r.head == nil {
			want = r.allowance(g)
		}
		picks := r.choose(g, want)
		r.hold(g)
		if picks != nil {
			r.vacate(g)
			r.place(g, picks, "")
		} else if r.remaining(g.claim) == nil {
			r.vacate(g)
			r.enqueue(g)
		}
	}
}

const (
	// maxPreemptors bounds the gangs behind the head that look for victims in a round.
	maxPreemptors = 8
	// maxJoinerClaims bounds those of one round, since each costs a pass over all that could be preempted.
	maxJoinerClaims = 16
)

// preemptBehindHead keeps a head that preemption cannot help from holding up
// those that it can.
func (r *round) preemptBehindHead() {
	if r.head == nil || len(r.yielding) == 0 {
		return
	}
	lowest, overShare := int32(math.MaxInt32), false
	for key := range r.yielding {
		lowest, overShare = min(lowest, key.class), overShare || !key.firm && r.overShare(key.queue)
	}
	var first []*entry
	for _, k := range r.kinds {
		if k.lasting == nil && k != r.head.kind && k.passedAt != r.rounds && k.reach != gang.ReachNone &&
			(k.class > lowest || k.class == lowest && overShare && r.owed(k.queue, k.form)) {
			first = insert(first, k.inTurn[0], r.inLine)
			first = first[:min(len(first), maxPreemptors)]
		}
	}
	for _, g := range first {
		for k := g.kind; k != nil && len(k.inTurn) > 0; {
			if g = k.inTurn[0]; r.fitsNow(g.form) || r.park(k) || !r.withinLimits(g) || !r.preempt(g, true) {
				break
			}
		}
	}
}

// victimSearch is the circumstances of a search that found none.
type victimSearch struct {
	gang    *entry
	freed   int
	fairSum float64
}

// preempt claims room for a gang that does not fit, if taking it from others
// would let it start.
func (r *round) preempt(g *entry, behindHead bool) bool {
	if len(r.yielding) == 0 || g.reach == gang.ReachNone || g.joining != nil && r.joinerClaims >= maxJoinerClaims {
		return false
	}
	search := victimSearch{g, r.freed, r.fairSum()}
	if g.kind.noVictims == search {
		return false
	}
	victims, picks := r.findVictims(g)
	if picks == nil {
		if !r.placedAnchor { // such a one is spared for this round only
			g.kind.noVictims = search
		}
		return false
	}
	if behindHead {
		if f := r.reservation(); f != nil && !r.endsBy(g, f.due) && !f.spares(g.form, picks) {
			return false
		}
	}
	claim, spent := &Preemption{Gang: g.Ref, Attempt: g.attempt, Revision: g.revision}, r.spending(victims)
	claim.Awaited = describeVictims(g, slices.DeleteFunc(slices.Clone(victims), func(u *unit) bool { return !u.awaited }))
	claim.Victims = slices.DeleteFunc(describeVictims(g, slices.DeleteFunc(victims, func(u *unit) bool { return u.awaited })), r.withdraw)
	if g.joining != nil {
		claim.Joiner = g.UID
		r.joinerClaims++
	}
	if len(claim.Victims)+len(claim.Awaited) == 0 {
		r.place(g, picks, "")
		return true
	}
	r.seatGang(g, picks, holding{claim: claim, spent: spent})
	claim.Slots = g.slots()
	r.claim(g)
	r.Preemptions = append(r.Preemptions, *claim)
	return true
}

// withdraw takes back what this very round gave a victim, so that nothing is
// started only to be stopped. It reports whether the victim was such a one.
func (r *round) withdraw(v Victim) bool {
	g := r.gangs[v.Gang.ID]
	if g.round != r.rounds {
		return false
	}
	i := slices.IndexFunc(r.Placed, func(p Placement) bool { return p.Gang == v.Gang })
	if len(v.Input.Ranks) == 0 {
		r.Placed = slices.Delete(r.Placed, i, i+1)
		r.vacate(g)
		r.enqueue(g)
		return true
	}
	r.release(g)
	g.seats = slices.DeleteFunc(g.seats, func(s seat) bool { return v.names(s) || s.extra && g.topology.Segment > 0 })
	for rank := range g.seats {
		g.seats[rank].rank = int32(rank)
	}
	r.hold(g)
	r.Placed[i].Slots = g.slots()
	r.freed++
	return true
}

func describeVictims(by *entry, units []*unit) (victims []Victim) {
	// A gang's own unit comes before its extras', and takes them with it.
	slices.SortFunc(units, func(a, b *unit) int {
		if a.gang != b.gang {
			return byEnd(a.gang, b.gang)
		}
		return cmp.Compare(a.rank, b.rank)
	})
	victims = make([]Victim, 0, len(units))
	for i, u := range units {
		if i == 0 || units[i-1].gang != u.gang {
			why := "whose queue was owed the room"
			if u.gang.class.Value < by.class.Value {
				why = "which has a higher priority class"
			} else if u.gang.lender == by.ID {
				why = "whose reserved room it had borrowed"
			}
			victims = append(victims, Victim{Gang: u.gang.Ref, Input: gang.Preempt{
				Attempt: u.gang.attempt, By: by.ID, Message: "preempted by " + by.Queue + "/" + by.name + ", " + why,
			}})
		} else if len(victims[len(victims)-1].Input.Ranks) == 0 {
			continue
		}
		if input := &victims[len(victims)-1].Input; u.rank != wholeGang {
			input.Ranks = append(input.Ranks, u.rank)
		}
	}
	return victims
}
