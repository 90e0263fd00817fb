package judge

import "slices"

// A head for which freed room was too little stays ahead of each queue that has since cost as much as its own.
// Otherwise a queue whose gangs end would become the cheaper, and take its room back for ever.

func (p *pool) noteRelease(m *member) {
	for _, w := range p.waiters {
		w.sawRelease = w.mayHaveLed
		isOfUse := w.set.has[m.node] && (!w.set.needGPU || m.gang.Member[GPU] > 0)
		w.wasOffered = w.wasOffered || w.surelyLeads && isOfUse
	}
}

func (p *pool) noteProtection() {
	for _, w := range p.waiters {
		// A preemptible head may have to let a queue that is owed the room take the lead.
		if w.wasOffered && !w.surelyProtected && !w.gang.Class.Preemptible && !p.hasRoom(w, p.members) {
			w.surelyProtected, w.protectedFrom = true, len(p.snapshots)-1
		}
		w.wasOffered = false
	}
}

func (p *pool) mayBeProtectedFrom(head, other *waiter) bool {
	if !head.sawRelease {
		return false
	}
	hasCostAsMuch := func(set *nodeSet) bool {
		lowest, highest := p.extremes(p.arenaOf(head.set, set), head.ledFrom, head.gang.queue, other.gang.queue)
		return lowest <= highest+rounding
	}
	return hasCostAsMuch(other.set) || hasCostAsMuch(head.set)
}

// isSurelyProtectedFrom is false unless the two are compared on all of the head's nodes, since only then is it plain which costs count.
func (p *pool) isSurelyProtectedFrom(head, other *waiter) bool {
	if !head.surelyProtected {
		return false
	}
	shared := p.arenaOf(head.set, other.set)
	own, theirs := head.gang.queue, other.gang.queue
	// The last snapshots are those of the present round, which may have raised a cost only after it had used the order.
	costs := p.costsFrom(shared, 0)[head.protectedFrom:max(head.protectedFrom, p.decidedFrom+1)]
	return shared.nodeSet == head.set && slices.ContainsFunc(costs, func(cost []bounds) bool {
		low, high := cost[theirs.index].low, cost[own.index].high
		return low > high+rounding || isSureTie(low, high, theirs, own) && !mayPrecedeInQueue(other, head)
	})
}
