package judge

import (
	"fmt"
	"slices"
	"strings"
)

// checkDelays judges a round's starts by what the time limits promised then. Early ends excuse nothing, and blame nobody.
func (p *pool) checkDelays() {
	p.notePossibleHeads()
	starts := slices.Concat(p.round.starts, p.promptStarts())
	for _, set := range p.nodeSetsInLine() {
		isOnSet := func(s start) bool {
			return slices.ContainsFunc(s.members, func(m *member) bool { return set.has[m.node] })
		}
		if slices.ContainsFunc(starts, isOnSet) {
			p.checkRoomWasKept(set, starts, isOnSet)
		}
	}
	for _, w := range p.waiters {
		isInQueue := func(s start) bool { return s.gang.queue == w.gang.queue }
		if w.gang.queue.hasLimits() && slices.ContainsFunc(starts, isInQueue) && p.reservesLimits(w) {
			p.checkLimitsWereKept(p.passingOf(w, starts, isInQueue))
		}
	}
}

// checkRoomWasKept finds a fault only if the round delayed the set's head, whichever waiter that was.
func (p *pool) checkRoomWasKept(set *nodeSet, starts []start, isOnSet func(start) bool) {
	heads, oneIs := p.possibleHeads(set)
	if !oneIs {
		heads = nil
	}
	for _, w := range p.waiters {
		if w.set == set && !slices.Equal(heads, []*waiter{w}) {
			w.passers = nil
		}
	}
	var stories []string
	for _, head := range heads {
		story := p.delayOfHead(p.passingOf(head, starts, isOnSet), len(heads) == 1)
		if story == "" {
			return
		}
		stories = append(stories, story)
	}
	if len(stories) > 0 {
		p.fault(Delay, "%s", strings.Join(stories, "; or, if it was not the head, "))
	}
}

// delayOfHead tells how the passers delayed a waiter, if that was the head. It returns "" if they may not have.
func (p *pool) delayOfHead(s passing, isSurelyHead bool) string {
	head := s.waiter
	earlier := filter(head.passers, func(m *member) bool { return slices.Contains(p.members, m) })
	head.passers = nil
	if len(s.passers) == 0 || p.isObscured(s) {
		return ""
	}
	s.ahead = filter(mayKeepNodesFrom(head, s.ahead), func(other *waiter) bool { return other.set != head.set })
	members := p.withoutPassers(s)
	due := min(p.dueAfter(head, s.ahead, members), p.dueApart(head, s.ahead, members))
	there, late := p.thereAt(s, due), p.latePassers(s, due, p.hasRoom)
	isFirst := isSurelyHead && len(s.ahead) == 0
	if isFirst && len(s.others) == 0 && p.isSurelyNeverDue(s, p.hasRoom) {
		// Each passer may leave enough room, though together they do not.
		there = filter(earlier, s.surelyStays)
		head.passers = slices.Concat(earlier, late)
	}
	p.notePassing(s, due)

	staying := filter(late, s.surelyStays)
	if len(staying) > 0 && p.hasRoom(head, there) && !p.hasRoom(head, slices.Concat(there, staying)) {
		return fmt.Sprintf("%s was due at %s, and no longer fits then, since it was passed by %s",
			p.describe(head), due, p.describeMembers(staying))
	}
	if isFirst && due != never {
		p.noteLoan(head, slices.Concat(there, staying), late)
	}
	return ""
}

// noteLoan marks a passer that can have started only as a borrower. The head must then take the room back when that lets it start.
func (p *pool) noteLoan(head *waiter, there, late []*member) {
	borrowed := filter(late, func(m *member) bool { return m.mayBorrowFrom(head) && !m.isOutrankedBy(head) && !m.extra })
	if len(borrowed) == 0 || head.isJoiner() || p.hasRoom(head, slices.Concat(there, borrowed)) {
		return
	}
	p.saw(Borrowed)
	if !slices.ContainsFunc(borrowed, func(m *member) bool { return m.gang != borrowed[0].gang }) {
		for _, m := range borrowed {
			m.lender = head
		}
	}
}

func (p *pool) notePassing(s passing, due moment) {
	head := s.waiter
	p.saw(PassedHead)
	p.sawIf(slices.ContainsFunc(p.waiters, func(w *waiter) bool { return w.latest < head.earliest && !w.set.overlaps(head.set) }), PassedSecondHead)
	p.sawIf(due != never && slices.ContainsFunc(s.ahead, func(w *waiter) bool { return w.set.overlaps(head.set) }), PassedOverlapping)
	p.sawIf(due == never, PassedHeadNeverDue)
	for _, passer := range s.passers {
		p.sawIf(passer.isJoiner(), JoinerPassed)
		p.sawIf(passer.isEarly, PreemptorPassed)
		p.sawIf(passer.gang.queue != head.gang.queue && p.isSurelyProtectedFrom(head, passer.waiter), PassedProtectedHead)
	}
}

// reservesLimits reports whether a waiter is surely its queue's first on its node set.
func (p *pool) reservesLimits(w *waiter) bool {
	return !w.gang.nominated && !slices.ContainsFunc(p.waiters, func(other *waiter) bool {
		return other != w && other.set == w.set && other.gang.queue == w.gang.queue && mayPrecedeInQueue(other, w)
	})
}

func (p *pool) checkLimitsWereKept(s passing) {
	if len(s.passers) == 0 || p.isObscured(s) {
		return
	}
	w, q := s.waiter, s.waiter.gang.queue
	s.ahead = filter(s.ahead, func(other *waiter) bool { return other.mayHaveLed || other.gang.queue.hasLimits() })
	due := p.dueAfter(w, s.ahead, p.withoutPassers(s))
	there, staying := p.thereAt(s, due), filter(p.latePassers(s, due, p.isWithinLimits), s.surelyStays)
	p.sawIf(!p.isWithinLimits(w, p.members), PassedAtLimit)
	if all := slices.Concat(there, staying); p.isWithinLimits(w, there) && !p.isWithinLimits(w, all) {
		p.fault(Delay, "%s was due at %s, but queue %s will then hold %s against a limit of %s, since it was passed by %s",
			p.describe(w), due, q.name, heldBy(q, all), q.Limits, p.describeMembers(staying))
	}
}
