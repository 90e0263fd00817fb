package judge

import "slices"

// checkFirstsCannotStart is for a settled pool. Borrowers and extras delay nobody only if they do give way.
func (p *pool) checkFirstsCannotStart() {
	if slices.ContainsFunc(p.members, isLeaving) {
		return
	}
	for _, w := range filter(p.waiters, func(w *waiter) bool { return w.mayHaveLed && !w.faulted }) {
		if slices.ContainsFunc(mayKeepNodesFrom(w, p.mayBeAhead(w, p.waiters)), func(other *waiter) bool { return other.set.overlaps(w.set) }) {
			continue
		}
		p.saw(FirstWaited)
		ofRoom, ofLimits := inTheWayOf(w, p.members)
		if p.hasRoom(w, ofRoom) && !p.mayBeLimited(w, ofLimits) {
			w.faulted = true
			yielding := filter(p.members, func(m *member) bool {
				return m.surelyYieldsTo(w) && (w.set.has[m.node] || m.gang.queue == w.gang.queue)
			})
			p.fault(Delay, "%s waits, though nobody is ahead of it and it fits without those that it may preempt: [%s]",
				p.describe(w), p.describeMembers(yielding))
		}
	}
}
