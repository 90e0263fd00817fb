package fit

import (
	"cmp"
	"slices"
)

// Shortfall is what a request lacks in a capacity, in the domain that comes closest to holding it.
// It is valid until the capacity changes.
type Shortfall struct {
	// Text says what is missing, in numbers.
	Text     string
	capacity *Capacity
	closest  Domain
	// vacated says which nodes the request could use once every gang had gone. Occupants stay.
	now, vacated *Search
	// missing is how many members of each part lack room, taking each part alone.
	missing       Counts
	eachFitsAlone bool

	// The remaining fields are filled in as they are needed. lacking has the resources that are, by node.
	lacking     map[int32][]int
	closedNodes map[ruleDomain]int
	// usable is what the nodes that the request could use have in all.
	usable      []float64
	usableNodes int
}

// Shortfall describes a request that is feasible, but does not fit now.
func (c *Capacity) Shortfall(r *Request) *Shortfall {
	s, vacated := c.Search(r), c.pool.vacated().Search(r)
	closest := s.closestDomain(vacated)
	missing := make(Counts, len(r.min))
	for part := range missing {
		missing[part] = s.Missing(part, closest.Domain)
	}
	return &Shortfall{
		Text:          s.describeShortfall(closest, "now"),
		capacity:      c,
		closest:       closest.Domain,
		now:           s,
		vacated:       vacated,
		missing:       missing,
		eachFitsAlone: closest.missing == 0,
		lacking:       map[int32][]int{},
		closedNodes:   map[ruleDomain]int{},
	}
}

// Missing is how many needed members of a part, taken alone, a domain has no room for.
func (s *Search) Missing(part int, d Domain) int {
	return max(0, s.request.min[part]-s.roomFor(part, d))
}

func (s *Search) roomFor(part int, d Domain) int {
	if s.segmentSize > 0 && len(s.indexes) == 1 {
		return s.roomInWholeSegments(d)
	}
	return s.indexes[part].in(d)
}

// domainShortage is the part that lacks the most room in a domain.
type domainShortage struct {
	Domain
	// part has room for only room members, and missing more are needed. missing is 0 if each part would fit alone.
	part, room, missing int
}

// closestDomain is the domain in which the fewest members lack room. It passes over the domains
// that the request could not use even if they were empty, unless all are such. Of the rest, it prefers
// those that would hold the request once vacated.
func (s *Search) closestDomain(vacated *Search) domainShortage {
	onEmptyPool := s.capacity.pool.empty.Search(s.request)
	var all, largeEnough []domainShortage
	for d := range s.Domains(s.layout.gangLevel) {
		all = append(all, s.shortageIn(d))
		if onEmptyPool.hasRoomForEach(s.request.min, d) {
			largeEnough = append(largeEnough, all[len(all)-1])
		}
	}
	byMissing := func(a, b domainShortage) int { return cmp.Compare(a.missing, b.missing) }
	switch {
	case len(all) == 0:
		return domainShortage{}
	case len(largeEnough) == 0:
		return slices.MinFunc(all, byMissing)
	case len(largeEnough) == 1 || s.capacity.isEmptyPool():
		return slices.MinFunc(largeEnough, byMissing)
	}
	slices.SortStableFunc(largeEnough, byMissing)
	firstUsable := func(in *Search) int {
		return slices.IndexFunc(largeEnough, func(d domainShortage) bool { return s.meetsAffinities(d.Domain) && in.FitsIn(d.Domain) })
	}
	i := firstUsable(vacated)
	if i < 0 && !vacated.capacity.isEmptyPool() {
		i = firstUsable(onEmptyPool)
	}
	return largeEnough[max(0, i)]
}

// meetsAffinities reports whether enough of a domain's nodes, if they were empty, are near the Pods that each part needs.
func (s *Search) meetsAffinities(d Domain) bool {
	for part, shape := range s.request.shapes {
		if !shape.hasAffinity() {
			continue
		}
		room := 0
		for _, node := range s.layout.nodesIn(d) {
			if s.capacity.unmetAffinity(shape.constraints, node) == nil {
				room += s.capacity.pool.empty.roomOn(shape, node)
			}
		}
		if room < s.request.min[part] {
			return false
		}
	}
	return true
}

func (s *Search) shortageIn(d Domain) domainShortage {
	worst := domainShortage{Domain: d}
	for part := range s.indexes {
		room := s.roomFor(part, d)
		if missing := s.request.min[part] - room; missing > worst.missing {
			worst = domainShortage{Domain: d, part: part, room: room, missing: missing}
		}
	}
	return worst
}
