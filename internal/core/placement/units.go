package placement

import (
	"math"
	"slices"
)

const wholeGang = -1

// The tiers of harm, below those of whole gangs, which are their classes' values.
const (
	leavingAnyway = math.MinInt64 + iota
	anExtra
)

// unit is what can be preempted in one piece: an extra, or a gang's needed members.
type unit struct {
	gang  *entry
	rank  int // of the extra, or wholeGang
	seats []seat
	tier  int64
	size  float64 // of what would stop
	// forShare marks one that may be taken only while its queue is over its share.
	forShare bool
	// awaited marks one that is leaving by itself, and must not be told to.
	awaited bool
	// price is the least that it costs to make room for one member on any of its
	// nodes, and node is that node.
	price float64
	node  int
}

// units lists what g may take, and what is leaving anyway and that nobody has claimed.
func (e *Engine) units(g *entry) (units []*unit) {
	owed := e.owed(g.queue, g.form)
	for key, gangs := range e.yielding {
		forShare := !key.yieldsTo(g)
		if forShare && (key.firm || key.class > g.class.Value || key.queue == g.queue || !owed || !e.overShare(key.queue)) {
			continue
		}
		for victim := range gangs {
			if len(e.rules) == 0 || !e.leanedOn(victim, g) {
				units = appendUnits(units, victim, g, forShare)
			}
		}
	}
	if len(units) == 0 {
		return nil
	}
	for other := range e.shrinking {
		for i, s := range other.seats {
			if !other.stopping() && other.givesUp(s, g) {
				units = append(units, &unit{gang: other, rank: int(s.rank), seats: other.seats[i : i+1], tier: leavingAnyway, awaited: true})
			}
		}
	}
	for _, other := range e.holders {
		if !other.stopping() {
			break
		}
		// Where a claim overlaps it, the node stays full without it.
		units = append(units, &unit{gang: other, rank: wholeGang, seats: other.seats, tier: leavingAnyway})
	}
	return units
}

// leanedOn reports whether a holder must stay for an affinity: that of the preemptor,
// or of a gang that this round may have placed beside it.
func (e *Engine) leanedOn(g, by *entry) bool {
	return slices.ContainsFunc(g.seats, by.form.leansOn) || g.round == e.rounds && slices.ContainsFunc(g.seats, seat.anchors)
}

// givesUp reports whether a seat's Pod is being deleted, and its room will then be there for another.
func (g *entry) givesUp(s seat, to *entry) bool {
	return s.going && (s.extra || !g.keepsGaps || to.replaces() && to.parent == g && to.Rank == int(s.rank))
}

func appendUnits(units []*unit, g, by *entry, forShare bool) []*unit {
	whole := &unit{gang: g, rank: wholeGang, tier: int64(g.class.Value), forShare: forShare}
	for i, s := range g.seats {
		whole.size += s.shape.size
		switch {
		case g.givesUp(s, by): // it is listed whoever may preempt it
		case g.leaving[s.rank]:
			units = append(units, &unit{gang: g, rank: int(s.rank), seats: g.seats[i : i+1], tier: leavingAnyway})
		case s.extra:
			units = append(units, &unit{gang: g, rank: int(s.rank), seats: g.seats[i : i+1], tier: anExtra, size: s.shape.size, forShare: forShare})
		default:
			whole.seats = append(whole.seats, s)
		}
	}
	if g.stoppable() && len(whole.seats) > 0 {
		units = append(units, whole)
	}
	return units
}
