package victims

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// node is a node and the candidates that hold room on it.
type node struct {
	*fit.Node
	holders []holder
	// orders has the holders in each order that may give the cheapest step. It is nil until it is needed.
	orders [][]holder
}

// holder is a candidate and its members on one node.
type holder struct {
	*Candidate
	here []fit.Member
}

func (c *chooser) groupByNode() {
	byNode := map[*fit.Node]*node{}
	for _, candidate := range c.Candidates {
		for i, m := range candidate.Members {
			n := byNode[m.Node]
			if n == nil {
				n = &node{Node: m.Node}
				byNode[m.Node] = n
				c.held = append(c.held, n)
			}
			if last := len(n.holders) - 1; last >= 0 && n.holders[last].Candidate == candidate {
				n.holders[last].here = append(n.holders[last].here, m)
			} else {
				n.holders = append(n.holders, holder{candidate, candidate.Members[i : i+1 : i+1]})
			}
		}
	}
}

// inEachOrder needs only one order if the holders are alike. Otherwise no one order finds the cheapest step every time.
func (n *node) inEachOrder() [][]holder {
	if n.orders != nil {
		return n.orders
	}
	orders, first := []func(a, b *Candidate) int{smallestFirst}, n.holders[0]
	if slices.ContainsFunc(n.holders, func(h holder) bool { return compareAmounts(h.Size, first.Size) != 0 }) {
		orders = append(orders, newestFirst, largestFirst)
	}
	if slices.ContainsFunc(n.holders, func(h holder) bool { return h.SameQueue != first.SameQueue }) {
		orders = append(orders, sameQueueFirst)
	}
	for _, compare := range orders {
		sorted := slices.Clone(n.holders)
		slices.SortFunc(sorted, func(a, b holder) int { return compare(a.Candidate, b.Candidate) })
		n.orders = append(n.orders, sorted)
	}
	return n.orders
}
