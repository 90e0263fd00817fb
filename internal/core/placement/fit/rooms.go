package fit

import (
	"math"
	"slices"
)

// rooms are one part's indexes. Each includes the one before, and they are all the same if nothing is scarce for the part.
type rooms struct {
	// plain is the room on plain nodes, and offGPUs is that on nodes with no GPU to spare.
	plain, offGPUs, all *roomIndex
	// grades divide the nodes, the best first. Each is used up before the next.
	grades []grade
}

// grade is the room on some of the nodes. spare is the part of it that strands nothing.
type grade struct{ spare, all *roomIndex }

// roomsOf takes the index of all of a shape's room.
func (c *Capacity) roomsOf(all *roomIndex) rooms {
	stranding := all.shape.stranding
	if stranding == nil {
		return rooms{plain: all, offGPUs: all, all: all}
	}
	index := func(nodes nodeChoice, spareOnly bool) *roomIndex {
		return c.limitedIndex(all.shape, all.tree, roomLimit{stranding, nodes, spareOnly})
	}
	r := rooms{plain: index(plainNodes, false), all: all}
	switch {
	case !stranding.sparesGPUs():
		r.offGPUs, r.grades = all, []grade{{index(allNodes, true), all}}
	case !stranding.sparesOthers():
		r.offGPUs, r.grades = r.plain, []grade{{index(allNodes, true), all}}
	default:
		r.offGPUs = index(nodesWithoutGPUs, false)
		r.grades = []grade{{index(nodesWithoutGPUs, true), r.offGPUs}, {index(nodesWithGPUs, true), index(nodesWithGPUs, false)}}
	}
	return r
}

// roomLimit says which room an index counts. The zero value counts all.
type roomLimit struct {
	stranding *stranding
	nodes     nodeChoice
	// spareOnly leaves out the room whose use would strand something.
	spareOnly bool
}

// nodeChoice picks nodes by the scarce resources that they have.
type nodeChoice uint8

const (
	allNodes nodeChoice = iota
	plainNodes
	nodesWithoutGPUs
	nodesWithGPUs
)

func (l roomLimit) includes(node int32) bool {
	switch l.nodes {
	case plainNodes:
		return l.stranding.isPlain(node)
	case nodesWithoutGPUs:
		return !l.stranding.hasGPUs(node)
	case nodesWithGPUs:
		return l.stranding.hasGPUs(node)
	default:
		return true
	}
}

// roomOn is the room that the index counts on a node.
func (x *roomIndex) roomOn(node int32) int { return x.limit(node, x.capacity.roomOn(x.shape, node)) }

// limit is the part of a node's room that the index counts. It is small enough to be inlined, for the indexes that count all.
func (x *roomIndex) limit(node int32, room int) int {
	if x.stranding == nil {
		return room
	}
	return x.limitByStranding(node, room)
}

func (x *roomIndex) limitByStranding(node int32, room int) int {
	switch {
	case room == 0 || !x.includes(node):
		return 0
	case !x.spareOnly || x.stranding.isPlain(node):
		return room
	}
	return x.stranding.roomBeforeMore(x.capacity, node, 0, room)
}

// costlyRoom is a node's next room after that which strands nothing: up to so many members strand this weight of GPUs.
type costlyRoom struct {
	node     int32
	stranded weight
	members  int
	// room is all the room on the node.
	room int
}

// strandedFor is what so many members would strand, if there were enough room like this.
func (r costlyRoom) strandedFor(members int) weight {
	return r.stranded.times((members + r.members - 1) / r.members)
}

// isBetterFor compares what is stranded for each member, of those that are left. Then the longer run wins, and the fuller node.
func (r costlyRoom) isBetterFor(left int, other costlyRoom) bool {
	mine, theirs := r.stranded.times(min(left, other.members)), other.stranded.times(min(left, r.members))
	switch {
	case mine != theirs:
		return mine.compare(theirs) < 0
	case r.members != other.members:
		return r.members > other.members
	}
	return r.room < other.room
}

// leafCosts has a leaf's best costly room for each weight, so that finding the best means visiting each leaf and not each node.
type leafCosts struct {
	known bool
	best  []costlyRoom
}

// forgetCosts follows any change to a node, since its costs can change while its room does not.
func (x *roomIndex) forgetCosts(node int32) {
	if x.costs != nil && x.tree.contains(node) {
		x.forgetCostsOfLeaf(x.tree.around(node, x.tree.leafLevel()).index)
	}
}

func (x *roomIndex) forgetCostsOfLeaf(leaf int32) {
	if int(leaf) < len(x.costs) {
		x.costs[leaf].known = false
	}
}

// costlyRoomInLeaf is for the index of the room that strands nothing. all is the other index of its grade. Both must be in sync.
func (x *roomIndex) costlyRoomInLeaf(leaf int32, all *roomIndex) []costlyRoom {
	x.costs = extend(x.costs, len(x.leafSizes))
	costs := &x.costs[leaf]
	if costs.known {
		return costs.best
	}
	costs.known, costs.best = true, costs.best[:0]
	previous := int32(-1)
	for _, node := range x.tree.nodesOfLeaf(leaf) {
		spare, room := int(x.byNode[node]), int(all.byNode[node])
		if spare == room || previous >= 0 && x.capacity.haveSameAmounts(previous, node) && all.byNode[previous] == all.byNode[node] {
			continue
		}
		previous = node
		costs.add(costlyRoom{
			node:     node,
			stranded: x.stranding.strandedBy(x.capacity, node, spare+1),
			members:  x.stranding.roomBeforeMore(x.capacity, node, spare+1, room) - spare,
			room:     room,
		})
	}
	return costs.best
}

func (c *leafCosts) add(room costlyRoom) {
	i := slices.IndexFunc(c.best, func(other costlyRoom) bool { return other.stranded == room.stranded })
	if i < 0 {
		c.best = append(c.best, room)
	} else if room.isBetterFor(1, c.best[i]) {
		c.best[i] = room
	}
}

// haveSameAmounts reports whether two nodes have as much as each other, both free and in all.
func (c *Capacity) haveSameAmounts(a, b int32) bool {
	return slices.Equal(c.freeOn(a), c.freeOn(b)) && slices.Equal(c.pool.empty.freeOn(a), c.pool.empty.freeOn(b))
}

// leastStranded estimates what members strand in a domain that has no spare room for them.
func (g grade) leastStranded(d Domain, members int) weight {
	if members <= 0 {
		return weight{}
	}
	least := weight{gpus: math.MaxInt64}
	g.visitCostlyRoom(d, func(room costlyRoom) {
		if stranded := room.strandedFor(members); stranded.compare(least) < 0 {
			least = stranded
		}
	})
	return least
}

// bestCostlyRoom is for so many members. It is the zero value if the domain has none.
func (g grade) bestCostlyRoom(d Domain, members int) (best costlyRoom) {
	g.all.sync()
	g.spare.sync()
	g.visitCostlyRoom(d, func(room costlyRoom) {
		if best.members == 0 || room.isBetterFor(members, best) {
			best = room
		}
	})
	return best
}

// visitCostlyRoom visits the best of each leaf, in order. The indexes must be in sync.
func (g grade) visitCostlyRoom(d Domain, visit func(costlyRoom)) {
	tree := g.all.tree
	if g.all.room[d.level][d.index] == 0 {
		return
	}
	if d.level == tree.leafLevel() {
		for _, room := range g.spare.costlyRoomInLeaf(d.index, g.all) {
			visit(room)
		}
		return
	}
	for _, child := range tree.domain(d).children {
		g.visitCostlyRoom(Domain{d.level + 1, child}, visit)
	}
}
