package placement

import (
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// schedule is the plans of several heads, which may follow one another on the same nodes.
type schedule []planned

// planned is a reservation's plan, and the period that it is taken to have.
type planned struct {
	reservation *reservation
	period
}

func (r *reservation) planned() planned { return planned{r, r.period} }

func scheduleOf(reservations []*reservation) schedule {
	s := make(schedule, len(reservations))
	for i, r := range reservations {
		s[i] = r.planned()
	}
	return s
}

func (s schedule) assuming(a assumption) (assumed schedule) {
	for _, p := range s {
		if period, counts := a.periodOf(p.period); counts {
			assumed = append(assumed, planned{p.reservation, period})
		}
	}
	return assumed
}

// changesFor lists, in order, the moments strictly between two others at which a plan starts, ends,
// or comes into the way of a gang that would start then.
func (s schedule) changesFor(timeLimit time.Duration, from, until moment) (changes []moment) {
	for _, p := range s {
		changes = append(changes, p.due) // it may preempt what was in the way until then
		if p.end != never {
			changes = append(changes, moment{at: p.end})
		}
		if p.due.hasTime() && p.due.at != soon && timeLimit != noTimeLimit {
			changes = append(changes, moment{at: p.due.at - instant(timeLimit) + 1})
		}
	}
	changes = slices.DeleteFunc(changes, func(m moment) bool { return !from.isBefore(m) || !m.isBefore(until) })
	slices.SortFunc(changes, moment.compare)
	return slices.Compact(changes)
}

// subtractAt subtracts what the plans have on a node at a moment.
func (s schedule) subtractAt(free []int64, n *fit.Node, m moment) {
	for _, p := range s {
		if p.covers(m) {
			for r, amount := range p.reservation.amounts[n] {
				free[r] -= amount
			}
		}
	}
}

// lowerToSpare lowers amounts to the least that a node has to spare when any of the matching plans starts there.
func (s schedule) lowerToSpare(amounts []int64, h *holders, n *fit.Node, matches func(planned) bool) {
	const usualResources = 8
	spare := make([]int64, 0, usualResources)
	for _, p := range s {
		if p.reservation.amounts[n] == nil || !matches(p) {
			continue
		}
		spare = append(spare[:0], h.present.FreeOn(n)...)
		for _, use := range h.usage.on(n) {
			fit.AddAmounts(spare, p.reservation.viewpoint.goneAt(p.due, use.booking).of(use.members), 1)
		}
		s.subtractAt(spare, n, p.due)
		for r := range amounts {
			amounts[r] = min(amounts[r], spare[r])
		}
	}
}

// leastSpare is the least that a node has to spare when any of the matching plans starts there.
func (s schedule) leastSpare(h *holders, n *fit.Node, matches func(planned) bool) []int64 {
	least := slices.Repeat([]int64{math.MaxInt64}, len(h.pool.Resources()))
	s.lowerToSpare(least, h, n, matches)
	return least
}

// isShortOf reports whether a node lacks some resource that the amounts have. They may have been subtracted from spare already.
func isShortOf(amounts, spare []int64, stillToSubtract bool) bool {
	for r, amount := range amounts {
		if amount > 0 && (spare[r] < 0 || (stillToSubtract && spare[r] < amount)) {
			return true
		}
	}
	return false
}

// roomDuring is the part of a capacity's free room that the plans need at some time in a period. The capacity must show its start.
func (s schedule) roomDuring(during period, c *fit.Capacity, h *holders) fit.Room {
	s = slices.DeleteFunc(slices.Clone(s), func(p planned) bool { return !p.overlaps(during) })
	return s.room(c, func(free []int64, n *fit.Node) {
		s.subtractAt(free, n, during.due)
		s.lowerToSpare(free, h, n, func(p planned) bool { return p.startsDuring(during) })
	})
}

// roomNow is the part of the room that is free now which the plans will need.
func (s schedule) roomNow(h *holders) fit.Room {
	return s.room(h.present, func(free []int64, n *fit.Node) { s.lowerToSpare(free, h, n, func(planned) bool { return true }) })
}

// room takes from each node of the plans what leaveSpare takes from its free room.
// It also keeps away the Pods that the plans' members would keep away.
func (s schedule) room(c *fit.Capacity, leaveSpare func(free []int64, n *fit.Node)) (room fit.Room) {
	var taken []int64
	for i, p := range s {
		room.AddPodRules(p.reservation.members)
		for n := range p.reservation.amounts {
			if slices.ContainsFunc(s[:i], func(earlier planned) bool { return earlier.reservation.amounts[n] != nil }) {
				continue
			}
			taken = append(taken[:0], c.FreeOn(n)...)
			leaveSpare(taken, n)
			for r, free := range c.FreeOn(n) {
				taken[r] = max(0, free-max(0, taken[r]))
			}
			room.AddAmounts(n, taken)
		}
	}
	return room
}
