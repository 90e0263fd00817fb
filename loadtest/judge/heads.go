package judge

import "slices"

// standing is what is known of a waiter's time as a head.
type standing struct {
	// mayHaveLed says that it may have been a head, from the snapshot ledFrom on.
	mayHaveLed bool
	ledFrom    int
	// sawRelease says that some room has been freed since.
	sawRelease bool

	// surelyLeads says that it was a head, and lacked room, when the pool last settled.
	surelyLeads bool
	// wasOffered says that room which it could use has been freed since the last snapshot.
	wasOffered bool
	// surelyProtected says that such room was too little, in the snapshot protectedFrom.
	surelyProtected bool
	protectedFrom   int

	// passers are the members that have passed it since it has had no due time.
	passers []*member
	// faulted says that its needless wait has been reported.
	faulted bool
}

// nodeSetsInLine lists the waiters' sets, each once.
func (p *pool) nodeSetsInLine() (sets []*nodeSet) {
	for _, w := range p.waiters {
		if !slices.Contains(sets, w.set) {
			sets = append(sets, w.set)
		}
	}
	return sets
}

// possibleHeads lists the waiters that may be the head of a node set, and reports whether one of them surely is.
func (p *pool) possibleHeads(set *nodeSet) (heads []*waiter, oneIs bool) {
	heads = filter(p.waiters, func(w *waiter) bool { return w.set == set && !w.gang.nominated && !p.isSurelyBlockedOnlyByLimits(w) })
	unlimited := filter(heads, func(w *waiter) bool { return !p.mayBeLimited(w, p.members) })
	// Only the first of each queue are compared across queues. One that is protected holds nobody back once its own queue has put another first.
	fronts := filter(heads, func(w *waiter) bool {
		return !slices.ContainsFunc(unlimited, func(other *waiter) bool { return other.gang.queue == w.gang.queue && !mayPrecedeInQueue(w, other) })
	})
	rivals := filter(unlimited, func(w *waiter) bool { return slices.Contains(fronts, w) })
	heads = filter(fronts, func(w *waiter) bool {
		return !slices.ContainsFunc(rivals, func(other *waiter) bool {
			return other.gang.queue != w.gang.queue && p.isSurelyBehind(w, other, fronts)
		})
	})
	return heads, len(heads) > 0 && len(unlimited) > 0
}

// isSurelyBehind is false if the order may go round in a circle: the waiter goes before a third, which is protected from the other.
func (p *pool) isSurelyBehind(w, other *waiter, fronts []*waiter) bool {
	return !p.mayPrecede(w, other) && !slices.ContainsFunc(fronts, func(third *waiter) bool {
		isOfThirdQueue := third.gang.queue != w.gang.queue && third.gang.queue != other.gang.queue
		return isOfThirdQueue && third.gang.Class.Value == other.gang.Class.Value && p.mayBeProtectedFrom(third, other) && p.mayPrecede(w, third)
	})
}

// isSurelyBlockedOnlyByLimits reports whether a waiter has had room all along, but is over its queue's limits
// whatever it preempts. It then keeps no nodes from other queues.
func (p *pool) isSurelyBlockedOnlyByLimits(w *waiter) bool {
	if !w.gang.queue.hasLimits() || w.mayHaveLed || !p.hasRoom(w, p.members) {
		return false
	}
	return !p.isWithinLimits(w, filter(p.members, func(m *member) bool { return !p.startedNow(m) && !m.mayYieldTo(w) }))
}

// mayBeLimited reports whether a waiter may be over its queue's limits beside the members, and what others have reserved of them.
func (p *pool) mayBeLimited(w *waiter, members []*member) bool {
	q := w.gang.queue
	if !q.hasLimits() {
		return false
	}
	held := heldBy(q, members)
	for _, other := range p.waiters {
		if other != w && other.gang.queue == q && (other.gang.nominated || mayPrecedeInQueue(other, w)) {
			held = held.plus(other.gang.Member, other.count)
		}
	}
	return w.exceeded(held) != nil
}

// mayKeepNodesFrom lists those of the others that may have a reservation of nodes which binds a waiter.
func mayKeepNodesFrom(w *waiter, others []*waiter) []*waiter {
	return filter(others, func(other *waiter) bool {
		sharesLimits := other.gang.queue == w.gang.queue && w.gang.queue.hasLimits()
		return other.mayHaveLed || other.gang.nominated || sharesLimits
	})
}

func (p *pool) notePossibleHeads() {
	for _, set := range p.nodeSetsInLine() {
		heads, _ := p.possibleHeads(set)
		for _, w := range heads {
			if !w.mayHaveLed {
				w.mayHaveLed, w.ledFrom = true, p.decidedFrom
			}
		}
	}
}

// noteSureHeads is for a settled pool. A waiter that may have lost the lead may also have lost its protection.
func (p *pool) noteSureHeads() {
	var sure []*waiter
	for _, set := range p.nodeSetsInLine() {
		if heads, oneIs := p.possibleHeads(set); oneIs && len(heads) == 1 && !p.hasRoom(heads[0], p.members) {
			sure = append(sure, heads[0])
		}
	}
	for _, w := range p.waiters {
		w.surelyLeads = slices.Contains(sure, w)
		if !w.surelyLeads {
			w.surelyProtected, w.passers = false, nil
		}
	}
}
