package fit

import "math"

// fill assigns members of one part within a domain that has room for them, using as few of its
// subdomains as it can: the roomiest ones whole, and the tightest that holds the rest.
func (s *Search) fill(part int, d Domain, members int) {
	if d.level == s.layout.narrowestLevel() || members == 1 {
		s.fillNodes(part, d, members)
		return
	}
	for members > 0 {
		room := s.indexes[part].sync().room[d.level+1]
		child := bestChild(s.layout.domain(d).children, room, members)
		count := min(members, room[child])
		s.fill(part, Domain{d.level + 1, child}, count)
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
func (s *Search) fillNodes(part int, d Domain, members int) {
	for members > 0 {
		choice := leafChoice{index: s.indexes[part].sync(), leastRoomBit: math.MaxUint64}
		choice.consider(d)
		members -= s.fillFullestNodes(part, choice.leaf, members)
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
func (s *Search) fillFullestNodes(part int, leaf int32, members int) (assigned int) {
	index, nodes := s.indexes[part], s.layout.nodesOfLeaf(leaf)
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
