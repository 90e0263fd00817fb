package judge

import "slices"

// round is decisions that were made together. The events do not show in which order.
type round struct {
	at          moment
	starts      []start
	preemptions []*preemption
	// nominees are the gangs that had nominations before it.
	nominees map[*gang]bool
}

type start struct {
	*waiter
	members []*member
	// wasNominee says that an earlier round gave it the room.
	wasNominee bool
	// isEarly says that it is only nominated in this round, and that the members are where it started just after.
	isEarly bool
}

func (p *pool) openRound() {
	if p.round != nil {
		return
	}
	p.takeStock()
	p.decidedFrom = len(p.snapshots) - 1
	p.round = &round{at: p.now, nominees: map[*gang]bool{}}
	for _, w := range p.waiters {
		if w.gang.nominated {
			p.round.nominees[w.gang] = true
		}
	}
}

func (p *pool) closeRound() {
	if p.round == nil {
		return
	}
	p.takeSnapshot()
	p.checkDelays()
	for _, preemption := range p.round.preemptions {
		p.checkVictims(preemption)
	}
	if !slices.ContainsFunc(p.members, isLeaving) { // so every nominee has had its turn
		for g := range p.round.nominees {
			g.nominated = false
		}
	}
	p.round = nil
	p.changed = true
}

func isLeaving(m *member) bool { return m.leaving }

// startedNow reports whether the round that is being judged started the member.
func (p *pool) startedNow(m *member) bool { return p.round != nil && m.start >= p.round.at }
