package placement

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// round is one call of Decide.
type round struct {
	*state
	now       instant
	order     order
	planner   planner
	turns     turns
	limits    limitReservations
	decisions decisionLog

	// placedAffinityTarget says that the round has placed a Pod which some affinity selects.
	placedAffinityTarget bool
	// joinerNominations counts those that the round has made, and withdrawals the starts that it has taken back, in whole or in part.
	joinerNominations, withdrawals int
	// heldBack has each request's last failure to start beside the reservations, for the other sets that have that request.
	heldBack map[*fit.Request]*failure
	// reservedRoom is the room that the plans will need, of what is free now.
	reservedRoom memo[reservedRoomKey, fit.Room]
	// wakeAt is the earliest due time that the round has weighed a gang against.
	wakeAt instant
}

func newRound(s *state, now instant) *round {
	s.rounds++
	r := &round{state: s, now: now, order: order{s, now}, planner: planner{s, now}, heldBack: map[*fit.Request]*failure{}, wakeAt: never}
	r.turns.order = r.order
	r.limits.round = r
	return r
}

func (r *round) run() Decisions {
	r.passes++
	r.followChangedNodes()
	r.placeLateArrivals(r.now)
	feasibility{r.state}.checkAll()
	r.returnReplacementsToGaps()
	if r.decidedAt != r.holders.releaseRevision() {
		r.placeNominated()
	}
	r.reselect()
	r.protections.noteCosts()
	r.protections.protectThoseLeftShort(r.mayFit)
	for again := true; again; {
		again = r.pass()
		reselected := r.reselect()
		again = again || reselected
	}
	r.turns.end()
	r.protections.endRound()
	r.line.dropEmpty()

	r.divideHeadroom()
	r.decisions.Waiting = r.staleReasons.takeChanged(r.state, &r.decisions)
	if wakeAt := min(r.wakeAt, r.order.nextTakeOver()); wakeAt != never {
		r.decisions.WakeAt = wakeAt.time()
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
	slices.SortFunc(replacements, compareByArrival)
	for _, g := range replacements {
		node := r.pool.FindNode(g.joining.gap.Cluster, g.joining.gap.Node)
		if node == nil {
			continue
		}
		if members := r.holders.present.PlaceOn(g.request, node); members != nil {
			r.start(g, holding{members: members})
		}
	}
}

// pass goes down the line once, and reports whether another pass is needed. It is if an entry
// that started may satisfy another's affinity or spread constraint, if a head was a victim's joiner, if a start was withdrawn,
// or if a protection has changed the order.
func (r *round) pass() (again bool) {
	podRevision, protections := r.holders.podRevision(), r.protections.changes
	r.takeTurns()
	heads, withdrawals := len(r.reservations.all), r.withdrawals
	newBackfill(r, r.line.all, nil).run()
	preemption{r}.preemptBehindHeads()
	if r.withdrawals != withdrawals {
		r.protections.forgetThisRound()
	}
	return r.holders.podRevision() != podRevision || len(r.reservations.all) != heads || r.withdrawals != withdrawals || r.protections.changes != protections
}

// takeTurns starts entries from the front of each section, until one neither fits nor can preempt,
// and would fit once others end. That one is the section's head.
func (r *round) takeTurns() {
	r.passes++
	r.turns.restart()
	for g := r.turns.next(); g != nil; g = r.turns.next() {
		withdrawals := r.withdrawals
		r.takeTurn(g)
		if r.withdrawals != withdrawals { // a gang may be back in line and ahead of a head, and room may be left over
			r.passes++
			r.protections.forgetThisRound()
			r.turns.restart()
		}
	}
	r.reservations.drop(func(g *entry) bool { return g.set.lane == nil || g.set.section().head != g })
}

func (r *round) takeTurn(g *entry) {
	limits, ahead := r.limits.check(g), r.headsAheadOf(g)
	if limits.allowStart() {
		anyStarted := r.startInTurn(g, ahead)
		if anyStarted {
			return
		}
	}
	if limits.allowPreemption() {
		roomWasTaken := preemption{r}.try(g, ahead, limits.excess)
		if roomWasTaken {
			return
		}
	}
	if !r.mayLead(g, limits) {
		r.turns.skip(g.set)
		r.staleReasons.add(g)
		return
	}
	r.makeHead(g, ahead)
}

// mayLead reports whether an entry that has not started in its turn is to be a head, and so keep nodes from every queue.
func (r *round) mayLead(g *entry, limits limitStanding) bool {
	if limits.mustWait && !r.limits.mayLeadOverLimits(g, limits) {
		return false
	}
	return !r.isHeldBackWithinQueue(g) && !(feasibility{r.state}).waitsForGood(g)
}

// startInTurn starts an entry if it may, and reports whether that or any other has started. It first serves the entries that go
// before it, and wait behind other sections' heads. Otherwise it would pass a higher class that could have had the same room.
func (r *round) startInTurn(g *entry, ahead []*reservation) bool {
	kept, mayStart := r.checkHeldBack(g, ahead)
	if !mayStart {
		return false
	}
	if len(ahead) > 0 {
		sections := make([]*section, len(ahead))
		for i, reserved := range ahead {
			sections[i] = reserved.head.set.section()
		}
		othersStarted := newBackfill(r, sections, g).run()
		if othersStarted {
			return true
		}
	}
	return r.startBeside(g, kept)
}

func (r *round) makeHead(g *entry, ahead []*reservation) {
	if g.reservation == nil || !slices.Equal(g.reservation.ahead, ahead) {
		r.staleReasons.add(g)
	}
	section := g.set.section()
	section.isClosed = true
	section.head = g
	r.reservations.reserve(g, ahead)
	r.protections.add(g)
}

// headsAheadOf lists the reservations that an entry must respect, of the heads that the pass has chosen so far.
func (r *round) headsAheadOf(g *entry) (ahead []*reservation) {
	own := g.set.section()
	if head := own.head; head != nil && head != g && head.inLine() && share.ComparePrecedence(&head.Gang, &g.Gang) <= 0 {
		ahead = append(ahead, head.reservation)
	}
	for _, neighbour := range own.neighbours {
		if head := neighbour.head; head != nil && head.inLine() && r.order.precedes(head, g) {
			ahead = append(ahead, head.reservation)
		}
	}
	slices.SortFunc(ahead, compareSerials)
	return ahead
}

func compareSerials(a, b *reservation) int { return cmp.Compare(a.serial, b.serial) }

// stillDueAfter updates the reservations, and lists those that would be due before an entry that starts now has ended.
// It adds those within the entry's queue.
// It notes the heads' due times, at which the engine then asks to be woken.
func (r *round) stillDueAfter(g *entry, reservations []*reservation) []*reservation {
	planned := r.planner.upToDate(append(slices.Clip(reservations), r.limits.nodesKeptFrom(g)...))
	for _, reserved := range planned {
		if reserved.due.at > r.now && !reserved.isWithinQueue {
			r.wakeAt = min(r.wakeAt, reserved.due.at)
		}
	}
	return slices.DeleteFunc(planned, func(reserved *reservation) bool { return g.endsBy(r.now, reserved.due.at) })
}

// releaseKey changes whenever a request that did not fit may have come to.
type releaseKey struct{ releasedAt, podRevision int }

func (r *round) releaseKeyOf(set *equivalenceSet) releaseKey {
	return releaseKey{set.section().releasedAt, r.holders.podRevision()}
}

// mayFit is false if the gangs of a set are known not to fit now. It searches for nothing, and so may be true of
// mixed members that do not fit together. It remembers a failure until room is freed on their nodes.
func (r *round) mayFit(set *equivalenceSet) bool {
	present, results := r.holders.present, set.results
	switch {
	case results.blockedAt == r.releaseKeyOf(set):
		return false
	case results.mayFitAt == checkKey{holders: r.holders.clock, pass: r.passes}:
		return true
	case present.MayFit(set.request) && !results.notPlaced.Stands(present, set.request):
		results.mayFitAt = checkKey{holders: r.holders.clock, pass: r.passes}
		return true
	}
	results.blockedAt = r.releaseKeyOf(set)
	return false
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
		r.leaveLine(g)
	}
	r.forgetFollower(g)
	room.placedAt = r.now
	room.end = r.now.add(g.timeLimit)
	room.round = r.rounds
	r.holders.update(g, func() { g.holding = room })
	r.protections.protectThosePassed(g)
}

// returnToLine frees the room of an entry that has not started yet.
func (r *round) returnToLine(g *entry) {
	r.remove(g)
	r.line.add(g)
	feasibility{r.state}.checkAll()
}
