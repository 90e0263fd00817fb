package fit

import (
	"cmp"
	"slices"
)

// maxTrials bounds the domains of one level in which a placement is tried for its waste.
const maxTrials = 4

// prospect is a domain, and the waste that is expected there.
type prospect struct {
	Domain
	waste waste
	// plainRoom, roomOffGPUs and room add up those of the parts.
	plainRoom, roomOffGPUs, room int
}

// compare puts the least waste first, then the narrowest level, and then the tightest domain.
func (p prospect) compare(other prospect) int {
	if order := p.waste.compare(other.waste); order != 0 {
		return order
	}
	return cmp.Or(other.level-p.level, p.plainRoom-other.plainRoom, p.roomOffGPUs-other.roomOffGPUs, p.room-other.room)
}

// prospectOf reads only the indexes. It takes each part alone, and supposes that there is enough of the best costly room.
func (s *Search) prospectOf(counts Counts, d Domain) prospect {
	p := prospect{Domain: d}
	for part, count := range counts {
		if count == 0 {
			continue
		}
		r := &s.rooms[part]
		plain, offGPUs := r.plain.in(d), r.offGPUs.in(d)
		p.plainRoom += plain
		p.roomOffGPUs += offGPUs
		p.room += r.all.in(d)
		if plain < count {
			p.waste.offPlain += count - plain
			p.waste.onGPUs += max(0, count-offGPUs)
			p.waste.stranded = p.waste.stranded.plus(r.leastStranded(d, count))
		}
	}
	return p
}

// leastStranded estimates what members strand in a domain, if they use up each grade before the next.
func (r *rooms) leastStranded(d Domain, members int) (stranded weight) {
	for _, g := range r.grades {
		here := min(members, g.all.in(d))
		stranded = stranded.plus(g.leastStranded(d, here-g.spare.in(d)))
		members -= here
	}
	return stranded
}

// bestProspects lists the few best domains of a level that have room for each part, in order.
func (s *Search) bestProspects(counts Counts, scope Domain, level int) []prospect {
	best := make([]prospect, 0, maxTrials+1)
	for d := range s.layout.inside(scope, level) {
		if !s.layout.domain(d).labelled || !s.hasRoomForEach(counts, d) {
			continue
		}
		p, i := s.prospectOf(counts, d), len(best)
		for i > 0 && p.compare(best[i-1]) < 0 {
			i--
		}
		if i < maxTrials {
			best = slices.Insert(best, i, p)[:min(len(best)+1, maxTrials)]
		}
	}
	return best
}

// placeWithLeastWaste tries the most promising domains of some levels, and keeps the best placement. It may miss a way to fit.
func (s *Search) placeWithLeastWaste(counts Counts, scope Domain, narrowest, widest int, place placeFunc) bool {
	var prospects []prospect
	for level := narrowest; level >= widest; level-- {
		prospects = append(prospects, s.bestProspects(counts, scope, level)...)
	}
	slices.SortStableFunc(prospects, prospect.compare)

	var best []assignment
	var bestResult prospect
	s.stepsLeft = maxSteps
	for _, p := range prospects {
		if best != nil && p.compare(bestResult) >= 0 {
			break
		}
		t, placed := s.tryPlacing(func() bool { return place(counts, p.Domain) })
		p.waste = t.waste
		if placed && (best == nil || p.compare(bestResult) < 0) {
			best, bestResult = t.assignments, p
		}
	}
	s.assignAll(best)
	return best != nil
}

// leastWasteFirst sorts domains of one level that have room for each part.
func (s *Search) leastWasteFirst(counts Counts, domains []Domain) []Domain {
	prospects := make([]prospect, len(domains))
	for i, d := range domains {
		prospects[i] = s.prospectOf(counts, d)
	}
	slices.SortStableFunc(prospects, prospect.compare)
	for i, p := range prospects {
		domains[i] = p.Domain
	}
	return domains
}
