package fit

// Fits reports whether a request's minimum fits.
func (c *Capacity) Fits(r *Request) bool { return !c.Lacks(r) && c.Search(r).Fits() }

// Place finds nodes for a request's minimum, and for as many extras as fit, up to want. It books nothing.
// It returns the members in rank order, or nil if the minimum does not fit.
func (c *Capacity) Place(r *Request, want Counts) []Member {
	s := c.Search(r)
	s.assignments = make([]assignment, 0, min(r.minMembers, leafSize))
	c.Try(func() { s.place(want) })
	if len(s.assignments) == 0 {
		return nil
	}
	return r.members(s.assignments)
}

// wholeNode takes all of a node's pods, so that no member fits there.
var wholeNode = &footprint{amounts: []int64{podsResource: unlimitedPods}}

// PlaceAvoiding is [Capacity.Place], without the given nodes if that is possible.
// Otherwise it allows the first of them, then the second too, and so on.
func (c *Capacity) PlaceAvoiding(r *Request, want Counts, avoid []*Node) (members []Member) {
	for ; len(avoid) > 0; avoid = avoid[1:] {
		c.Try(func() {
			for _, n := range avoid {
				c.book(booking{n, wholeNode, 1})
			}
			members = c.Place(r, want)
		})
		if members != nil {
			return members
		}
	}
	return c.Place(r, want)
}

// PlaceOn puts a request of one member on the given node, or returns nil. It books nothing.
// It returns nil for a member with a spread constraint, which only a comparison of all domains can check.
func (c *Capacity) PlaceOn(r *Request, n *Node) []Member {
	r.refresh()
	if r.isBlocked() || r.hasSpread || !r.layout.contains(n.index) || c.roomOn(r.shapes[0], n.index) == 0 {
		return nil
	}
	return r.members([]assignment{{node: n.index, count: 1}})
}
