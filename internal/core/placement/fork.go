package placement

import (
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// fork returns a state that decides as this one would, and whose rounds leave this one as it is.
// It has every holder, but only the given entries of the line. It is valid until a node or an occupant changes.
// It also returns the copy of each entry.
func (s *state) fork(waiting []*entry) (*state, map[*entry]*entry) {
	f := &state{
		pool:            s.pool,
		queues:          s.queues.Clone(),
		budgets:         s.budgets,
		history:         s.history,
		backfillInOrder: s.backfillInOrder,
		isResponsive:    s.isResponsive,
		gangs:           make(map[string]*entry, len(waiting)),
		gangsInQueue:    map[*share.Queue]int{},
		counters:        s.counters,
		lateArrivals:    lateArrivals{lastArrival: s.lastArrival, lastNumber: s.lastNumber},
	}
	f.line = newLine(&f.staleReasons, f.isResponsive)
	f.nominations = &nominations{state: f}
	f.protections = &protections{state: f}
	f.reservations = &reservations{state: f, serials: s.reservations.serials, plans: s.reservations.plans}

	c := copier{from: s, to: f, entries: map[*entry]*entry{}}
	c.copyHolders()
	c.copyLine(waiting)
	c.copyReservations()
	return f, c.entries
}

type copier struct {
	from, to *state
	entries  map[*entry]*entry
}

// entry returns the one copy of an entry. It is neither in line nor among the holders until it is added there.
func (c *copier) entry(original *entry) *entry {
	if g := c.entries[original]; g != nil {
		return g
	}
	g := new(*original)
	c.entries[original] = g
	g.Queue = c.to.queues.Get(original.Queue.Name())
	g.set, g.reservation, g.protection, g.bookings, g.joiners = nil, nil, nil, nil, nil
	g.preemptedRanks = maps.Clone(g.preemptedRanks)
	if original.joining == nil {
		c.to.gangs[g.ID] = g
		return g
	}
	g.joining = new(*original.joining)
	g.joining.parent = c.entry(original.joining.parent)
	g.joining.parent.joiners = append(g.joining.parent.joiners, g)
	return g
}

func (c *copier) copyHolders() {
	from := c.from.holders
	to := newHolders(c.to.pool, from.present.Snapshot(), c.to.queues, c.to)
	to.isHypothetical = true
	to.clock, to.releases, to.spreadBookings = from.clock, from.releases, from.spreadBookings
	c.to.holders = to
	for _, original := range from.all() {
		g := c.entry(original)
		to.addToIndexes(g)
		for _, b := range original.bookings {
			b = new(*b)
			b.holder = g
			if b.victim.Queue != nil {
				b.victim.Queue = g.Queue
			}
			g.bookings = append(g.bookings, b)
			to.addBooking(b)
		}
	}
	for _, original := range c.from.nominations.preemptors {
		g := c.entry(original)
		g.nomination = &nomination{Nomination: original.nomination.Nomination, disruptions: original.nomination.disruptions}
		c.to.nominations.preemptors = append(c.to.nominations.preemptors, g)
	}
}

func (c *copier) copyLine(waiting []*entry) {
	for _, original := range waiting {
		g := c.entry(original)
		if g.inLine() {
			continue
		}
		c.to.line.add(g)
		if len(g.set.inOrder.entries) == 1 {
			c.copyFailure(&g.set.failedStart, &original.set.failedStart)
			c.copyFailure(&g.set.failedPreemption, &original.set.failedPreemption)
		}
		if original.protection != nil {
			g.protection = new(*original.protection)
			g.protection.best = maps.Clone(g.protection.best)
			g.protection.notedAt = 0
			c.to.protections.entries = append(c.to.protections.entries, g)
		}
	}
	for _, original := range c.from.unplaced {
		if g := c.entries[original]; g != nil {
			c.to.unplaced = append(c.to.unplaced, g)
		}
	}
}

// copyFailure leaves out one that depends on the sections' clock, since the fork has its own.
func (c *copier) copyFailure(to, from *failure) {
	if from.at != 0 && from.terms.sharesAt == 0 && from.terms.limitsAt == 0 {
		c.to.failed.remember(to, from.failureKey, from.at)
	}
}

func (c *copier) copyReservations() {
	copies := map[*reservation]*reservation{}
	for _, original := range c.from.reservations.all {
		head := c.entries[original.head]
		if head == nil || !head.inLine() {
			continue
		}
		r := new(*original)
		r.head, head.reservation = head, r
		r.crowded = slices.Clone(r.crowded)
		r.checkedAt, r.misses = checkKey{}, [2]fit.Miss{}
		copies[original] = r
		c.to.reservations.all = append(c.to.reservations.all, r)
	}
	for _, r := range c.to.reservations.all {
		var ahead []*reservation
		for _, original := range r.ahead {
			if copies[original] != nil {
				ahead = append(ahead, copies[original])
			}
		}
		r.ahead = ahead
	}
}

// forkedPlans works the heads' plans out in a fork, since when a plan is made bears on where it lies.
type forkedPlans struct {
	planner
	copies map[*entry]*entry
}

func forkPlans(s *state, now instant) *forkedPlans {
	var heads []*entry
	for _, r := range s.reservations.all {
		heads = append(heads, r.head)
	}
	fork, copies := s.fork(heads)
	fork.followChangedNodes()
	return &forkedPlans{planner{fork, now}, copies}
}

// of returns a head's reservation, up to date.
func (p *forkedPlans) of(head *entry) *reservation {
	r := p.copies[head].reservation
	p.update(r)
	return r
}
