package fit

import "math"

// fill assigns members of one part within a domain that has room for them.
// While the search is sparing scarce resources, it uses up the better room before the worse.
func (s *Search) fill(part int, d Domain, members int) {
	if !s.isSparing() {
		s.fillDomain(part, s.indexes[part], d, members)
		return
	}
	r := &s.rooms[part]
	members -= s.fillTightest(part, r.plain, d, members)
	for _, g := range r.grades {
		members -= s.fillTightest(part, g.spare, d, members)
		for members > 0 && g.all.in(d) > 0 {
			members -= s.fillLeastCostly(part, g, d, members)
		}
	}
}

// fillTightest assigns as many members as an index has room for in d, and returns how many.
// The gang as a whole may need a wide domain only because its room is of several kinds, so each kind takes a narrow one if it can.
func (s *Search) fillTightest(part int, index *roomIndex, d Domain, members int) int {
	if members == 0 {
		return 0
	}
	members = min(members, index.in(d))
	for level := s.layout.narrowestLevel(); level > d.level && members > 1; level-- {
		r := ranking{search: s, counts: Counts{members}, index: index, need: members, level: level, best: noDomain}
		r.findTightest(d)
		if r.best != noDomain {
			d = Domain{level, r.best}
		}
	}
	s.fillDomain(part, index, d, members)
	return members
}

// fillLeastCostly assigns members where each strands the least, and returns how many. The grade must have room in d, and none of it spare.
// It stays in one leaf while that has room as good as the first, which saves looking at the others again.
func (s *Search) fillLeastCostly(part int, g grade, d Domain, members int) (assigned int) {
	first := g.bestCostlyRoom(d, members)
	leaf := s.layout.around(first.node, s.layout.leafLevel())
	for next := first; ; {
		count := min(members-assigned, next.members)
		s.assign(part, next.node, count)
		assigned += count
		left := members - assigned
		if left < first.members {
			return assigned
		}
		next = g.bestCostlyRoom(leaf, left)
		if next.members == 0 || first.isBetterFor(left, next) {
			return assigned
		}
	}
}

// fillDomain uses the room that an index counts, in as few of a domain's subdomains as it can:
// the roomiest ones whole, and the tightest that holds the rest.
func (s *Search) fillDomain(part int, index *roomIndex, d Domain, members int) {
	if d.level == s.layout.narrowestLevel() || members == 1 {
		s.fillNodes(part, index, d, members)
		return
	}
	for members > 0 {
		room := index.sync().room[d.level+1]
		child := bestChild(s.layout.domain(d).children, room, members)
		count := min(members, room[child])
		s.fillDomain(part, index, Domain{d.level + 1, child}, count)
		members -= count
	}
}

// bestChild is the tightest child that holds all the members, or else the roomiest.
func bestChild(children []int32, room []int, members int) int32 {
	roomiest, most := children[0], 0
	for i, child := range children {
		if room[child] <= most {
			continue
		}
		if room[child] >= members {
			return tightestChild(children[i:], room, members)
		}
		roomiest, most = child, room[child]
	}
	return roomiest
}

// tightestChild is the child with the least room that holds all the members. The first child must hold them.
func tightestChild(children []int32, room []int, members int) int32 {
	for {
		best := children[0]
		i := firstWithLessToSpare(children, room, members, uint(room[best]-members))
		if i < 0 {
			return best
		}
		children = children[i:]
	}
}

// fillNodes uses the fullest nodes first, and among those the ones in the fullest leaf, so that whole nodes and racks stay free.
func (s *Search) fillNodes(part int, index *roomIndex, d Domain, members int) {
	for members > 0 {
		choice := leafChoice{index: index.sync(), leastRoomBit: math.MaxUint64}
		choice.consider(d)
		members -= s.fillFullestNodes(part, index, choice.leaf, members)
	}
}

// leafChoice is the best leaf found so far.
type leafChoice struct {
	index        *roomIndex
	leaf         int32
	leastRoomBit uint64
	room         int
}

func (c *leafChoice) consider(d Domain) {
	tree := c.index.tree
	room := c.index.room[d.level+1]
	childrenAreLeaves := d.level+1 == tree.leafLevel()
	for _, child := range tree.domain(d).children {
		if room[child] == 0 {
			continue
		}
		if childrenAreLeaves {
			c.considerLeaf(child, room[child])
		} else {
			c.consider(Domain{d.level + 1, child})
		}
	}
}

func (c *leafChoice) considerLeaf(leaf int32, room int) {
	bit := c.index.leastRoomBit(leaf)
	inFullerLeaf := bit == c.leastRoomBit && room < c.room
	if bit < c.leastRoomBit || inFullerLeaf {
		c.leaf = leaf
		c.leastRoomBit = bit
		c.room = room
	}
}

// fillFullestNodes assigns members to those nodes of a leaf that have the least room, and returns how many it assigned.
func (s *Search) fillFullestNodes(part int, index *roomIndex, leaf int32, members int) (assigned int) {
	nodes := s.layout.nodesOfLeaf(leaf)
	least := int32(math.MaxInt32)
	for _, node := range nodes {
		if room := index.byNode[node]; room > 0 {
			least = min(least, room)
		}
	}
	for _, node := range nodes {
		if index.byNode[node] != least {
			continue
		}
		count := min(members-assigned, int(least))
		s.assign(part, node, count)
		assigned += count
		closesOtherNodes := index.onePer != nil
		if assigned == members || closesOtherNodes {
			break
		}
	}
	return assigned
}
