package judge

import (
	"fmt"
	"slices"
	"strings"
)

// passing is a round as one waiter saw it.
type passing struct {
	waiter *waiter
	// ahead may be ahead of it, and still wait.
	ahead []*waiter
	// passers started, and had to respect its reservation. The others started, and perhaps did not have to.
	passers, others []start
}

// passingOf sorts out the starts that concern a waiter.
func (p *pool) passingOf(w *waiter, starts []start, concerns func(start) bool) passing {
	everyone := slices.Clone(p.waiters)
	for _, s := range starts {
		if !s.isEarly {
			everyone = append(everyone, s.waiter)
		}
	}
	ahead := p.mayBeAhead(w, everyone)
	seen := passing{waiter: w, ahead: filter(ahead, func(other *waiter) bool { return slices.Contains(p.waiters, other) })}
	for _, s := range filter(starts, concerns) {
		if s.wasNominee || s.gang == w.gang || slices.Contains(ahead, s.waiter) || mayBeOwedRoomOf(s.gang, w.gang) {
			seen.others = append(seen.others, s)
		} else {
			seen.passers = append(seen.passers, s)
		}
	}
	return seen
}

// mayBeOwedRoomOf reports whether g might preempt the head for its fair share. The head then holds nothing against it.
func mayBeOwedRoomOf(g, head *gang) bool {
	return head.Class.Preemptible && g.queue != head.queue && g.Class.Value == head.Class.Value
}

// isObscured reports whether a nomination, whose nodes are not known, may have moved the waiter's due time.
func (p *pool) isObscured(s passing) bool {
	return slices.ContainsFunc(p.waiters, func(other *waiter) bool {
		isOlder := p.round.nominees[other.gang] && p.contend(s.waiter, other)
		isOwed := mayBeOwedRoomOf(other.gang, s.waiter.gang) && p.contend(s.waiter, other)
		return other.gang.nominated && (isOlder || isOwed || slices.Contains(s.ahead, other))
	})
}

func membersOfStarts(starts []start) (members []*member) {
	for _, s := range starts {
		members = append(members, s.members...)
	}
	return members
}

// withoutPassers is the most that can have been there when the waiter's due time was worked out.
func (p *pool) withoutPassers(s passing) []*member {
	passed := membersOfStarts(s.passers)
	return filter(p.members, func(m *member) bool { return !slices.Contains(passed, m) })
}

// beforePassers is the least that was there when the passers were chosen. Only whole gangs' events are in the order of the decisions.
func (p *pool) beforePassers(s passing) []*member {
	members := filter(p.members, func(m *member) bool { return !p.startedNow(m) })
	isOrdered := !slices.ContainsFunc(s.passers, func(passer start) bool { return passer.isJoiner() || passer.isEarly })
	for _, other := range s.others {
		if other.wasNominee || isOrdered && p.indexOf(other) < p.indexOf(s.passers[0]) {
			members = append(members, other.members...)
		}
	}
	return members
}

func (p *pool) indexOf(s start) int {
	return slices.IndexFunc(p.round.starts, func(other start) bool { return other.waiter == s.waiter })
}

// surelyStays reports whether neither the waiter nor any ahead of it can be counting on the member's room.
func (s passing) surelyStays(m *member) bool {
	return !m.mayYieldTo(s.waiter) && !slices.ContainsFunc(s.ahead, m.mayYieldTo)
}

// thereAt lists the members that are surely still there at a due time, beside the passers.
func (p *pool) thereAt(s passing, due moment) []*member {
	if due == never { // it may be waiting for any of them
		return nil
	}
	return filter(p.beforePassers(s), func(m *member) bool { return m.end > due+p.slack && s.surelyStays(m) })
}

// isSurelyNeverDue reports whether the waiter needs the room of gangs with no time limit. No passer then ends in time.
func (p *pool) isSurelyNeverDue(s passing, fits fitTest) bool {
	return !fits(s.waiter, filter(p.beforePassers(s), func(m *member) bool { return m.end == never && s.surelyStays(m) }))
}

// latePassers lists the passers' members that do not end by a due time.
func (p *pool) latePassers(s passing, due moment, fits fitTest) []*member {
	noneIsInTime := due == never && p.isSurelyNeverDue(s, fits)
	return filter(membersOfStarts(s.passers), func(m *member) bool {
		return noneIsInTime || m.end == never || m.end > due.after(p.slack)
	})
}

// describeMembers reads like "ml/bert on x-0 x-1 until 5m0s".
func (p *pool) describeMembers(members []*member) string {
	var parts []string
	for len(members) > 0 {
		first := members[0]
		var nodes []int
		for len(members) > 0 && members[0].gang == first.gang && members[0].end == first.end {
			nodes = append(nodes, members[0].node)
			members = members[1:]
		}
		parts = append(parts, fmt.Sprintf("%s (%s each) on %s until %s", first.gang.name, first.gang.Member, p.nodeNames(nodes), first.end))
	}
	return strings.Join(parts, ", and ")
}
