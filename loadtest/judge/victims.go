package judge

import "slices"

func (p *pool) checkTurns(by, g *gang) {
	p.sawIf(len(by.preemptedBy) > 0, VictimPreempted)
	if at, wasItsVictim := by.preemptedBy[g]; wasItsVictim {
		p.fault(Turns, "%s preempts %s, which preempted it at %s", by.name, g.name, at)
	}
	g.preemptedBy[by] = p.now
}

// checkVictims spares each victim in turn. All that the round started is taken to have been there already.
func (p *pool) checkVictims(taken *preemption) {
	first := p.firstWaiterOf(taken.by)
	if first == nil || taken.isVague || p.hasRivalNominee(first) {
		return
	}
	preemptor := *first
	if first.isJoiner() { // the events do not say how many of them the victims are for
		preemptor.count = len(filter(p.waiters, func(w *waiter) bool { return w.gang == taken.by }))
	}
	p.sawIf(len(taken.victims) > 1, SeveralVictims)
	staying := filter(p.members, func(m *member) bool { return !m.leaving })
	for _, spared := range taken.victims {
		if len(spared) == 0 {
			continue // a workload of which only extras were left
		}
		if p.mayServeAnother(taken, spared) {
			continue
		}
		p.sawIf(spared[0].extra, ExtraVictim)
		p.sawIf(!spared[0].extra, WholeVictim)
		if members := slices.Concat(staying, spared); p.hasRoom(&preemptor, members) && p.isWithinLimits(&preemptor, members) {
			p.fault(Victims, "%s would have fitted without preempting %s; its victims were %s",
				p.describe(&preemptor), p.describeMembers(spared), p.describeMembers(slices.Concat(taken.victims...)))
		}
	}
}

// mayServeAnother reports whether a victim may be needed for a nomination that the events do not locate: that of its own
// joiner, which would have stayed with it, or that of a later preemptor of the round, which may count on its room.
func (p *pool) mayServeAnother(taken *preemption, spared victim) bool {
	if g := spared[0].gang; g.nominated && !spared[0].extra && p.nodeSetOf(g, 1).overlaps(p.firstWaiterOf(taken.by).set) {
		return true
	}
	return slices.ContainsFunc(p.round.preemptions, func(later *preemption) bool {
		w := p.firstWaiterOf(later.by)
		return later.event > taken.event && w != nil && slices.ContainsFunc(spared, func(m *member) bool { return w.set.has[m.node] })
	})
}
