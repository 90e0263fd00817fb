package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// peers are the nodes of a rank's segment, its own first.
func (e *Engine) peers(r *gang.Record, rank int) (nodes []*node) {
	size := r.Topology.Segment
	if size == 0 || r.Topology.Required == "" || rank < 0 {
		return nil
	}
	first := rank - rank%size
	nodes = append(nodes, e.node(r.Members[rank].Slot))
	for other := first; other < min(first+size, len(r.Members)); other++ {
		nodes = append(nodes, e.node(r.Members[other].Slot))
	}
	return nodes
}

// labelled is the first of the nodes that has a label, or nil.
func labelled(nodes []*node, label string) *node {
	if i := slices.IndexFunc(nodes, func(n *node) bool { return n.has(label) }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// groupHomes has a node in the domain of each group that has members, or room kept for them.
type groupHomes map[model.Group]*node

func (e *Engine) groupHomes(r *gang.Record) groupHomes {
	homes := groupHomes{}
	for i := range r.Members {
		m := &r.Members[i]
		if m.State.Ended() && (m.Extra || m.Released || m.State == events.MemberSucceeded) {
			continue
		}
		for _, group := range r.Roles[m.Role].Groups {
			if n := e.node(m.Slot); n.has(group.Label) {
				homes[group] = n
			}
		}
	}
	return homes
}

func (h groupHomes) pins(r *gang.Record, role int) (pins map[string]string) {
	for _, group := range r.Roles[role].Groups {
		if n := h[group]; n != nil {
			if pins == nil {
				pins = map[string]string{}
			}
			pins[group.Label], _ = n.label(group.Label)
		}
	}
	return pins
}

// confined is what a joiner asks, within its groups' and its gang's topology rules.
func (g *entry) confined() ([]model.Role, model.Topology) {
	role, label, value := g.roles[0], g.parent.topology.Required, g.domain
	role.Groups = slices.DeleteFunc(slices.Clone(role.Groups), func(group model.Group) bool {
		pinned, ok := g.pins[group.Label]
		if ok {
			pin(&role.Needs, group.Label, pinned)
		}
		return ok
	})
	if n := labelled(g.peers, label); n != nil {
		value, _ = n.label(label)
	} else if label == "" || g.parent.topology.Segment > 0 {
		return []model.Role{role}, model.Topology{Required: label}
	}
	pin(&role.Needs, label, value)
	return []model.Role{role}, model.Topology{}
}

func pin(needs *model.Needs, label, value string) {
	asked := needs.Cluster
	if label == model.ClusterLabel {
		needs.Cluster = value
	} else {
		selector := map[string]string{}
		maps.Copy(selector, needs.NodeSelector)
		asked, selector[label], needs.NodeSelector = selector[label], value, selector
	}
	if cmp.Or(asked, value) != value {
		needs.Unsupported = fmt.Sprintf("it asks for %s=%s, and must join its gang in %s=%s", label, asked, label, value)
	}
}
