package fit

import "slices"

// Shortfall is what a request lacks in a capacity, in the domain that comes closest to holding it.
// It is valid until the capacity changes.
type Shortfall struct {
	// Text says what is missing, in numbers.
	Text     string
	capacity *Capacity
	closest  Domain
	// onEmptyPool says which nodes the request could use if they were free.
	onEmptyPool *Search
}

// Shortfall describes a request that is feasible, but does not fit now.
func (c *Capacity) Shortfall(r *Request) *Shortfall {
	s := c.Search(r)
	closest := s.closestDomain()
	return &Shortfall{Text: s.describeShortfall(closest, "now"), capacity: c, closest: closest.Domain, onEmptyPool: c.pool.empty.Search(r)}
}

// IsCausedBy reports whether any of the members holds room that the request lacks, or has a Pod that keeps it away.
func (s *Shortfall) IsCausedBy(members []Member) bool {
	for _, m := range members {
		lacksRoom := func(index *roomIndex) bool { return s.lacksRoomOn(index, m.Node.index) }
		if s.onEmptyPool.request.Avoids(m) || slices.ContainsFunc(s.onEmptyPool.indexes, lacksRoom) {
			return true
		}
	}
	return false
}

// IsCausedByOccupants is [Shortfall.IsCausedBy] for the pool's occupants.
func (s *Shortfall) IsCausedByOccupants() bool {
	for n := range s.capacity.pool.occupants.nodes {
		takesRoom := func(index *roomIndex) bool {
			return s.lacksRoomOn(index, n.index) && s.occupantsTakeRoom(index.shape, n)
		}
		keepsAway := n.Ready() && s.onEmptyPool.request.avoidsAny(n.occupancy.booked.countedBy)
		if keepsAway || slices.ContainsFunc(s.onEmptyPool.indexes, takesRoom) {
			return true
		}
	}
	return false
}

// lacksRoomOn reports whether a part could use a node of the closest domain if it were free. empty is the part's index on the empty pool.
func (s *Shortfall) lacksRoomOn(empty *roomIndex, node int32) bool {
	if !empty.tree.contains(node) || empty.tree.around(node, s.closest.level) != s.closest {
		return false
	}
	shape, roomWhenEmpty := empty.shape, int(empty.sync().byNode[node])
	if roomWhenEmpty == 0 || s.capacity.unmetAffinity(shape.constraints, node) != nil {
		return false
	}
	if shape.constraints == nil {
		return true
	}
	// A Pod rule may keep the member off a node that has room enough. The node's holders are then not to blame.
	return shape.roomIn(s.capacity.freeOn(node)) < min(roomWhenEmpty, s.onEmptyPool.request.minMembers)
}

// occupantsTakeRoom reports whether a node's occupants cost a shape room there, now or once the gangs have gone.
func (s *Shortfall) occupantsTakeRoom(shape *Shape, n *Node) bool {
	free, allocatable := s.capacity.freeOn(n.index), s.capacity.pool.empty.freeOn(n.index)
	freeWithout, allocatableWith := slices.Clone(free), slices.Clone(allocatable)
	for r, amount := range n.occupancy.booked.amounts {
		freeWithout[r] += amount
		allocatableWith[r] -= amount
	}
	return shape.roomIn(freeWithout) > shape.roomIn(free) || shape.roomIn(allocatableWith) < shape.roomIn(allocatable)
}

// domainShortage is the part that lacks the most room in a domain.
type domainShortage struct {
	Domain
	// part has room for only room members, and missing more are needed. missing is 0 if each part would fit alone.
	part, room, missing int
	// largeEnough says that the domain has room for each part when it is empty.
	largeEnough bool
}

// closestDomain is the domain in which the fewest members lack room. It passes over the domains
// that are too small even when empty, unless all are.
func (s *Search) closestDomain() (closest domainShortage) {
	onEmptyPool := s.capacity.pool.empty.Search(s.request)
	found := false
	for d := range s.Domains(s.layout.gangLevel) {
		here := s.shortageIn(d)
		here.largeEnough = onEmptyPool.hasRoomForEach(s.request.min, d)
		if !found || here.isCloserThan(closest) {
			closest, found = here, true
		}
	}
	return closest
}

func (d domainShortage) isCloserThan(other domainShortage) bool {
	if d.largeEnough != other.largeEnough {
		return d.largeEnough
	}
	return d.missing < other.missing
}

func (s *Search) shortageIn(d Domain) domainShortage {
	worst := domainShortage{Domain: d}
	for part, index := range s.indexes {
		room := index.in(d)
		if s.segmentSize > 0 && len(s.indexes) == 1 {
			room = s.roomInWholeSegments(d)
		}
		if missing := s.request.min[part] - room; missing > worst.missing {
			worst = domainShortage{Domain: d, part: part, room: room, missing: missing}
		}
	}
	return worst
}
