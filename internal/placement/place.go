package placement

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/muster-scheduler/muster/internal/gang"
)

// shape is the members of a gang that ask the same of their nodes, whatever
// their roles.
type shape struct {
	needs      gang.Needs
	allows     func(*node) bool
	roles      []int
	min, count int
}

func shapesOf(roles []gang.Role) (shapes []*shape) {
	byNeeds := map[string]*shape{}
	for i := range roles {
		key, _ := json.Marshal(roles[i].Needs) // it was decoded from JSON
		s := byNeeds[string(key)]
		if s == nil {
			s = &shape{needs: roles[i].Needs, allows: selector(roles[i].Needs)}
			shapes, byNeeds[string(key)] = append(shapes, s), s
		}
		s.roles, s.min, s.count = append(s.roles, i), s.min+roles[i].Min, s.count+roles[i].Count
	}
	return shapes
}

// domain is a set of nodes that a whole gang may be placed on.
type domain struct {
	value string // of the required topology label
	nodes []*node
}

// domains lists where a gang may go: within one cluster first, then across them.
func (e *Engine) domains(label string) []domain {
	domains := e.split(label, true)
	if len(e.nodes) > 0 && e.nodes[0].cluster != e.nodes[len(e.nodes)-1].cluster {
		domains = append(domains, e.split(label, false)...)
	}
	return domains
}

func (e *Engine) split(label string, byCluster bool) (domains []domain) {
	index := map[nodeName]int{}
	for _, n := range e.nodes {
		value, ok := n.Labels[label]
		if !ok && label != "" {
			continue
		}
		key := nodeName{name: value}
		if byCluster {
			key.cluster = n.cluster
		}
		if _, seen := index[key]; !seen {
			index[key], domains = len(domains), append(domains, domain{value: value})
		}
		domains[index[key]].nodes = append(domains[index[key]].nodes, n)
	}
	return domains
}

// place takes the first domain that holds the gang whole, or else the one that
// holds its minimum and the most extras. It returns nil if none does.
func (e *Engine) place(g *entry) (best *gang.Place) {
	shapes, size := shapesOf(g.roles), gang.Count(g.roles)
	for _, d := range e.domains(g.topology.Required) {
		f := newFit(shapes, d.nodes, false)
		if !f.minimum() {
			continue
		}
		f.extras()
		if slots := f.slots(g.roles); best == nil || len(slots) > len(best.Slots) {
			best = &gang.Place{Attempt: g.attempt, Slots: slots, Domain: d.value}
		}
		if len(best.Slots) == size {
			break
		}
	}
	return best
}

// slots deals each shape's nodes to its roles, needed members first, and
// returns them in rank order.
func (f *fit) slots(roles []gang.Role) (slots []gang.Slot) {
	for i, s := range f.shapes {
		nodes := f.chosen[i]
		deal := func(role, most int) {
			n := min(most, len(nodes))
			for _, node := range nodes[:n] {
				slots = append(slots, gang.Slot{Role: role, Cluster: node.cluster, Node: node.Name})
			}
			nodes = nodes[n:]
		}
		for _, role := range s.roles {
			deal(role, roles[role].Min)
		}
		for _, role := range s.roles {
			deal(role, roles[role].Count-roles[role].Min)
		}
	}
	slices.SortStableFunc(slots, func(a, b gang.Slot) int { return cmp.Compare(a.Role, b.Role) })
	return slots
}
