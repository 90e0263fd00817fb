package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Nomination is a gang's claim on room that others still hold. It is placed once
// they are gone, and chooses no more victims meanwhile.
type Nomination struct {
	Gang       gang.Ref `json:"gang"`
	Attempt    int      `json:"attempt"`
	Generation int      `json:"generation,omitempty"`
	// Joiner is the Pod's UID, if the claim is one joiner's.
	Joiner  string        `json:"joiner,omitempty"`
	Slots   []gang.Slot   `json:"slots"`
	Victims []gang.Victim `json:"victims"`
	// Awaited members are being deleted already. Their inputs only name them, and must not be applied.
	Awaited []gang.Victim `json:"awaited,omitempty"`
}

// Nominations are the preemptions that have not yet ended in a placement.
func (e *Engine) Nominations() (claims []Nomination) {
	for _, g := range e.claims {
		claims = append(claims, *g.claim)
	}
	return claims
}

// Restore takes up an earlier engine's claim, once the gangs are set. It reports
// whether the preemptor is still waiting for it.
func (e *Engine) Restore(p Nomination) bool {
	g := e.gangs[p.Gang.ID]
	if g != nil && p.Joiner != "" {
		g = g.joiner(p.Joiner)
	}
	if g == nil || g.kind == nil || g.attempt != p.Attempt || g.revision != p.Generation {
		return false
	}
	e.dequeue(g)
	p.Victims = e.current(p.Victims)
	g.holding = holding{claim: &p, end: never}
	for rank, slot := range p.Slots {
		g.seats = append(g.seats, e.seat(g, rank, slot))
	}
	e.hold(g)
	e.freed++ // its victims may be gone already
	e.claim(g)
	return true
}

// current drops from victims the ranks that have passed to other Pods, or become
// needed, since they were chosen. Preempting such a one could stop its whole gang.
func (e *Engine) current(victims []gang.Victim) (current []gang.Victim) {
	for _, v := range victims {
		if g := e.holder(v); g != nil && v.Input.Pods != nil {
			was := v
			v.Input.Ranks, v.Input.Pods = nil, nil
			for _, s := range g.seats {
				if i, named := slices.BinarySearch(was.Input.Ranks, int(s.rank)); named && s.extra && was.Input.Pods[i] == g.pods[s.rank] {
					v.Input.Ranks, v.Input.Pods = append(v.Input.Ranks, int(s.rank)), append(v.Input.Pods, was.Input.Pods[i])
				}
			}
			if v.Input.Pods == nil {
				continue
			}
		}
		current = append(current, v)
	}
	return current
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

func (e *Engine) holder(v gang.Victim) *entry {
	if g := e.gangs[v.Gang.ID]; g != nil && g.attempt == v.Input.Attempt && g.holds() {
		return g
	}
	return nil
}

// remaining lists the gangs that still have some of what must go.
func (e *Engine) remaining(p *Nomination) (gangs []*entry) {
	for i, v := range slices.Concat(p.Victims, p.Awaited) {
		g := e.holder(v)
		if g == nil || i >= len(p.Victims) && slices.Contains(gangs, g) {
			continue
		}
		if len(v.Input.Ranks) == 0 || slices.ContainsFunc(g.seats, func(s seat) bool { return namesSeat(v, s) && (s.going || g.leaving[s.rank]) }) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}

func namesSeat(v gang.Victim, s seat) bool {
	_, named := slices.BinarySearch(v.Input.Ranks, int(s.rank))
	return named
}

// inTheWay lists the gangs that a preemptor waits for: its victims, and then those of any
// claim that shares a node with its own, which is booked for both them and their preemptor.
func (e *Engine) inTheWay(g *entry) []*entry {
	gangs := e.remaining(g.claim)
	for i := 0; gangs == nil && i < len(e.claims); i++ {
		if slices.ContainsFunc(e.claims[i].seats, func(theirs seat) bool {
			return slices.ContainsFunc(g.seats, func(s seat) bool { return s.node == theirs.node })
		}) {
			gangs = e.remaining(e.claims[i].claim)
		}
	}
	return gangs
}

// settleClaims places each preemptor that now fits, wherever that is. One with
// nobody in its way that still does not fit has lost a node, and goes back in line.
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
		} else if r.inTheWay(g) == nil {
			r.vacate(g)
			r.enqueue(g)
		}
	}
}
