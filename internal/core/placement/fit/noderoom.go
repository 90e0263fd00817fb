package fit

import "slices"

// maxCombinationSteps bounds the search among the combinations of a request's parts on one node.
const maxCombinationSteps = 1000

// nodeRoom is one node's room for a request. It is the zero value if no member fits.
type nodeRoom struct {
	node   *Node
	labels map[string]string
	free   []int64
	// members is how many fit of each part, taken alone.
	members []int
}

func (a nodeRoom) sharesValue(b nodeRoom, label string) bool {
	valueA, okA := a.labels[label]
	valueB, okB := b.labels[label]
	return valueA == valueB && okA == okB
}

// mayTakeMoreThan reports whether some members that fit together in a node's room take more than an amount of a resource.
// If there are too many combinations to try, it says that they may.
func (r *Request) mayTakeMoreThan(room nodeRoom, resource int, amount int64) bool {
	amount = max(amount, 0)
	if room.free[resource] <= amount {
		return false
	}
	var parts []int
	var unit int64
	for part, shape := range r.shapes {
		if room.members[part] > 0 && shape.amounts[resource] > 0 {
			parts = append(parts, part)
			unit = greatestCommonDivisor(unit, shape.amounts[resource])
		}
	}
	// Members take whole multiples of the unit, so a smaller difference is of no use to any number of parts.
	if unit == 0 || room.free[resource]/unit == amount/unit {
		return false
	}
	c := combination{request: r, room: room, resource: resource, free: slices.Clone(room.free), stepsLeft: maxCombinationSteps}
	return c.exceeds(parts, amount)
}

func greatestCommonDivisor(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// combination is a search for members of several parts that fit on one node together.
type combination struct {
	request  *Request
	room     nodeRoom
	resource int
	// chosen are the parts that have members so far.
	chosen    []int
	free      []int64
	stepsLeft int
}

// exceeds reports whether members of these parts can be added that take more than the amount.
func (c *combination) exceeds(parts []int, amount int64) bool {
	if amount < 0 || c.stepsLeft < 0 {
		return true
	}
	if c.mostTakenBy(parts) <= float64(amount) {
		return false
	}
	part := parts[0]
	shape := c.request.shapes[part]
	for members := c.roomFor(part); members > 0; members-- {
		c.stepsLeft--
		c.take(shape, members)
		c.chosen = append(c.chosen, part)
		found := c.exceeds(parts[1:], amount-int64(members)*shape.amounts[c.resource])
		c.chosen = c.chosen[:len(c.chosen)-1]
		c.take(shape, -members)
		if found || len(parts) == 1 { // fewer of the last part would only take less
			return found
		}
	}
	return c.exceeds(parts[1:], amount)
}

// mostTakenBy is an upper bound, in which the parts do not compete.
func (c *combination) mostTakenBy(parts []int) (amount float64) {
	for _, part := range parts {
		amount += float64(c.room.members[part]) * float64(c.request.shapes[part].amounts[c.resource])
	}
	return amount
}

func (c *combination) roomFor(part int) int {
	shape := c.request.shapes[part]
	repels := func(other int) bool { return shape.avoidsOn(c.room.node, c.request.shapes[other]) }
	if slices.ContainsFunc(c.chosen, repels) {
		return 0
	}
	return min(c.room.members[part], shape.roomIn(c.free))
}

func (c *combination) take(shape *Shape, members int) {
	for r, amount := range shape.amounts {
		c.free[r] -= int64(members) * amount
	}
}

// avoidsOn reports whether a member of another shape on a node keeps this one off it.
func (s *Shape) avoidsOn(n *Node, other *Shape) bool {
	return slices.ContainsFunc(other.countedBy, func(rule *podRule) bool { return s.avoids(rule) && rule.domains.of[n.index] != noDomain })
}

func (s *Shape) avoids(rule *podRule) bool {
	return s.constraints != nil && slices.Contains(s.constraints.avoids, rule)
}

// RoomFor is how many members of one part a node has room for.
func (s *Search) RoomFor(part int, n *Node) int {
	return s.capacity.roomOn(s.request.shapes[part], n.index)
}

// DomainOf returns the domain of a level in which a node lies, or false if it is in none.
func (s *Search) DomainOf(n *Node, level int) (Domain, bool) {
	if !s.layout.contains(n.index) {
		return Domain{}, false
	}
	return s.layout.around(n.index, level), true
}
