package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// planner works out when and where heads would start.
type planner struct {
	*state
	now instant
}

// upToDate updates the reservations, and lists those that have a plan.
func (p planner) upToDate(all []*reservation) (planned []*reservation) {
	for _, r := range all {
		if r.head != nil {
			p.update(r)
		}
		if r.hasPlan() {
			planned = append(planned, r)
		}
	}
	return planned
}

// update keeps a plan for as long as it holds and no earlier one exists.
func (p planner) update(r *reservation) {
	key := checkKey{p.holders.revision(), p.passes, p.reservations.reorders}
	if r.checkedAt == key {
		return
	}
	r.checkedAt = key
	ahead := p.upToDate(r.ahead)
	p.noteNewCircumstances(r, ahead)
	p.followLimits(r)
	if !r.isBroken && !p.holdsOn(r.crowded, r, ahead) {
		r.isBroken = true
	}
	if r.isBroken || (r.mayBeLate && r.members == nil) {
		r.plan = plan{period: r.period, revision: p.nextPlanRevision()} // the next search starts near the last due time
	}
	if r.isBroken || r.mayBeLate {
		p.findEarlierPlan(r, ahead)
		r.madeAt = p.holders.clock
	}
	r.doubts = doubts{}
}

func (p planner) nextPlanRevision() int {
	p.reservations.plans++
	return p.reservations.plans
}

// noteNewCircumstances adds to a reservation's doubts if its head has changed, or the plans that are ahead of it have.
func (p planner) noteNewCircumstances(r *reservation, ahead []*reservation) {
	key, viewpoint := reservationKey{request: r.head.request}, viewpointOf(r.head)
	if r.head.request.HasAffinity() {
		key.podRevision = p.pool.PodRevision()
	}
	if key != r.madeFor || !viewpoint.equal(&r.viewpoint) {
		r.isBroken = true
	}
	if around := revisionsOf(ahead); !slices.Equal(around, r.madeAround) {
		r.madeAround = around
		r.isBroken = r.isBroken || r.isLowerBound || anyPlanHinders(ahead, r.head.request)
		r.mayBeLate = true
		for n := range r.amounts {
			r.crowded = append(r.crowded, n)
		}
	}
	r.madeFor = key
	r.viewpoint = viewpoint
}

func anyPlanHinders(reservations []*reservation, request *fit.Request) bool {
	return slices.ContainsFunc(reservations, func(r *reservation) bool { return anyHinders(r.members, request) })
}

func anyHinders(members []fit.Member, request *fit.Request) bool {
	return slices.ContainsFunc(members, func(m fit.Member) bool { return m.Hinders(request) })
}

// holdsOn reports whether some of a plan's nodes still have room for it, for as long as its head would run.
func (p planner) holdsOn(nodes []*fit.Node, r *reservation, ahead []*reservation) bool {
	if len(nodes) == 0 {
		return true
	}
	plans := schedule{r.planned()}
	if !r.isLowerBound {
		plans = append(plans, scheduleOf(ahead)...)
	}
	duringIt := func(other planned) bool { return r.covers(other.due) }
	return !slices.ContainsFunc(nodes, func(n *fit.Node) bool {
		return isShortOf(r.amounts[n], plans.leastSpare(p.holders, n, duringIt), false)
	})
}

// findEarlierPlan replaces a reservation's plan with the earliest, if it has none or that is earlier.
func (p planner) findEarlierPlan(r *reservation, ahead []*reservation) {
	until := lastMoment
	if r.members != nil {
		until = r.due
	}
	mayBeLowerBound := len(ahead) > 0 && (r.members == nil || r.isLowerBound)
	for _, a := range assumptions {
		if (a.isLowerBound && !mayBeLowerBound) || !a.order.first().isBefore(until) {
			continue
		}
		search := planSearch{planner: p, reservation: r, timeline: p.reservations.timeline(r, a.order), ahead: scheduleOf(ahead).assuming(a)}
		found, ok := search.run(until)
		if ok {
			r.plan = found
			r.isLowerBound = a.isLowerBound
			return
		}
	}
}

// planSearch looks for the earliest plan for one head, under one assumption.
type planSearch struct {
	planner
	reservation *reservation
	timeline    *timeline
	// ahead has the plans that it must keep out of.
	ahead schedule
}

// run considers the moments before until.
func (s planSearch) run(until moment) (plan, bool) {
	if s.timeline.order == byTimeLimit && !until.hasTime() {
		until = firstMomentWithoutTime
	}
	from := slices.MaxFunc([]moment{s.timeline.order.first(), s.reservation.notBefore}, moment.compare)
	alone := s
	alone.ahead = nil
	due, found := s.timeline.earliest(from, until, alone.fitsAt)
	if found && len(s.ahead) > 0 {
		due, found = s.earliestBesideOthers(due, until)
	}
	if !found {
		return plan{}, false
	}
	return s.planAt(due, nil)
}

// maxIntervals bounds a search among the plans of very many heads. If it gives up, the next assumption is tried.
const maxIntervals = 128

// earliestBesideOthers searches each interval in which the same plans are in the way. Within one, room only grows.
func (s planSearch) earliestBesideOthers(from, until moment) (moment, bool) {
	ends := append(s.ahead.changesFor(s.reservation.head.timeLimit, from, until), until)
	for _, end := range ends[:min(len(ends), maxIntervals)] {
		if end.order() == s.timeline.order && end != lastMoment {
			s.timeline.moveTo(end) // most intervals have no room, which one look at the end shows
		}
		due, found := s.timeline.earliest(from, end, s.fitsAt)
		if found {
			return due, true
		}
		from = end
	}
	return moment{}, false
}

func (s planSearch) periodFrom(due moment) period {
	return periodFrom(due, s.now, s.reservation.head.timeLimit)
}

// fitsAt must be given the moment that the timeline shows.
func (s planSearch) fitsAt(due moment) (fits bool) {
	capacity, request := s.timeline.capacity, s.reservation.head.request
	miss := &s.reservation.misses[s.timeline.order]
	if len(s.ahead) == 0 {
		return fitsUnlessMissed(capacity, request, miss)
	}
	room := s.ahead.roomDuring(s.periodFrom(due), capacity, s.holders)
	capacity.Try(func() {
		capacity.BookRoom(room)
		fits = capacity.Fits(request)
	})
	return fits
}

// planAt places the head at a moment, beside some members that are not booked yet.
func (s planSearch) planAt(due moment, beside []fit.Member) (plan, bool) {
	s.timeline.moveTo(due)
	capacity, request := s.timeline.capacity, s.reservation.head.request
	found, mayFit := plan{period: s.periodFrom(due)}, false
	capacity.Try(func() {
		capacity.Book(beside)
		mayFit = capacity.MayFit(request)
	})
	if !mayFit { // that is mostly so, and saves working out the room of the other plans
		return plan{}, false
	}
	room := s.ahead.roomDuring(found.period, capacity, s.holders)
	capacity.Try(func() {
		capacity.BookRoom(room)
		capacity.Book(beside)
		found.members = capacity.Place(request, request.Min())
	})
	if found.members == nil {
		return plan{}, false
	}
	found.amounts = amountsByNode(found.members)
	found.revision = s.nextPlanRevision()
	return found, true
}

func amountsByNode(members []fit.Member) map[*fit.Node][]int64 {
	width := len(members[0].Shape.Amounts())
	byNode, unused := make(map[*fit.Node][]int64, len(members)), make([]int64, width*len(members))
	for run := range runsOnOneNode(members) {
		n := run[0].Node
		if byNode[n] == nil {
			byNode[n], unused = unused[:width], unused[width:]
		}
		fit.AddAmounts(byNode[n], run, 1)
	}
	return byNode
}

// fitsUnlessMissed is [fit.Capacity.Fits], but does not repeat a search that nothing has helped since it failed.
func fitsUnlessMissed(c *fit.Capacity, r *fit.Request, miss *fit.Miss) bool {
	if miss.Stands(c, r) {
		return false
	}
	fits := c.Fits(r)
	if !fits {
		miss.Record(c, r)
	}
	return fits
}

// isInTheWay reports whether members that run until the head is due would spoil a reservation's plan. all has that reservation's plan too.
func (p planner) isInTheWay(members []fit.Member, r *reservation, all schedule) bool {
	if anyHinders(members, r.head.request) {
		return true
	}
	isItsOwn := func(other planned) bool { return other.reservation == r }
	onItsNodes := slices.DeleteFunc(slices.Clone(members), func(m fit.Member) bool { return r.amounts[m.Node] == nil })
	if len(onItsNodes) == 0 {
		return false
	}
	for n, amounts := range amountsByNode(onItsNodes) {
		if isShortOf(amounts, all.leastSpare(p.holders, n, isItsOwn), true) {
			return true
		}
	}
	return false
}

// makeWay moves the plans that some members would spoil to other nodes, with the same due times. If one cannot move,
// it leaves them all as they were, and returns that reservation. Otherwise it returns nil.
func (p planner) makeWay(g *entry, members []fit.Member, kept []*reservation) (unmoved *reservation) {
	before := map[*reservation]plan{}
	for _, r := range kept {
		if !p.isInTheWay(members, r, scheduleOf(kept)) {
			continue
		}
		moved, ok := p.planBeside(g, members, r)
		if !ok {
			for r, plan := range before {
				r.plan = plan
			}
			return r
		}
		before[r] = r.plan
		r.plan = moved
	}
	return nil
}

// planBeside looks for a plan with the same due time beside some members, and beside every plan that counts on the present one.
// The members are those of g, which will have no more use for its own plan.
func (p planner) planBeside(g *entry, members []fit.Member, r *reservation) (plan, bool) {
	var others []*reservation
	if !r.isLowerBound {
		others = slices.Clone(r.ahead)
	}
	for _, other := range p.reservations.all {
		if other.head != g && slices.Contains(other.ahead, r) {
			others = append(others, other)
		}
	}
	others = slices.DeleteFunc(p.upToDate(others), func(other *reservation) bool { return other.isLowerBound && other.serial > r.serial })
	search := planSearch{planner: p, reservation: r, timeline: p.reservations.timeline(r, r.due.order()), ahead: scheduleOf(others)}
	moved, ok := search.planAt(r.due, members)
	moved.isLowerBound = r.isLowerBound
	return moved, ok
}
