package placement

import "slices"

// partition numbers the domains of one node label, for rules between Pods. A Pod
// sees only its own cluster's, so no domain spans two. With no label, each node is one.
type partition struct {
	label string
	of    []int32 // the domain, by node; -1 for one without the label
	nodes [][]int // the ready ones, by domain
	ids   map[[2]string]int32
	// wide says that some domain has several nodes.
	wide bool
}

func (inv *inventory) partition(label string) *partition {
	p := inv.partitions[label]
	if p == nil {
		p = &partition{label: label, of: make([]int32, len(inv.nodes)), ids: map[[2]string]int32{}}
		for i, n := range inv.nodes {
			d := p.number(n)
			p.of[i] = d
			if d >= 0 {
				p.nodes[d] = append(p.nodes[d], i)
				p.wide = p.wide || len(p.nodes[d]) > 1
			}
		}
		inv.partitions[label] = p
	}
	return p
}

func (p *partition) number(n *node) int32 {
	value, ok := n.Name, true
	if p.label != "" {
		value, ok = n.label(p.label)
	}
	if !ok || !n.reported {
		return -1
	}
	d, known := p.ids[[2]string{n.cluster, value}]
	if !known {
		d, p.nodes = int32(len(p.nodes)), append(p.nodes, nil)
		p.ids[[2]string{n.cluster, value}] = d
	}
	return d
}

// domain also serves for a node that is not ready, whose Pods still count in their zone.
func (p *partition) domain(n *node) int32 {
	if n.index >= 0 {
		return p.of[n.index]
	}
	return p.number(n)
}

// within reports whether nodes that share a domain of p always share one of outer.
func (p *partition) within(outer *partition) bool {
	return p == outer || !p.wide || !slices.ContainsFunc(p.nodes, func(nodes []int) bool {
		return len(nodes) > 1 && slices.ContainsFunc(nodes, func(node int) bool { return outer.of[node] < 0 || outer.of[node] != outer.of[nodes[0]] })
	})
}

// outermost is the partition that all the others lie within, or nil.
func outermost(all []*partition) *partition {
	for _, p := range all {
		if !slices.ContainsFunc(all, func(other *partition) bool { return !other.within(p) }) {
			return p
		}
	}
	return nil
}

// innermost is the partition that lies within all the others, or nil.
func innermost(all []*partition) *partition {
	for _, p := range all {
		if !slices.ContainsFunc(all, func(other *partition) bool { return !p.within(other) }) {
			return p
		}
	}
	return nil
}
