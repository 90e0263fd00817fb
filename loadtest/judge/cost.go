package judge

// snapshot is who held what at one point of the run.
type snapshot struct {
	members []member
	// nominated is by queue. It is on nodes that the events do not name.
	nominated []Resources
}

func (p *pool) takeSnapshot() {
	s := snapshot{members: make([]member, len(p.members)), nominated: make([]Resources, len(p.queues))}
	for i, m := range p.members {
		s.members[i] = *m
	}
	for _, w := range p.waiters {
		if q := w.gang.queue.index; w.gang.nominated {
			s.nominated[q] = s.nominated[q].plus(w.gang.Member, w.count)
		}
	}
	p.snapshots = append(p.snapshots, s)
}

// arena is the nodes that two node sets share, on which their gangs' queues are compared.
type arena struct {
	*nodeSet
	// total has no GPUs unless both sets need them.
	total Resources
	// costs is by snapshot and then by queue. It is filled in when it is asked for.
	costs [][]bounds
}

// bounds are those of a cost. Members that are leaving, and nominations, may or may not count.
type bounds struct{ low, high float64 }

func (p *pool) arenaOf(a, b *nodeSet) *arena {
	key := [2]*nodeSet{a, b}
	if known := p.arenas[key]; known != nil {
		return known
	}
	shared := &arena{nodeSet: p.newNodeSet(filter(a.nodes, func(node int) bool { return b.has[node] }), a.needGPU && b.needGPU)}
	for _, node := range shared.nodes {
		shared.total = shared.total.plus(p.run.Nodes[node].Has, 1)
	}
	if !shared.needGPU {
		shared.total[GPU] = 0
	}
	p.arenas[key], p.arenas[[2]*nodeSet{b, a}] = shared, shared
	return shared
}

// costsFrom returns the queues' costs in each snapshot from the given one on.
func (p *pool) costsFrom(a *arena, first int) [][]bounds {
	for _, s := range p.snapshots[len(a.costs):] {
		a.costs = append(a.costs, p.costsIn(a, s))
	}
	return a.costs[first:]
}

func (p *pool) costsIn(a *arena, s snapshot) []bounds {
	staying, leaving := make([]Resources, len(p.queues)), make([]Resources, len(p.queues))
	for _, m := range s.members {
		sums := staying
		if m.leaving {
			sums = leaving
		}
		if q := m.gang.queue.index; a.has[m.node] {
			sums[q] = sums[q].plus(m.gang.Member, 1)
		}
	}
	costs := make([]bounds, len(p.queues))
	for _, q := range p.queues {
		all := staying[q.index].plus(leaving[q.index], 1).plus(s.nominated[q.index], 1)
		costs[q.index] = bounds{a.largestFraction(staying[q.index]) / q.Weight, a.largestFraction(all) / q.Weight}
	}
	return costs
}

func (a *arena) largestFraction(held Resources) (fraction float64) {
	for r, total := range a.total {
		if total > 0 {
			fraction = max(fraction, float64(held[r])/float64(total))
		}
	}
	return fraction
}

// extremes returns the lowest that one queue's cost has been since a snapshot, and the highest that another's has.
func (p *pool) extremes(a *arena, since int, ofLowest, ofHighest *queue) (lowest, highest float64) {
	costs := p.costsFrom(a, since)
	lowest = costs[0][ofLowest.index].low
	for _, cost := range costs {
		lowest = min(lowest, cost[ofLowest.index].low)
		highest = max(highest, cost[ofHighest.index].high)
	}
	return lowest, highest
}
