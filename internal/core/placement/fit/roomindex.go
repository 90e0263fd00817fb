package fit

// roomIndex counts how many members of one shape a capacity has room for, in every domain of a tree.
// It catches up from the capacity's log when it is read, so no question visits every node.
type roomIndex struct {
	roomIndexKey
	capacity *Capacity
	// seen is the capacity's revision that the counts are for.
	seen int
	// affinitySeen is the sum of the revisions of the shape's affinities that the counts are for.
	affinitySeen int
	// treeSize is the size of the tree that the lists have space for.
	treeSize  int
	readInTry bool

	byNode []int32
	// room is by level, and then by domain.
	room [][]int
	// most is, by level, no less than the room of any domain. roomiest is the domain where the last scan
	// found the most. Both save scanning a level.
	most     []int
	roomiest int
	// leafSizes has, for each leaf, bit n set if one of its nodes has room for exactly n members.
	// The last bit stands for any more. Zero means that it has not been worked out.
	leafSizes []uint64
	// overlaps counts the nodes with room in each overlap, if onePer is set.
	overlaps map[overlap]int
	// costs is by leaf. Only an index of the room that strands nothing has any.
	costs []leafCosts
}

type roomIndexKey struct {
	shape *Shape
	tree  *tree
	// onePer is set if each of these domains has room for only one member, however many nodes it has.
	onePer *labelIndex
	roomLimit
}

// overlap is the nodes that are both in a domain of the tree and in a domain of onePer.
type overlap struct{ level, domain, onePerDomain int32 }

const (
	// maxIndexedNodes bounds the memory of a capacity's indexes. Each counts as its nodes plus indexOverhead.
	maxIndexedNodes = 1 << 24
	indexOverhead   = 1024
)

func (c *Capacity) index(s *Shape, t *tree) *roomIndex { return c.limitedIndex(s, t, roomLimit{}) }

func (c *Capacity) limitedIndex(s *Shape, t *tree, limit roomLimit) *roomIndex {
	key := roomIndexKey{shape: s, tree: t, onePer: s.onePer, roomLimit: limit}
	if index := c.indexes[key]; index != nil {
		return index
	}
	for other := range c.indexes { // any will do, since no answer depends on which are kept
		if len(c.indexes)*(len(c.pool.nodes)+indexOverhead) <= maxIndexedNodes {
			break
		}
		delete(c.indexes, other)
	}
	index := &roomIndex{
		roomIndexKey: key,
		capacity:     c,
		seen:         neverRead,
		room:         make([][]int, len(t.levels)),
		most:         make([]int, len(t.levels)),
	}
	if key.onePer != nil {
		index.overlaps = map[overlap]int{}
	}
	c.indexes[key] = index
	return index
}

// removeFromIndexes takes a node's room out of the counts of its domains, before the node leaves them.
func (c *Capacity) removeFromIndexes(n *Node) {
	for key, index := range c.indexes {
		if key.tree.evicted {
			delete(c.indexes, key)
			continue
		}
		if int(n.index) < len(index.byNode) {
			index.set(n.index, 0)
		}
	}
}

// sync catches up with the capacity. Call it before reading any count.
func (x *roomIndex) sync() *roomIndex {
	if x.seen != x.capacity.Revision() || x.shape.constraints != nil {
		x.catchUp()
	}
	return x
}

func (x *roomIndex) catchUp() {
	c := x.capacity
	affinityRevision := x.shape.constraints.affinityRevision()
	if x.seen == c.Revision() && x.affinitySeen == affinityRevision {
		return
	}
	if c.undo.depth > 0 && !x.readInTry {
		x.readInTry = true
		c.undo.indexes = append(c.undo.indexes, x)
	}
	x.extend()
	changed, complete := c.changes.since(x.seen)
	switch {
	case complete && x.affinitySeen == affinityRevision:
		x.recountNodes(changed)
	case x.onePer == nil:
		x.recountDomain(Domain{})
	default:
		x.recountNodes(x.tree.nodesIn(Domain{}))
	}
	x.seen = c.Revision()
	x.affinitySeen = affinityRevision
}

// extend makes space for the nodes and domains that the tree has gained.
func (x *roomIndex) extend() {
	if x.tree.size == x.treeSize && x.seen != neverRead {
		return
	}
	x.treeSize = x.tree.size
	x.byNode = extend(x.byNode, len(x.tree.levels[0].of))
	for i := range x.room {
		x.room[i] = extend(x.room[i], len(x.tree.levels[i].domains))
	}
	x.leafSizes = extend(x.leafSizes, len(x.room[x.tree.leafLevel()]))
}

func (x *roomIndex) recountNodes(nodes []int32) {
	for _, node := range nodes {
		if x.tree.contains(node) {
			x.set(node, x.limit(node, x.capacity.roomOn(x.shape, node)))
		}
	}
}

// recountDomain counts a domain from its nodes up, and returns its room. That is quicker than
// recountNodes, but only right if each domain's room is the sum of its children's.
func (x *roomIndex) recountDomain(d Domain) (room int) {
	children := x.tree.domain(d).children
	if d.level == x.tree.leafLevel() {
		for _, node := range children {
			here := x.limit(node, x.capacity.roomOn(x.shape, node))
			x.byNode[node] = int32(here)
			room += here
		}
		x.leafSizes[d.index] = 0
		x.forgetCostsOfLeaf(d.index)
	} else {
		for _, child := range children {
			room += x.recountDomain(Domain{d.level + 1, child})
		}
	}
	x.room[d.level][d.index] = room
	x.most[d.level] = max(x.most[d.level], room)
	return room
}

func (x *roomIndex) set(node int32, room int) {
	x.forgetCosts(node)
	change := room - int(x.byNode[node])
	if change == 0 {
		return
	}
	x.byNode[node] = int32(room)
	levels := x.tree.levels
	for i := range levels {
		domain := levels[i].of[node]
		if x.onePer == nil {
			x.room[i][domain] += change
		} else {
			x.room[i][domain] += x.countOverlap(overlap{int32(i), domain, x.onePer.of[node]}, change)
		}
		x.most[i] = max(x.most[i], x.room[i][domain])
	}
	x.leafSizes[levels[len(levels)-1].of[node]] = 0
}

// countOverlap returns what a change in a node's room does to the room of the tree's domain.
// An overlap has room for one member as long as any of its nodes has.
func (x *roomIndex) countOverlap(o overlap, change int) int {
	if o.onePerDomain == noDomain {
		return change
	}
	firstOrLast := addCount(x.overlaps, o, change)
	if firstOrLast {
		return change
	}
	return 0
}

// in is the room in a domain.
func (x *roomIndex) in(d Domain) int { return x.sync().room[d.level][d.index] }

// anyDomainHolds reports whether some domain of a level has room for that many members.
func (x *roomIndex) anyDomainHolds(level, members int) bool {
	if x.sync().most[level] < members {
		return false
	}
	room := x.room[level]
	if x.roomiest < len(room) && room[x.roomiest] >= members {
		return true
	}
	roomiest, most := 0, 0
	for domain, here := range room {
		if here > most {
			roomiest, most = domain, here
		}
	}
	x.roomiest = roomiest
	x.most[level] = most
	return most >= members
}

// leastRoomBit is the lowest bit of a leaf's sizes: the lower it is, the fuller is the leaf's fullest node with room.
func (x *roomIndex) leastRoomBit(leaf int32) uint64 {
	sizes := x.leafSizes[leaf]
	if sizes == 0 {
		for _, node := range x.tree.nodesOfLeaf(leaf) {
			sizes |= 1 << min(x.byNode[node], 63)
		}
		sizes &^= 1 // a node with no room does not count
		x.leafSizes[leaf] = sizes
	}
	return sizes & -sizes
}
