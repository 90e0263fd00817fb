package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// occupants is the pool's account of the room that no gang books.
type occupants struct {
	// nodes are those that have occupants.
	nodes sets.Set[*Node]
	// total is what occupants hold on ready nodes, by resource.
	total []int64
	// releases counts the changes that may have made room.
	releases int
}

// occupancy is one node's occupants, and what is booked for them.
type occupancy struct {
	occupants []model.Occupant
	booked    *footprint
}

// Occupied is what occupants hold on the ready nodes. The caller must not change the result.
func (p *Pool) Occupied() []int64 { return p.occupants.total }

// OccupiedNodes counts the nodes that have occupants.
func (p *Pool) OccupiedNodes() int { return len(p.occupants.nodes) }

// OccupantsHinder is [Member.Hinders] for a node's occupants.
func (n *Node) OccupantsHinder(r *Request) bool {
	return r.hasSpread || r.avoidsAny(n.occupantFootprint().countedBy)
}

// SetOccupants replaces the occupants of a node, in every capacity. The node need not be listed yet.
func (p *Pool) SetOccupants(cluster, node string, list []model.Occupant) OccupantChange {
	n := p.Node(cluster, node)
	before := n.occupantFootprint()
	p.setOccupants(n, slices.Clone(list))
	after := n.occupantFootprint()

	change := OccupantChange{Freed: slices.Clone(before.amounts), AffectsPodRules: !before.sameRules(after)}
	for r := range min(len(before.amounts), len(after.amounts)) {
		change.Freed[r] -= after.amounts[r]
	}
	return change
}

// OccupantChange is what a change of one node's occupants has done.
type OccupantChange struct {
	// Freed is by resource, and is negative where room was taken. It is nil if there were no occupants.
	Freed []int64
	// AffectsPodRules says that the room on other nodes may have changed too.
	AffectsPodRules bool
}

// setOccupants is the only way in which a node's occupancy changes.
func (p *Pool) setOccupants(n *Node, list []model.Occupant) {
	before, after := n.occupantFootprint(), p.footprintOf(list)
	if before.equal(after) && len(list) > 0 && n.occupancy != nil {
		n.occupancy.occupants = list
		return
	}
	if before.exceeds(after) {
		p.occupants.releases++
	}

	p.occupants.addToTotal(n, -1)
	if len(list) > 0 {
		n.occupancy = &occupancy{occupants: list, booked: after}
		p.occupants.nodes.Insert(n)
	} else {
		n.occupancy = nil
		p.occupants.nodes.Delete(n)
	}
	p.occupants.addToTotal(n, 1)

	// The new occupants are booked first, so that a domain which stays closed is never opened.
	p.bookOccupants(n, after, 1)
	p.bookOccupants(n, before, -1)
}

func (p *Pool) bookOccupants(n *Node, f *footprint, sign int) {
	if f == noFootprint {
		return
	}
	for _, c := range p.capacities {
		if c != p.empty {
			c.book(booking{n, f, sign})
		}
	}
	p.existing.add(n, f.satisfies, sign)
}

func (n *Node) occupantFootprint() *footprint {
	if n.occupancy == nil {
		return noFootprint
	}
	return n.occupancy.booked
}

func (o *occupants) addToTotal(n *Node, sign int) {
	if !n.Ready() {
		return
	}
	for r, amount := range n.occupantFootprint().amounts {
		o.total[r] += int64(sign) * amount
	}
}

func (p *Pool) footprintOf(list []model.Occupant) *footprint {
	if len(list) == 0 {
		return noFootprint
	}
	var c constraints
	amounts := make([]int64, len(p.resources.names))
	for i := range list {
		o := &list[i]
		for r, name := range p.resources.names {
			amounts[r] += o.Requests[name]
		}
		c.countedBy = append(c.countedBy, p.rules.antiAffinity(repelSelected, o.AntiAffinity)...)
		for _, rule := range p.rules.selectingOccupant(0, o) {
			if !o.Nominated || rule.Effect != requireSelected {
				c.addSelectingRule(rule)
			}
		}
	}
	return &footprint{amounts: amounts, countedBy: c.countedBy, satisfies: c.satisfies}
}

// ApplyRulesToOccupants books again the occupants that any rule after the first known ones selects.
// See [Pool.RuleCount].
func (p *Pool) ApplyRulesToOccupants(known int) {
	// Occupants are never placed, so a rule that only keeps the selected Pods away means nothing to them.
	if !slices.ContainsFunc(p.rules.all[known:], func(r *podRule) bool { return r.Effect != repelSelected }) {
		return
	}
	isSelected := func(o model.Occupant) bool { return len(p.rules.selectingOccupant(known, &o)) > 0 }
	for n := range p.occupants.nodes {
		if slices.ContainsFunc(n.occupancy.occupants, isSelected) {
			p.setOccupants(n, n.occupancy.occupants)
		}
	}
}

func (p *Pool) reindexOccupants() {
	p.occupants.total = make([]int64, len(p.resources.names))
	for _, n := range p.nodes {
		if n != nil && n.occupancy != nil {
			list := n.occupancy.occupants
			n.occupancy = nil
			p.setOccupants(n, list)
		}
	}
}
