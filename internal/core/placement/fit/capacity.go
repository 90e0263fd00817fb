package fit

import (
	"slices"
)

// Capacity is the free room on each node of a pool. Its pool keeps it up to date with the nodes and their occupants.
// A node can be overbooked, as when room is held for a preemptor while its victims are still there.
type Capacity struct {
	pool *Pool
	// free is by node, and then by resource.
	free []int64
	// sum adds up the positive amounts in free, by resource.
	sum     []float64
	pods    podCounts
	changes changeLog
	indexes map[roomIndexKey]*roomIndex
	undo    undoLog
}

// footprint is what Pods take from a node, and what they mean to Pod rules.
type footprint struct {
	amounts []int64
	// countedBy are the rules for which these Pods keep others out of their domain, or count towards a spread.
	countedBy []*podRule
	// satisfies are the affinities that select these Pods.
	satisfies []*podRule
}

var noFootprint = new(footprint)

func (f *footprint) sameRules(other *footprint) bool {
	return slices.Equal(f.countedBy, other.countedBy) && slices.Equal(f.satisfies, other.satisfies)
}

func (f *footprint) equal(other *footprint) bool {
	return f.sameRules(other) && slices.Equal(f.amounts, other.amounts)
}

// exceeds reports whether replacing f with other may make room for some member.
func (f *footprint) exceeds(other *footprint) bool {
	for r, amount := range f.amounts {
		if other.amounts == nil || other.amounts[r] < amount {
			return true
		}
	}
	return !f.sameRules(other)
}

// booking is count times a footprint on a node. A negative count gives room back.
type booking struct {
	node      *Node
	footprint *footprint
	count     int
}

func newEmptyCapacity(p *Pool) *Capacity {
	c := &Capacity{pool: p, sum: make([]float64, len(p.resources.names)), indexes: map[roomIndexKey]*roomIndex{}}
	c.extend()
	return c
}

// NewCapacity returns a capacity in which only the occupants are booked.
func (p *Pool) NewCapacity() *Capacity {
	return p.empty.Clone().withOccupants()
}

// vacated is the pool with every gang gone. It is valid until a node or an occupant changes, and nothing must be booked in it.
func (p *Pool) vacated() *Capacity {
	if p.OccupiedNodes() == 0 {
		return p.empty
	}
	return p.empty.Snapshot().withOccupants()
}

func (c *Capacity) withOccupants() *Capacity {
	for _, n := range c.pool.nodes {
		if n != nil && n.occupancy != nil {
			c.book(booking{n, n.occupancy.booked, 1})
		}
	}
	return c
}

// Clone returns a capacity with the same bookings. The pool keeps every capacity up to date until
// [Pool.Reindex], so clone only to keep the result, and use [Capacity.Try] otherwise.
func (c *Capacity) Clone() *Capacity {
	clone := c.Snapshot()
	if slices.Contains(c.pool.capacities, c) {
		c.pool.capacities = append(c.pool.capacities, clone)
	}
	return clone
}

// Snapshot is a clone that the pool does not keep up to date, and so are its own clones. It is valid until a node or an occupant changes.
func (c *Capacity) Snapshot() *Capacity {
	return &Capacity{
		pool:    c.pool,
		free:    slices.Clone(c.free),
		sum:     slices.Clone(c.sum),
		pods:    c.pods.clone(),
		indexes: map[roomIndexKey]*roomIndex{},
	}
}

// Revision rises whenever the room on a node changes. [Capacity.Try] restores it,
// so a revision that is read inside Try must not be remembered.
func (c *Capacity) Revision() int { return c.changes.revision() }

// Book takes the members' room.
func (c *Capacity) Book(members []Member) { c.bookMembers(members, 1) }

// Release gives the members' room back.
func (c *Capacity) Release(members []Member) { c.bookMembers(members, -1) }

func (c *Capacity) bookMembers(members []Member, count int) {
	for i := range members {
		m := &members[i]
		c.book(booking{m.Node, &m.Shape.footprint, count})
		c.pool.checkLater(m.Node)
	}
}

func (c *Capacity) book(b booking) {
	if c.undo.depth > 0 {
		c.undo.bookings = append(c.undo.bookings, b)
	}
	c.apply(b)
}

func (c *Capacity) apply(b booking) {
	c.take(b.node.index, b.footprint.amounts, b.count)
	for _, rule := range b.footprint.countedBy {
		c.pods.add(b.node, rule, b.count)
		c.countInDomain(rule, b.node, b.count)
	}
}

// take subtracts count times the amounts from a node.
func (c *Capacity) take(node int32, amounts []int64, count int) {
	free, sum := c.freeOn(node)[:len(amounts)], c.sum[:len(amounts)]
	for r, amount := range amounts {
		before := free[r]
		after := before - amount*int64(count)
		free[r] = after
		sum[r] += float64(max(after, 0) - max(before, 0))
	}
	c.logChange(node)
}

// countInDomain adds Pods to a rule's count in a node's domain. The first Pod and the last change the room on all its nodes.
func (c *Capacity) countInDomain(rule *podRule, n *Node, count int) {
	domain := rule.domains.of[n.index]
	if domain == noDomain {
		return
	}
	openedOrClosed := c.pods.addInDomain(rule, domain, count)
	if openedOrClosed {
		for _, node := range rule.domains.ready[domain] {
			c.logChange(node)
		}
	}
}

// logChange is the only place where the revision rises.
func (c *Capacity) logChange(node int32) {
	if c.undo.depth == 0 {
		c.changes.trim(len(c.pool.nodes))
	}
	c.changes.add(node)
}

func (c *Capacity) extend() { c.free = extend(c.free, len(c.pool.nodes)*len(c.sum)) }

func (c *Capacity) freeOn(node int32) []int64 {
	width := len(c.sum)
	return c.free[int(node)*width:][:width]
}

// isEmptyPool reports whether this is the capacity that has nothing booked. It is taken to meet every
// affinity and spread constraint, since the Pods that would meet them may yet come.
func (c *Capacity) isEmptyPool() bool { return c == c.pool.empty }

// Lacks reports whether all nodes together have too little for a request's minimum.
// It builds no index, which matters when thousands of different requests wait.
func (c *Capacity) Lacks(r *Request) bool {
	total := c.pool.resources.total
	for i, amount := range r.minAmounts {
		if total[i] > 0 && amount > c.sum[i]+tolerance*total[i] {
			return true
		}
	}
	return false
}

// roomOn is how many more members of a shape a node has room for.
func (c *Capacity) roomOn(s *Shape, node int32) int {
	if s.needsUnknownResource || !s.allows(node) {
		return 0
	}
	room := s.roomIn(c.freeOn(node))
	if room == 0 || s.constraints == nil {
		return room
	}
	if c.ruleAgainst(s.constraints, node) != nil {
		return 0
	}
	if s.constraints.isAloneOn(node) {
		return 1
	}
	return room
}
