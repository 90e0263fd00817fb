package judge

import (
	"fmt"
	"slices"
)

// nodeSet is unique in its pool, so two are equal only if they are the same pointer.
type nodeSet struct {
	nodes []int
	// has is by node.
	has     []bool
	needGPU bool
}

func (p *pool) nodeSetOf(g *gang, count int) *nodeSet {
	var nodes []int
	roomInDomain := map[string]int{}
	for i, node := range p.run.Nodes {
		if room := node.Has.roomFor(g.Member); room > 0 && g.accepts(node) {
			nodes = append(nodes, i)
			roomInDomain[node.Labels[g.Within]] += room
		}
	}
	if g.Within != "" {
		nodes = filter(nodes, func(i int) bool { return roomInDomain[p.run.Nodes[i].Labels[g.Within]] >= count })
	}
	return p.newNodeSet(nodes, g.Member[GPU] > 0)
}

func (p *pool) newNodeSet(nodes []int, needGPU bool) *nodeSet {
	key := fmt.Sprint(nodes, needGPU)
	if p.nodeSets[key] == nil {
		set := &nodeSet{nodes: nodes, has: make([]bool, len(p.run.Nodes)), needGPU: needGPU}
		for _, node := range nodes {
			set.has[node] = true
		}
		p.nodeSets[key] = set
	}
	return p.nodeSets[key]
}

func (s *nodeSet) overlaps(other *nodeSet) bool {
	return slices.ContainsFunc(s.nodes, func(node int) bool { return other.has[node] })
}

func (s *nodeSet) covers(other *nodeSet) bool {
	return !slices.ContainsFunc(other.nodes, func(node int) bool { return !s.has[node] })
}

func (g *gang) accepts(node Node) bool {
	for label, values := range g.Selector {
		if !slices.Contains(values, node.Labels[label]) {
			return false
		}
	}
	if g.Within != "" && node.Labels[g.Within] == "" {
		return false
	}
	return !slices.ContainsFunc(node.Taints, func(taint string) bool { return !slices.Contains(g.Tolerates, taint) })
}

// freeBeside is what each node has left beside the members.
func (p *pool) freeBeside(members []*member) []Resources {
	free := make([]Resources, len(p.run.Nodes))
	for i := range free {
		free[i] = p.run.Nodes[i].Has
	}
	for _, m := range members {
		free[m.node] = free[m.node].plus(m.gang.Member, -1)
	}
	return free
}

// hasRoom reports whether a waiter fits beside the members. Its own are all alike, so counting is exact.
func (p *pool) hasRoom(w *waiter, members []*member) bool {
	free := p.freeBeside(members)
	roomInDomain := map[string]int{}
	for _, node := range w.set.nodes {
		domain := p.run.Nodes[node].Labels[w.gang.Within]
		roomInDomain[domain] += free[node].roomFor(w.gang.Member)
		if roomInDomain[domain] >= w.count {
			return true
		}
	}
	return false
}

// heldBy is what a queue has of the members.
func heldBy(q *queue, members []*member) (held Resources) {
	for _, m := range members {
		if m.gang.queue == q {
			held = held.plus(m.gang.Member, 1)
		}
	}
	return held
}

// exceeded lists the limits that a waiter would pass if its queue held so much without it.
func (w *waiter) exceeded(held Resources) (resources []Resource) {
	total, limits := held.plus(w.gang.Member, w.count), w.gang.queue.Limits
	for _, r := range allResources {
		if w.gang.Member[r] > 0 && limits[r] > 0 && total[r] > limits[r] {
			resources = append(resources, r)
		}
	}
	return resources
}

func (p *pool) isWithinLimits(w *waiter, members []*member) bool {
	return !w.gang.queue.hasLimits() || w.exceeded(heldBy(w.gang.queue, members)) == nil
}
