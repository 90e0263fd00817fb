package placement

import (
	"cmp"
	"maps"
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
		if forShare && (key.class > g.class.Value || key.queue == g.queue || !owed || !e.overShare(key.queue)) {
			continue
		}
		for victim := range gangs {
			units = appendUnits(units, victim, forShare)
		}
	}
	if len(units) == 0 {
		return nil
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

func appendUnits(units []*unit, g *entry, forShare bool) []*unit {
	whole := &unit{gang: g, rank: wholeGang, tier: int64(g.class.Value), forShare: forShare}
	for i, s := range g.seats {
		whole.size += s.shape.size
		switch {
		case g.leaving[s.rank]:
			units = append(units, &unit{gang: g, rank: int(s.rank), seats: g.seats[i : i+1], tier: leavingAnyway})
		case s.extra:
			units = append(units, &unit{gang: g, rank: int(s.rank), seats: g.seats[i : i+1], tier: anExtra, size: s.shape.size, forShare: forShare})
		default:
			whole.seats = append(whole.seats, s)
		}
	}
	if g.class.Preemptible && len(whole.seats) > 0 {
		units = append(units, whole)
	}
	return units
}

// hunt is a search for one gang's victims. It frees units on the present plane to
// see what that gives, and always books them again.
type hunt struct {
	*trial
	engine *Engine
	// staying is what each queue holds, less what is leaving anyway.
	staying map[*queue][]int64
}

// findVictims returns the least that must go for g to start, and its nodes then.
// It returns no picks if nothing would do, or if waiting is enough.
func (e *Engine) findVictims(g *entry) (victims []*unit, picks []pick) {
	units := e.units(g)
	if len(units) == 0 {
		return nil, nil
	}
	h := hunt{trial: e.present.try(g.form), engine: e, staying: map[*queue][]int64{}}
	for _, u := range units {
		if u.tier == leavingAnyway {
			addSeats(h.held(h.staying, u.gang.queue), u.seats, -1)
		}
	}
	units = h.rank(units)
	for level := h.layout.single; level >= h.layout.top && victims == nil; level-- {
		for d, here := range h.byDomain(units, level) {
			if found := h.least(here, domain{level, d}); found != nil && (victims == nil || lessHarm(found, victims)) {
				victims = found
			}
		}
	}
	if !slices.ContainsFunc(victims, func(u *unit) bool { return u.tier != leavingAnyway }) {
		return nil, nil
	}
	h.free(victims, 1)
	picks = e.choose(g, g.form.least)
	h.free(victims, -1)
	return victims, picks
}

func (h *hunt) free(units []*unit, sign int) {
	for _, u := range units {
		h.bookSeats(u.seats, -sign)
	}
}

func (h *hunt) held(tally map[*queue][]int64, q *queue) []int64 {
	if tally[q] == nil {
		if tally[q] = slices.Clone(h.staying[q]); tally[q] == nil {
			tally[q] = slices.Clone(q.held)
		}
	}
	return tally[q]
}

// rank drops the units that give the gang nothing, and sorts the rest: the least
// harm first, and then by node, so that one is cleared before the next is begun.
func (h *hunt) rank(units []*unit) []*unit {
	// The sums below must not depend on the order of a map.
	slices.SortFunc(units, func(a, b *unit) int {
		if a.gang != b.gang {
			return byEnd(b.gang, a.gang)
		}
		return cmp.Compare(b.rank, a.rank)
	})
	cost := map[int]float64{}
	for _, u := range units {
		for _, s := range u.seats {
			cost[s.node.index] += u.size
		}
	}
	delete(cost, -1)
	gain := make(map[int]int, len(cost))
	tally := func(sign int) {
		for node := range maps.Keys(cost) {
			for _, s := range h.form.shapes {
				gain[node] += sign * h.holds(s, node)
			}
		}
	}
	tally(-1)
	h.free(units, 1)
	tally(1)
	possible := h.fits()
	if h.free(units, -1); !possible {
		return nil
	}

	for _, u := range units {
		u.price = math.Inf(1)
		for _, s := range u.seats {
			// Parts that each fit a node alone may still need it cleared to fit together.
			if node := s.node.index; gain[node] > 0 || node >= 0 && len(h.form.shapes) > 1 {
				if price := cost[node] / (float64(gain[node]) + slack); price < u.price {
					u.price, u.node = price, node
				}
			}
		}
	}
	units = slices.DeleteFunc(units, func(u *unit) bool { return math.IsInf(u.price, 1) })
	slices.SortStableFunc(units, func(a, b *unit) int {
		switch {
		case a.tier != b.tier:
			return cmp.Compare(a.tier, b.tier)
		case a.price != b.price:
			return cmp.Compare(a.price, b.price)
		case a.node != b.node:
			return cmp.Compare(b.node, a.node)
		}
		return cmp.Compare(a.size, b.size)
	})
	return units
}

// byDomain lists, for each of a level's domains, the units with a seat in it.
func (h *hunt) byDomain(units []*unit, level int) [][]*unit {
	lists := make([][]*unit, len(h.layout.levels[level].labelled))
	for _, u := range units {
		for _, s := range u.seats {
			if d := h.layout.around(s.node.index, level); d >= 0 && (len(lists[d]) == 0 || lists[d][len(lists[d])-1] != u) {
				lists[d] = append(lists[d], u)
			}
		}
	}
	return lists
}

// least takes units in order until the gang fits in the domain, and then spares
// each that it can do without, the most harmful first.
func (h *hunt) least(units []*unit, d domain) (taken []*unit) {
	if len(units) == 0 {
		return nil
	}
	tally, fits := map[*queue][]int64{}, false
	for i := 0; i < len(units) && !fits; i++ {
		u := units[i]
		if q := u.gang.queue; u.forShare {
			if dominant(h.inventory, h.held(tally, q))/q.weight <= h.engine.fairCost(q) {
				continue
			}
			addSeats(tally[q], u.seats, -1)
		}
		h.bookSeats(u.seats, -1)
		taken, fits = append(taken, u), h.fitsWithin(d)
	}
	if !fits {
		h.free(taken, -1)
		return nil
	}

	// Extras come before whole gangs, so by their turn it is known which gangs go.
	var needed []*unit
	going := map[*entry]bool{}
	for _, u := range slices.Backward(taken) {
		if h.bookSeats(u.seats, 1); going[u.gang] || !h.fitsWithin(d) {
			h.bookSeats(u.seats, -1)
			needed, going[u.gang] = append(needed, u), going[u.gang] || u.rank == wholeGang
		}
	}
	h.free(needed, -1)
	return needed
}

func (h *hunt) fitsWithin(d domain) bool {
	h.budget = searchBudget / 100 // it is asked once for each unit
	return h.fitsIn(d)
}

// lessHarm compares sets of victims by the worst tier that they reach, then by size.
func lessHarm(a, b []*unit) bool {
	harm := func(units []*unit) (tier int64, size float64) {
		tier = leavingAnyway
		for _, u := range units {
			tier, size = max(tier, u.tier), size+u.size
		}
		return tier, size
	}
	tierA, sizeA := harm(a)
	tierB, sizeB := harm(b)
	return tierA < tierB || tierA == tierB && sizeA < sizeB-slack
}
