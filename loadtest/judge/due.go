package judge

import "slices"

// surelyYieldsTo reports whether the waiter may preempt the member whatever the queues' shares are.
func (m *member) surelyYieldsTo(w *waiter) bool {
	if _, hasPreemptedIt := w.gang.preemptedBy[m.gang]; hasPreemptedIt {
		return false
	}
	return m.isOutrankedBy(w) || m.lender == w || m.isExtraFor(w) && !w.isJoiner()
}

// mayYieldTo reports whether the waiter's reservation may count on the member being gone.
func (m *member) mayYieldTo(w *waiter) bool {
	return m.leaving || m.isOutrankedBy(w) || m.isExtraFor(w) || m.mayBorrowFrom(w)
}

func (m *member) isOutrankedBy(w *waiter) bool {
	g := m.gang
	return g.Class.Value < w.gang.Class.Value && (g.Class.Preemptible || g.isWorkload() || m.extra)
}

func (m *member) isExtraFor(w *waiter) bool {
	g := m.gang
	return m.extra && g.Class.Value <= w.gang.Class.Value
}

func (m *member) mayBorrowFrom(w *waiter) bool {
	return m.gang.Class.Preemptible && m.start >= w.gang.arrived
}

// inTheWayOf lists the members that may stand between a waiter and room, and between it and its queue's limits.
func inTheWayOf(w *waiter, members []*member) (ofRoom, ofLimits []*member) {
	ofRoom = filter(members, func(m *member) bool { return !m.surelyYieldsTo(w) })
	ofLimits = filter(members, func(m *member) bool { return !m.surelyYieldsTo(w) || !m.isOutrankedBy(w) })
	return ofRoom, ofLimits
}

// fitTest is hasRoom or isWithinLimits.
type fitTest func(*waiter, []*member) bool

// firstFit is when enough of the members will have reached their time limits for the waiter to pass the test.
func (p *pool) firstFit(w *waiter, members []*member, fits fitTest) moment {
	at := p.now
	for at != never {
		members = filter(members, func(m *member) bool { return m.end > at })
		if fits(w, members) {
			break
		}
		at = never
		for _, m := range members {
			at = min(at, m.end)
		}
	}
	return at
}

// dueAlone is the latest that a waiter can be due beside the members, if nobody is ahead of it.
func (p *pool) dueAlone(w *waiter, members []*member) moment {
	ofRoom, ofLimits := inTheWayOf(w, members)
	return max(p.firstFit(w, ofRoom, p.hasRoom), p.firstFit(w, ofLimits, p.isWithinLimits))
}

// dueAfter is the latest that a waiter can be due behind the reservations of those ahead. At worst they run one
// after another. Those of one queue and one node set have only one reservation between them.
func (p *pool) dueAfter(w *waiter, ahead []*waiter, members []*member) moment {
	type reserver struct {
		set   *nodeSet
		queue *queue
	}
	due := p.dueAlone(w, members)
	longest := map[reserver]moment{}
	for _, other := range ahead {
		due = max(due, p.dueAlone(other, members))
		key := reserver{other.set, other.gang.queue}
		longest[key] = max(longest[key], other.gang.limit())
	}
	for _, limit := range longest {
		due = due.after(limit)
	}
	return due
}

// dueApart is the latest that a waiter can be due on the nodes that none of those ahead can use.
func (p *pool) dueApart(w *waiter, ahead []*waiter, members []*member) moment {
	apart := *w
	apart.set = &nodeSet{nodes: filter(w.set.nodes, func(node int) bool {
		return !slices.ContainsFunc(ahead, func(other *waiter) bool { return other.set.has[node] })
	})}
	return p.dueAlone(&apart, members)
}
