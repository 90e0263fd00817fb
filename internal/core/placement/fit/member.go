package fit

import (
	"cmp"
	"slices"
)

// Member is one member's room on one node.
type Member struct {
	Node       *Node
	Shape      *Shape
	Rank, Role int32
	// Extra marks a member beyond the gang's minimum.
	Extra bool
	// Gap marks room that has no Pod, and is kept for a replacement.
	Gap bool
	// Terminating marks a member whose Pod is being deleted. It takes its room like any other.
	Terminating bool
}

// SatisfiesAffinity reports whether the member has a Pod that some affinity selects.
func (m Member) SatisfiesAffinity() bool { return m.Shape.satisfies != nil && !m.Gap }

// HasPodRules reports whether the member may change the room on other nodes than its own, by keeping Pods away or counting towards a spread.
func (m Member) HasPodRules() bool { return m.Shape.countedBy != nil }

// Hinders reports whether the member may keep a request off nodes that have room enough.
func (m Member) Hinders(r *Request) bool {
	return m.HasPodRules() && (r.Avoids(m) || (r.hasSpread && m.CountsTowardsSpread()))
}

// CountsTowardsSpread reports whether some spread constraint counts the member.
// Booking such a member can let another one fit, by making the domains more even.
func (m Member) CountsTowardsSpread() bool {
	return slices.ContainsFunc(m.Shape.countedBy, func(rule *podRule) bool { return rule.Effect == spreadSelected })
}

// AddAmounts adds what the members take to amounts, or subtracts it if sign is -1.
func AddAmounts(amounts []int64, members []Member, sign int64) {
	for i := range members {
		for r, amount := range members[i].Shape.amounts {
			amounts[r] += sign * amount
		}
	}
}

// assignment is some members of one part, on one node.
type assignment struct {
	part  int
	node  int32
	count int
}

// groupByPart keeps the order within each part. The result may share memory with the argument.
func (r *Request) groupByPart(assignments []assignment) [][]assignment {
	if !r.IsMixed() {
		return [][]assignment{assignments}
	}
	byPart := make([][]assignment, len(r.shapes))
	for _, a := range assignments {
		byPart[a.part] = append(byPart[a.part], a)
	}
	return byPart
}

// members deals each part's nodes out to its roles, needed members first, and returns the members in rank order.
// It uses the assignments up.
func (r *Request) members(assignments []assignment) []Member {
	total := 0
	for _, a := range assignments {
		total += a.count
	}
	byPart := r.groupByPart(assignments)
	members := make([]Member, 0, total)
	deal := func(template Member, count int) {
		left := &byPart[r.roles[template.Role].part]
		for ; count > 0 && len(*left) > 0; count-- {
			next := &(*left)[0]
			template.Node = r.pool.nodes[next.node]
			members = append(members, template)
			next.count--
			if next.count == 0 {
				*left = (*left)[1:]
			}
		}
	}
	for i, role := range r.roles {
		deal(Member{Shape: r.ShapeOf(i), Role: int32(i)}, role.min)
	}
	if len(members) < total {
		for i, role := range r.roles {
			deal(Member{Shape: r.ShapeOf(i), Role: int32(i), Extra: true}, role.count-role.min)
		}
		slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Role, b.Role) })
	}
	for rank := range members {
		members[rank].Rank = int32(rank)
	}
	return members
}
