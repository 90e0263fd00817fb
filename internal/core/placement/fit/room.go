package fit

import "slices"

// Room is a set of bookings that belongs to no gang.
type Room struct{ bookings []booking }

// AddAmounts adds amounts on a node.
func (r *Room) AddAmounts(n *Node, amounts []int64) {
	if slices.Max(amounts) > 0 {
		r.bookings = append(r.bookings, booking{n, &footprint{amounts: slices.Clone(amounts)}, 1})
	}
}

// AddPodRules makes the room keep away the Pods that these members would keep away.
func (r *Room) AddPodRules(members []Member) {
	for _, m := range members {
		if m.HasPodRules() {
			r.bookings = append(r.bookings, booking{m.Node, &footprint{countedBy: m.Shape.countedBy}, 1})
		}
	}
}

// BookRoom takes room. It is for use inside [Capacity.Try].
func (c *Capacity) BookRoom(room Room) {
	for _, b := range room.bookings {
		c.book(b)
	}
}

// FreeOn is the free room on a node. The caller must not change the result, or keep it.
func (c *Capacity) FreeOn(n *Node) []int64 { return c.freeOn(n.index) }

// AddWholeNodes takes all of the pods of the members' nodes, so that nothing else fits there.
func (r *Room) AddWholeNodes(members []Member) {
	for _, m := range members {
		r.bookings = append(r.bookings, booking{m.Node, wholeNode, 1})
	}
}
