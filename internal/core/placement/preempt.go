package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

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
		if k.lasting == nil && k != r.head.kind && k.passedAt != r.rounds && k.reach != model.PreemptNone &&
			(k.class > lowest || k.class == lowest && overShare && r.owed(k.queue, k.form)) {
			first = insert(first, k.inTurn[0], r.inLine)
			first = first[:min(len(first), maxPreemptors)]
		}
	}
	for _, g := range first {
		for k := g.kind; k != nil && len(k.inTurn) > 0; {
			g = k.inTurn[0]
			if r.fitsNow(g.form) || r.park(k) || !r.withinLimits(g) || !r.preempt(g, true) {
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
	if len(r.yielding) == 0 || g.reachNow() == model.PreemptNone || g.joining != nil && r.joinerClaims >= maxJoinerClaims {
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
	claim, spent := &Nomination{Gang: g.Ref, Attempt: g.attempt, Generation: g.revision}, r.spending(victims)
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
func (r *round) withdraw(v gang.Victim) bool {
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
	g.seats = slices.DeleteFunc(g.seats, func(s seat) bool { return namesSeat(v, s) || s.extra && g.topology.Segment > 0 })
	for rank := range g.seats {
		g.seats[rank].rank = int32(rank)
	}
	r.hold(g)
	r.Placed[i].Slots = g.slots()
	r.freed++
	return true
}

func describeVictims(by *entry, units []*unit) (victims []gang.Victim) {
	// A gang's own unit comes before its extras', and takes them with it.
	slices.SortFunc(units, func(a, b *unit) int {
		if a.gang != b.gang {
			return byEnd(a.gang, b.gang)
		}
		return cmp.Compare(a.rank, b.rank)
	})
	victims = make([]gang.Victim, 0, len(units))
	for i, u := range units {
		if i == 0 || units[i-1].gang != u.gang {
			why := "whose queue was owed the room"
			if u.gang.class.Value < by.class.Value {
				why = "which has a higher priority class"
			} else if u.gang.lender == by.ID {
				why = "whose reserved room it had borrowed"
			}
			victims = append(victims, gang.Victim{Gang: u.gang.Ref, Input: gang.Preempt{
				Attempt: u.gang.attempt, By: by.ID, Message: "preempted by " + by.Queue + "/" + by.name + ", " + why,
			}})
		} else if len(victims[len(victims)-1].Input.Ranks) == 0 {
			continue
		}
		if v := &victims[len(victims)-1]; u.rank != wholeGang {
			v.Input.Ranks = append(v.Input.Ranks, u.rank)
			if u.gang.pods != nil {
				v.Input.Pods = append(v.Input.Pods, u.gang.pods[u.rank])
			}
		}
	}
	return victims
}
