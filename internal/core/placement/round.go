package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// round is one call of Decide.
type round struct {
	*state
	now       instant
	decisions decisionLog

	// skipped has the sets that are stranded, or held back by their queues' limits, in the present pass.
	skipped sets.Set[*equivalenceSet]
	// placedAffinityTarget says that the round has placed a Pod which some affinity selects.
	placedAffinityTarget bool
	// joinerNominations counts those that the round has made.
	joinerNominations int
	// dueFor is the last head whose reservation the round has consulted, and due is when that head is due.
	dueFor *entry
	due    instant
}

func newRound(s *state, now instant) *round {
	s.rounds++
	clear(s.limitReservations)
	return &round{state: s, now: now}
}

func (r *round) run() Decisions {
	feasibility{r.state}.beginRound()
	r.returnReplacementsToGaps()
	if r.decidedAt != r.holders.releaseRevision() {
		r.placeNominated()
		r.protectHead()
	}
	for again := true; again; {
		again = r.pass()
	}
	feasibility{r.state}.checkAll()
	r.decisions.Waiting = r.staleReasons.takeChanged(r.state, &r.decisions)
	if r.dueFor != nil && r.dueFor == r.line.head && r.now < r.due && r.due != never {
		r.decisions.WakeAt = r.due.time()
	}
	r.decidedAt = r.holders.releaseRevision()
	return r.decisions.Decisions
}

// returnReplacementsToGaps gives each replacement the room of its own gap, if that is usable,
// before another replacement or a preemptor can take it.
func (r *round) returnReplacementsToGaps() {
	if r.line.replacements == 0 {
		return
	}
	var replacements []*entry
	for _, set := range r.line.sets {
		if set.replacement {
			replacements = append(replacements, set.inOrder.entries...)
		}
	}
	slices.SortFunc(replacements, compareInQueue)
	for _, g := range replacements {
		node := r.pool.Node(g.joining.gap.Cluster, g.joining.gap.Node)
		if members := r.holders.present.PlaceOn(g.request, node); members != nil {
			r.start(g, holding{members: members})
		}
	}
}

// placeNominated starts each preemptor that now fits, wherever that is.
// A preemptor that has nobody in its way and still does not fit has lost a node, and goes back in line.
func (r *round) placeNominated() {
	for _, g := range slices.Clone(r.nominations.preemptors) {
		want := r.countsForNominated(g)
		var members []fit.Member
		r.holders.present.Try(func() {
			r.holders.present.Release(g.members)
			members = r.place(g, want)
		})
		switch {
		case members != nil:
			r.nominations.forget(g)
			r.start(g, holding{members: members})
		case len(r.nominations.blockers(g)) == 0:
			r.remove(g)
			r.line.add(g)
		}
	}
}

// countsForNominated allows extras only while there is no head, since nothing checks them against its reservation.
func (r *round) countsForNominated(g *entry) fit.Counts {
	if r.line.head != nil {
		return g.request.Min()
	}
	if !g.Queue.HasLimits() {
		return g.request.Max()
	}
	headroom := g.Queue.Headroom()
	fit.AddAmounts(headroom, g.members, 1) // the queue has been charged for the nomination already
	return g.request.MaxWithin(headroom)
}

// protectHead is called when room may have been freed. If that is not enough for the head, room will now be left idle for it.
func (r *round) protectHead() {
	if r.line.head == nil || r.queues.HeadIsProtected() {
		return
	}
	fits := r.checkFit(r.line.head.set)
	if !fits {
		r.queues.ProtectHead()
	}
}

// pass goes down the line once, and reports whether another pass is needed. It is if an entry
// that started may satisfy another's affinity or spread constraint, or if the head was a victim's joiner.
func (r *round) pass() (again bool) {
	r.skipped = nil
	podRevision := r.holders.podRevision()
	r.startInOrder()
	newBackfill(r).run()
	head := r.line.head
	preemption{r}.preemptBehindHead()
	return r.holders.podRevision() != podRevision || r.line.head != head
}

// startInOrder starts entries from the front of the line, until one neither fits nor can preempt,
// and would fit once others end. That one is the head.
func (r *round) startInOrder() {
	front := lineCursor{round: r}
	for g := front.next(); g != nil; g = front.next() {
		withinLimits := r.checkLimits(g)
		served := r.startOrPreempt(g, withinLimits)
		switch {
		case served:
			front.restart()
		case g.set.infeasible != "":
			continue
		case r.wouldWaitForEver(g, withinLimits):
			r.skip(g.set)
			r.staleReasons.add(g)
		case !withinLimits:
			r.skip(g.set)
			isFirstHeldBack := r.limitReservations.reserve(g)
			if isFirstHeldBack {
				r.staleReasons.add(g)
			}
		default:
			r.line.setHead(g)
			r.limitReservations.reserve(g) // or backfill could use up its queue's limits
			return
		}
	}
	r.line.setHead(nil)
}

// startOrPreempt reports whether the entry has left the line. If it has not, its set's feasibility is known.
func (r *round) startOrPreempt(g *entry, withinLimits bool) bool {
	if withinLimits {
		started := r.startIfItFits(g)
		if started {
			return true
		}
	}
	feasibility{r.state}.checkAll()
	if !withinLimits || g.set.infeasible != "" {
		return false
	}
	return preemption{r}.preemptInTurn(g)
}

func (r *round) wouldWaitForEver(g *entry, withinLimits bool) bool {
	limitHeldForGood := !withinLimits && !g.Queue.WithinLimits(g.Queue.HeldByLongRunning(), g.request.MinAmounts())
	return limitHeldForGood || feasibility{r.state}.isStranded(g)
}

func (r *round) skip(set *equivalenceSet) {
	if r.skipped == nil {
		r.skipped = sets.New[*equivalenceSet]()
	}
	r.skipped.Insert(set)
}

// isOpen reports whether a set still takes its turn in the present pass.
func (r *round) isOpen(set *equivalenceSet) bool {
	return set.infeasible == "" && (r.skipped == nil || !r.skipped.Has(set))
}

// checkLimits reports whether an entry's minimum may start, as far as its queue's limits and what is reserved of them go.
// It works out when that reservation is due, if nothing in this round has yet.
func (r *round) checkLimits(g *entry) bool {
	if g.Replacement || !g.Queue.HasLimits() {
		return true
	}
	if !g.isWithinLimits() {
		return false
	}
	reserved := r.limitReservations.of(g.Queue)
	if reserved == nil || compareInQueue(g, reserved.gang) <= 0 { // only the entries behind its gang must keep to a reservation
		return true
	}
	if reserved.held == nil {
		reserved.due, reserved.held = dueWithinLimits(reserved.gang, r.holders)
		if forHead := r.headReservation(); forHead != nil && reserved.gang == r.line.head {
			reserved.due = forHead.due
		}
	}
	return g.endsBy(r.now, reserved.due) || reserved.leavesRoomFor(g)
}

// headReservation returns the reservation, up to date, or nil if there is none to keep to.
// It notes the due time, at which the engine then asks to be woken.
func (r *round) headReservation() *reservation {
	possible := r.reservation.update()
	if !possible {
		return nil
	}
	r.dueFor = r.line.head
	r.due = r.reservation.due
	return r.reservation
}

// checkFit is state.fitsNow, and remembers a failure until some room is released.
func (r *round) checkFit(set *equivalenceSet) bool {
	fits := r.fitsNow(set)
	if !fits {
		set.results.blockedAt = r.holders.releaseRevision()
	}
	return fits
}

// startIfItFits reports whether it started the entry.
func (r *round) startIfItFits(g *entry) bool {
	results := g.set.results
	if results.blockedAt == r.holders.releaseRevision() || r.holders.present.Lacks(g.request) {
		return false
	}
	members := r.place(g, r.limitReservations.allowedCounts(g))
	if members == nil {
		results.blockedAt = r.holders.releaseRevision()
		return false
	}
	r.start(g, holding{members: members})
	return true
}

// start gives an entry room, and decides its placement.
func (r *round) start(g *entry, room holding) {
	r.book(g, room)
	if r.pool.RuleCount() > 0 && slices.ContainsFunc(g.members, fit.Member.SatisfiesAffinity) {
		r.placedAffinityTarget = true
	}
	r.decisions.addPlacement(g)
}

// book takes an entry out of the line, and makes it a holder from now.
func (r *round) book(g *entry, room holding) {
	if g.inLine() {
		r.line.remove(g)
	}
	room.placedAt = r.now
	room.end = r.now.add(g.timeLimit)
	room.round = r.rounds
	r.holders.update(g, func() { g.holding = room })
	r.limitReservations.charge(g, r.now)
}

// lineCursor yields the first entry of each open set, in the order of the line.
// One scan finds the first of all, and that is mostly the only one needed. The rest are sorted when the second is asked for.
type lineCursor struct {
	round   *round
	scanned bool
	sorted  []*entry
}

// restart must follow any change to the line or to its order.
func (c *lineCursor) restart() {
	c.scanned = false
	c.sorted = nil
}

// next returns nil at the end. Before asking again, the caller must restart, or see to it that the last entry's set is not open.
func (c *lineCursor) next() *entry {
	if !c.scanned {
		c.scanned = true
		return c.scan()
	}
	if len(c.sorted) == 0 {
		c.sort()
	}
	if len(c.sorted) == 0 {
		return nil
	}
	first := c.sorted[0]
	c.sorted = c.sorted[1:]
	return first
}

func (c *lineCursor) scan() (first *entry) {
	l := c.round.line
	if len(c.round.skipped) == 0 && len(l.byQueue) < len(l.sets) {
		return l.first() // the same result, from fewer comparisons
	}
	for _, set := range l.sets {
		if c.round.isOpen(set) && (first == nil || l.compare(set.first(), first) < 0) {
			first = set.first()
		}
	}
	return first
}

func (c *lineCursor) sort() {
	l := c.round.line
	for _, set := range l.sets {
		if c.round.isOpen(set) {
			c.sorted = append(c.sorted, set.first())
		}
	}
	slices.SortFunc(c.sorted, l.compare)
}
