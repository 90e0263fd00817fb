package fit

import (
	"cmp"
	"slices"
)

// pack is a placeFunc that ignores groups and segments. The domain must have room for each part, taken alone.
func (s *Search) pack(counts Counts, d Domain) bool {
	if s.request.hasSpread && !s.capacity.isEmptyPool() {
		return s.placeEvenly(counts, d)
	}
	if len(counts) == 1 {
		s.fill(0, d, counts[0])
		return true
	}
	if s.isSparing() {
		placed := s.packOnBetterNodes(counts, d)
		if placed {
			return true
		}
	}
	return s.packMixed(counts, d)
}

// packOnBetterNodes searches the plain nodes alone, and then those without GPUs.
// Filling them part by part could leave one part over, for worse nodes.
func (s *Search) packOnBetterNodes(counts Counts, d Domain) bool {
	var plain, offGPUs []*roomIndex
	for _, r := range s.rooms {
		plain, offGPUs = append(plain, r.plain), append(offGPUs, r.offGPUs)
	}
	placed := s.packWithin(plain, counts, d)
	if placed || slices.Equal(offGPUs, plain) || slices.Equal(offGPUs, s.indexes) {
		return placed
	}
	return s.packWithin(offGPUs, counts, d)
}

// packWithin uses only the room that the indexes count, which are by part.
func (s *Search) packWithin(indexes []*roomIndex, counts Counts, d Domain) bool {
	all, stepsLeft := s.indexes, s.stepsLeft
	defer func() { s.indexes, s.stepsLeft = all, stepsLeft }()
	s.indexes = indexes
	if !s.hasRoomForEach(counts, d) {
		return false
	}
	return s.packMixed(counts, d)
}

func (s *Search) packMixed(counts Counts, d Domain) bool {
	parts := leastRoomFirst(counts, func(part int) int { return s.indexes[part].in(d) })
	if s.isSparing() {
		slices.SortStableFunc(parts, s.usersFirst)
	}
	placed := s.allOrNothing(func() bool { return s.fillInOrder(counts, parts, d) })
	if placed {
		return true
	}
	return s.packExhaustively(counts, parts, d, nil)
}

// leastRoomFirst lists the parts that have members. Those with the least choice go first, so that little needs undoing.
func leastRoomFirst(counts Counts, room func(part int) int) (parts []int) {
	for part, count := range counts {
		if count > 0 {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(a, b int) int { return cmp.Compare(room(a), room(b)) })
	return parts
}

func (s *Search) fillInOrder(counts Counts, parts []int, d Domain) bool {
	for _, part := range parts {
		if s.indexes[part].in(d) < counts[part] {
			return false
		}
		s.fill(part, d, counts[part])
	}
	return true
}

// packing is a search of every way to share some nodes out among the parts.
type packing struct {
	*Search
	counts Counts
	// parts are in the order in which they are placed.
	parts []int
	nodes []int32
	// within, unless it is nil, has by part the domain that the part must keep to.
	within []Domain
}

func (p *packing) mayUse(part int, node int32) bool {
	return p.within == nil || p.layout.around(node, p.within[part].level) == p.within[part]
}

func (p *packing) roomOn(part int, node int32) int {
	if !p.mayUse(part, node) {
		return 0
	}
	return p.indexes[part].roomOn(node)
}

// packExhaustively tries every way to share the domain's nodes out, until the steps run out.
func (s *Search) packExhaustively(counts Counts, parts []int, d Domain, within []Domain) bool {
	if s.stepsLeft < 0 {
		s.gaveUp = true
		return false
	}
	for _, part := range parts {
		s.indexes[part].sync()
	}
	p := packing{Search: s, counts: counts, parts: parts, within: within}
	p.nodes = slices.DeleteFunc(s.layout.nodesIn(d), func(node int32) bool {
		return !slices.ContainsFunc(parts, func(part int) bool { return s.indexes[part].byNode[node] > 0 && p.mayUse(part, node) })
	})
	if !p.nodesHaveEnoughInAll() {
		return false
	}
	return p.placeParts(0)
}

func (p *packing) nodesHaveEnoughInAll() bool {
	missing := make([]float64, len(p.request.minAmounts))
	for _, part := range p.parts {
		for r, amount := range p.request.shapes[part].amounts {
			missing[r] += float64(amount) * float64(p.counts[part])
		}
	}
	for _, node := range p.nodes {
		for r, free := range p.capacity.freeOn(node) {
			missing[r] -= float64(max(free, 0))
		}
	}
	return slices.Max(missing) <= 0
}

// placeParts places parts[i] and all that follow it.
func (p *packing) placeParts(i int) bool {
	if i == len(p.parts) {
		return true
	}
	const nodesPerStep = 8
	p.stepsLeft -= len(p.nodes) / nodesPerStep
	room := 0
	for _, node := range p.nodes {
		room += p.roomOn(p.parts[i], node)
	}
	return p.placeRest(remainder{partIndex: i, members: p.counts[p.parts[i]], nodes: p.nodes, room: room})
}

// remainder is the members of one part that are still to be placed, the nodes that are left for them, and the room on those nodes.
type remainder struct {
	partIndex int
	members   int
	nodes     []int32
	room      int
}

// placeRest places the remainder of a part, and then the parts that follow it.
func (p *packing) placeRest(rest remainder) bool {
	if rest.members == 0 {
		return p.placeParts(rest.partIndex + 1)
	}
	lastFailed := int32(-1)
	for rest.room >= rest.members && len(rest.nodes) > 0 {
		node := rest.nodes[0]
		roomHere := p.roomOn(p.parts[rest.partIndex], node)
		rest.nodes = rest.nodes[1:]
		rest.room -= roomHere
		wouldFailToo := roomHere > 0 && lastFailed >= 0 && p.areInterchangeable(lastFailed, node)
		if roomHere == 0 || wouldFailToo {
			continue
		}
		placed, outOfSteps := p.placeStartingOn(node, roomHere, rest)
		if placed || outOfSteps {
			return placed
		}
		lastFailed = node
	}
	return false
}

// placeStartingOn fills a node and places the rest after it. If that fails, it tries with fewer members on the node.
func (p *packing) placeStartingOn(node int32, roomHere int, rest remainder) (placed, outOfSteps bool) {
	for count := min(rest.members, roomHere); count > 0 && count+rest.room >= rest.members; count-- {
		after := rest
		after.members -= count
		placed = p.allOrNothing(func() bool {
			p.assign(p.parts[rest.partIndex], node, count)
			return p.placeRest(after)
		})
		if placed {
			return true, false
		}
		p.stepsLeft--
		if p.stepsLeft < 0 {
			p.gaveUp = true
			return false, true
		}
	}
	return false, false
}

// areInterchangeable reports whether two nodes could swap whatever is put on them.
func (p *packing) areInterchangeable(a, b int32) bool {
	tellsApart := func(shape *Shape) bool {
		return shape.allows(a) != shape.allows(b) || !p.capacity.rulesTreatAlike(shape.constraints, a, b)
	}
	isConfinedToOne := func(part int) bool { return p.mayUse(part, a) != p.mayUse(part, b) }
	return slices.Equal(p.capacity.freeOn(a), p.capacity.freeOn(b)) &&
		!slices.ContainsFunc(p.request.shapes, tellsApart) && !slices.ContainsFunc(p.parts, isConfinedToOne)
}
