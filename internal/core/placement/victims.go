package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// hunt is a search for one gang's victims. It frees units on the present plane to
// see what that gives, and always books them again.
type hunt struct {
	*trial
	engine *Engine
	// staying is what each queue holds, less what is leaving anyway.
	staying map[*queue][]int64
	ledger  *ledger
}

// findVictims returns the least that must go for g to start, and its nodes then.
// It returns no picks if nothing would do, or if waiting is enough.
func (e *Engine) findVictims(g *entry) (victims []*unit, picks []pick) {
	units := e.units(g)
	if len(units) == 0 {
		return nil, nil
	}
	h := hunt{trial: e.present.try(g.form), engine: e, staying: map[*queue][]int64{}, ledger: e.newLedger()}
	for _, u := range units {
		if u.tier == leavingAnyway {
			addSeats(h.held(h.staying, u.gang.queue), u.seats, -1)
		}
	}
	units = h.rank(units)
	for level := h.layout.single; level >= h.layout.top && victims == nil; level-- {
		for d, here := range h.byDomain(units, level) {
			if found := h.gentlest(here, domain{level, d}); found != nil && (victims == nil || h.lessHarm(found, victims)) {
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
		tally[q] = slices.Clone(h.staying[q])
		if tally[q] == nil {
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
	h.free(units, -1)
	if !possible {
		return nil
	}

	for _, u := range units {
		u.price = math.Inf(1)
		for _, s := range u.seats {
			// Parts that each fit a node alone may still need it cleared to fit together.
			// And a Pod's marks may close other nodes than its own.
			if node := s.node.index; gain[node] > 0 || node >= 0 && len(h.form.shapes) > 1 || h.form.avoided(s.shape.marks()) != nil {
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

// byDomain lists, for each of a level's domains, the units that have a seat in it
// or keep the gang off one of its nodes.
func (h *hunt) byDomain(units []*unit, level int) [][]*unit {
	lists := make([][]*unit, len(h.layout.levels[level].labelled))
	add := func(u *unit, node int) {
		if d := h.layout.around(node, level); d >= 0 && (len(lists[d]) == 0 || lists[d][len(lists[d])-1] != u) {
			lists[d] = append(lists[d], u)
		}
	}
	for _, u := range units {
		for _, s := range u.seats {
			add(u, s.node.index)
			for _, r := range h.form.avoided(s.shape.marks()) {
				if d := r.domain(s.node); d >= 0 {
					for _, node := range r.nodes[d] {
						add(u, node)
					}
				}
			}
		}
	}
	return lists
}

// maxRetries bounds the other starts that are tried for victims that break a budget.
const maxRetries = 8

// gentlest is least, but tries again if that breaks a budget: the first units may
// have used it up, where one that was put off would have done without them.
func (h *hunt) gentlest(units []*unit, d domain) []*unit {
	best, putOff := h.least(units, d)
	for _, first := range putOff[:min(len(putOff), maxRetries)] {
		if h.ledger.count(best) == 0 {
			break
		}
		others := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u == first })
		if found, _ := h.least(slices.Insert(others, 0, first), d); found != nil && h.lessHarm(found, best) {
			best = found
		}
	}
	return best
}

// least takes units in order until the gang fits in the domain, putting off those
// that would break a budget until no other is left.
func (h *hunt) least(units []*unit, d domain) (needed, putOff []*unit) {
	if len(units) == 0 {
		return nil, nil
	}
	var taken []*unit
	tally, fits := map[*queue][]int64{}, false
	take := func(u *unit, force bool) {
		switch q := u.gang.queue; {
		case u.forShare && dominant(h.inventory, h.held(tally, q))/q.weight <= h.engine.fairCost(q):
			return
		case !force && !h.ledger.spend(u, false):
			putOff = append(putOff, u)
			return
		case u.forShare:
			addSeats(tally[q], u.seats, -1)
		}
		h.bookSeats(u.seats, -1)
		taken, fits = append(taken, u), h.fitsWithin(d)
	}
	h.ledger.reset()
	for i := 0; i < len(units) && !fits; i++ {
		take(units[i], false)
	}
	for i := 0; i < len(putOff) && !fits; i++ {
		take(putOff[i], true)
	}
	if !fits {
		h.free(taken, -1)
		return nil, nil
	}
	return h.spare(taken, d), putOff
}

// spare books freed units again, the most harmful first, and returns those that the gang cannot do without.
func (h *hunt) spare(taken []*unit, d domain) (needed []*unit) {
	// Extras come before whole gangs, so by their turn it is known which gangs go.
	going := map[*entry]bool{}
	for _, u := range slices.Backward(taken) {
		h.bookSeats(u.seats, 1)
		if going[u.gang] || !h.fitsWithin(d) {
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

// lessHarm compares sets of victims by how far they break budgets, then by the
// worst tier that they reach, then by size.
func (h *hunt) lessHarm(a, b []*unit) bool {
	if overA, overB := h.ledger.count(a), h.ledger.count(b); overA != overB {
		return overA < overB
	}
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
