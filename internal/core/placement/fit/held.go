package fit

// Held is how much of what the request lacks these members hold, on the nodes that it could use in the closest domain.
// It is the largest fraction of those nodes' total of any one resource, or of their number for the nodes that the
// members' Pods keep it off. So a node's 8 GPUs count for more than a few of its many CPUs.
func (s *Shortfall) Held(members []Member) float64 {
	held := holding{Shortfall: s}
	for i := range members {
		held.add(members[i].Node, &members[i].Shape.footprint)
	}
	return held.largestFraction()
}

// IsCausedByOccupants reports whether the pool's occupants hold anything that the request lacks, as for [Shortfall.Held].
func (s *Shortfall) IsCausedByOccupants() bool {
	// Here a node counts even if its occupants leave no room on it.
	ifTheyWent := *s
	ifTheyWent.vacated = s.capacity.pool.empty.Search(s.now.request)
	ifTheyWent.lacking, ifTheyWent.closedNodes = map[int32][]int{}, map[ruleDomain]int{}
	held := holding{Shortfall: &ifTheyWent}
	for n := range s.capacity.pool.occupants.nodes {
		held.add(n, n.occupancy.booked)
		if held.amounts != nil || held.closed != nil {
			return true
		}
	}
	return false
}

// ruleDomain is one domain of a Pod rule.
type ruleDomain struct {
	rule   *podRule
	domain int32
}

// holding adds up what some Pods hold of a shortfall. Both of its collections are nil while that is nothing.
type holding struct {
	*Shortfall
	amounts []float64
	// closed has the number of nodes that the Pods cost the request in each domain.
	closed map[ruleDomain]int
}

func (h *holding) add(n *Node, f *footprint) {
	for _, resource := range h.lackingOn(n) {
		if f.amounts[resource] > 0 {
			h.amounts = extend(h.amounts, len(f.amounts))
			h.amounts[resource] += float64(f.amounts[resource])
		}
	}
	for _, rule := range f.countedBy {
		d := ruleDomain{rule, rule.domains.of[n.index]}
		nodes := h.nodesClosedIn(d)
		if nodes == 0 {
			continue
		}
		if h.closed == nil {
			h.closed = map[ruleDomain]int{}
		}
		h.closed[d] = nodes
	}
}

func (h *holding) largestFraction() (fraction float64) {
	if h.amounts == nil && h.closed == nil {
		return 0
	}
	h.countUsable()
	for resource, amount := range h.amounts {
		if amount > 0 {
			fraction = max(fraction, amount/h.usable[resource])
		}
	}
	byRule := map[*podRule]int{} // two rules mostly close the same nodes, so they are not added up
	for d, nodes := range h.closed {
		byRule[d.rule] += nodes
		fraction = max(fraction, float64(byRule[d.rule])/float64(h.usableNodes))
	}
	return fraction
}

func (s *Shortfall) countUsable() {
	if s.usable != nil {
		return
	}
	s.usable = make([]float64, len(s.capacity.sum))
	for _, node := range s.now.layout.nodesIn(s.closest) {
		if !s.anyPart(func(part int) bool { return s.roomWhenVacated(part, node) > 0 }) {
			continue
		}
		s.usableNodes++
		for resource, amount := range s.capacity.pool.empty.freeOn(node) {
			s.usable[resource] += float64(amount)
		}
	}
}

func (s *Shortfall) anyPart(matches func(part int) bool) bool {
	for part := range s.missing {
		if matches(part) {
			return true
		}
	}
	return false
}

// lackingOn lists the resources of which a node has too little free for the members that are wanted there.
func (s *Shortfall) lackingOn(n *Node) []int {
	lacking, known := s.lacking[n.index]
	if known {
		return lacking
	}
	wanted := nodeRoom{node: n, free: s.capacity.pool.empty.freeOn(n.index), members: make([]int, len(s.missing))}
	for part := range s.missing {
		wanted.members[part] = s.wantedOn(part, n.index)
	}
	for resource, free := range s.capacity.freeOn(n.index) {
		if s.now.request.mayTakeMoreThan(wanted, resource, free) {
			lacking = append(lacking, resource)
		}
	}
	s.lacking[n.index] = lacking
	return lacking
}

// nodesClosedIn counts the nodes in a rule's domain on which a part that avoids the rule is wanted.
func (s *Shortfall) nodesClosedIn(d ruleDomain) int {
	nodes, known := s.closedNodes[d]
	if known || d.domain == noDomain || !s.now.request.avoidsRule(d.rule) {
		return nodes
	}
	for _, node := range d.rule.domains.ready[d.domain] {
		if s.anyPart(func(part int) bool { return s.now.request.shapes[part].avoids(d.rule) && s.wantedOn(part, node) > 0 }) {
			nodes++
		}
	}
	s.closedNodes[d] = nodes
	return nodes
}

// wantedOn is how many members of a part a node should have room for: as many as now and those that are missing,
// up to what it could take when vacated. It is 0 where more room would do the part no good.
func (s *Shortfall) wantedOn(part int, node int32) int {
	whenVacated := s.roomWhenVacated(part, node)
	switch {
	case whenVacated == 0:
		return 0
	case s.eachFitsAlone:
		return min(whenVacated, s.now.request.min[part])
	case s.missing[part] == 0 || s.isSaturatedAround(part, node):
		return 0
	}
	return min(whenVacated, s.capacity.roomOn(s.now.request.shapes[part], node)+s.missing[part])
}

// roomWhenVacated is 0 outside the closest domain, where the part's affinity is not met, and where occupants leave no room.
func (s *Shortfall) roomWhenVacated(part int, node int32) int {
	layout, shape := s.now.layout, s.now.request.shapes[part]
	if s.now.request.min[part] == 0 || !layout.contains(node) || layout.around(node, s.closest.level) != s.closest {
		return 0
	}
	if s.capacity.unmetAffinity(shape.constraints, node) != nil {
		return 0
	}
	return s.vacated.capacity.roomOn(shape, node)
}

// isSaturatedAround reports whether a node's domain already has all the room that the part could use there:
// for its one member, if they repel one another, or for as many whole segments as when it is vacated.
func (s *Shortfall) isSaturatedAround(part int, node int32) bool {
	index := s.now.indexes[part].sync()
	if index.onePer != nil && index.overlaps[overlap{int32(s.closest.level), s.closest.index, index.onePer.of[node]}] > 0 {
		return index.onePer.of[node] != noDomain
	}
	if s.now.segmentSize == 0 || s.now.request.IsMixed() {
		return false
	}
	d := s.now.layout.around(node, s.now.layout.segmentLevel)
	return s.now.roomInWholeSegments(d) >= s.vacated.roomInWholeSegments(d)
}
