package placement

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// startIfItMay starts an entry if it fits, and cannot delay any of the heads that are ahead of it: it ends before
// they are due, fits in room that they will not need, or may be preempted by them. It reports whether it did.
func (r *round) startIfItMay(g *entry, ahead []*reservation) bool {
	kept, mayStart := r.checkHeldBack(g, ahead)
	if !mayStart {
		return false
	}
	return r.startBeside(g, kept)
}

// checkHeldBack reports whether an attempt to start an entry may succeed, and lists the reservations that it must keep to.
// It notes on the entry whose reservations are known to hold it back, if any are.
func (r *round) checkHeldBack(g *entry, ahead []*reservation) (kept []*reservation, mayStart bool) {
	if !r.mayFit(g.set) {
		return nil, false
	}
	// Plans are made only for an entry that fits. Otherwise where they lie would depend on which searches are remembered.
	if len(ahead) > 0 && !g.request.IsCounted() && !g.set.failedStart.isListed {
		members := r.placeOrRemember(g, g.request.Min())
		if members == nil {
			return nil, false
		}
	}
	kept = r.stillDueAfter(g, ahead)
	if len(kept) == 0 {
		return nil, true
	}
	key, failed := r.failureKeyOf(g, kept), &g.set.failedStart
	if alike := r.heldBack[g.request]; !failed.standsFor(key) && !g.canBorrow() && alike != nil && alike.standsFor(key) {
		r.failed.remember(failed, key, alike.at)
		failed.because = alike.because
	}
	if failed.standsFor(key) {
		g.obstacle = obstacle{round: r.rounds, reason: events.ReasonRoomReserved, reservedFor: failed.because}
		return nil, false
	}
	return kept, true
}

// startBeside reports whether it started the entry. If only the reservations were in its way, it remembers that.
func (r *round) startBeside(g *entry, kept []*reservation) bool {
	attempt := startAttempt{round: r, gang: g, want: r.limits.allowedCounts(g)}
	room := attempt.findRoom(kept)
	if room.members != nil {
		r.start(g, room)
		return true
	}
	if attempt.inTheWay != nil {
		failed := &g.set.failedStart
		r.failed.remember(failed, r.failureKeyOf(g, kept), r.holders.clock)
		failed.because = attempt.inTheWay
		r.heldBack[g.request] = failed
		g.obstacle = obstacle{round: r.rounds, reason: events.ReasonRoomReserved, reservedFor: failed.because}
	}
	return false
}

// placeOrRemember is state.place, and remembers if the entry does not fit.
func (r *round) placeOrRemember(g *entry, want fit.Counts) []fit.Member {
	members := r.place(g, want)
	if members == nil {
		g.set.results.notPlaced.Record(r.holders.present, g.request)
		g.set.results.blockedAt = r.releaseKeyOf(g.set)
	}
	return members
}

// startAttempt looks for room for one entry, beside the reservations that it must keep to.
type startAttempt struct {
	*round
	gang *entry
	want fit.Counts
	// inTheWay has the heads whose reservations have kept the entry from some room.
	inTheWay []*entry
}

// findRoom returns no members if there is none. If there is, it has moved the reservations' plans out of the way.
func (a *startAttempt) findRoom(kept []*reservation) holding {
	g := a.gang
	members := a.placeBeside(kept, a.want)
	if members == nil && a.inTheWay == nil {
		return holding{} // it does not fit
	}
	if members == nil && !slices.Equal(a.want, g.request.Min()) {
		members = a.placeBeside(kept, g.request.Min())
	}
	if members != nil || !g.canBorrow() {
		return holding{members: members}
	}
	return a.borrow(kept)
}

// placeBeside finds room that none of the reservations will need, or returns nil.
func (a *startAttempt) placeBeside(kept []*reservation, want fit.Counts) []fit.Member {
	members := a.placeOrRemember(a.gang, want)
	if members == nil {
		return nil
	}
	members = a.spareLaterHeads(members, kept, want)
	unmoved := a.planner.makeWay(a.gang, members, kept)
	if unmoved == nil {
		return members
	}
	a.noteInTheWay(unmoved)

	// The best nodes are ones that a head needs. Try again without those of the present plans.
	members = a.placeOutside(kept, want)
	if members == nil {
		return nil
	}
	unmoved = a.planner.makeWay(a.gang, members, kept)
	if unmoved != nil {
		a.noteInTheWay(unmoved)
		return nil
	}
	return members
}

func (a *startAttempt) noteInTheWay(r *reservation) {
	if !slices.Contains(a.inTheWay, r.head) {
		a.inTheWay = append(a.inTheWay, r.head)
	}
}

type reservedRoomKey struct {
	holdersClock int
	plans        string
}

func (a *startAttempt) placeOutside(reservations []*reservation, want fit.Counts) (members []fit.Member) {
	key := reservedRoomKey{a.holders.clock, fmt.Sprint(revisionsOf(reservations))}
	room := a.reservedRoom.get(key, func() fit.Room { return scheduleOf(reservations).roomNow(a.holders) })
	present := a.holders.present
	present.Try(func() {
		present.BookRoom(room)
		members = a.place(a.gang, want)
	})
	return members
}

// spareLaterHeads moves a placement off the room that is being gathered for other sections' heads, if other room does as well.
// The entry goes before those heads, but has no need to delay them.
func (a *startAttempt) spareLaterHeads(members []fit.Member, kept []*reservation, want fit.Counts) []fit.Member {
	g := a.gang
	if g.topology.Preferred != "" {
		return members
	}
	var later []*reservation
	for _, r := range a.reservations.all {
		nodes := r.head.request.NodeSets()
		if nodes != g.request.NodeSets() && nodes.All.HasAnyOf(members) && !slices.Contains(kept, r) {
			later = append(later, r)
		}
	}
	if later == nil {
		return members
	}
	slices.SortFunc(later, compareSerials)
	later = slices.DeleteFunc(a.planner.upToDate(later), func(r *reservation) bool { return g.endsBy(a.now, r.due.at) })
	all := slices.Concat(kept, later)
	if !slices.ContainsFunc(later, func(r *reservation) bool { return a.planner.isInTheWay(members, r, scheduleOf(all)) }) {
		return members
	}
	elsewhere := a.placeOutside(all, want)
	if len(elsewhere) >= len(members) && a.holders.present.SparesAsWell(elsewhere, members) {
		return elsewhere
	}
	return members
}

// borrow finds room that the heads may take back. A record has one lender, so any other head must have a cause of its own.
func (a *startAttempt) borrow(kept []*reservation) holding {
	best := a.place(a.gang, a.want)
	var firm, lenders []*reservation
	for _, r := range kept {
		switch {
		case !a.mayLend(r):
			firm = append(firm, r)
		case !a.isOwedRoomOf(r.head):
			lenders = append(lenders, r)
		}
	}
	lender := a.chooseLender(best, lenders, kept)
	for _, r := range lenders {
		if r != lender && a.needsLoan(r) {
			firm = append(firm, r)
		}
	}
	if len(firm) == len(kept) {
		return holding{}
	}
	slices.SortFunc(firm, compareSerials)
	room := holding{members: a.placeBeside(firm, a.want)}
	if lender != nil {
		room.lender = lender.head.ID
	}
	return room
}

// chooseLender is the first head in whose way the members are, preferring one that has no other cause to preempt them. It may be nil.
func (a *startAttempt) chooseLender(members []fit.Member, lenders, kept []*reservation) (lender *reservation) {
	for _, r := range lenders {
		isBetter := lender == nil || (a.needsLoan(r) && !a.needsLoan(lender))
		if isBetter && a.planner.isInTheWay(members, r, scheduleOf(kept)) {
			lender = r
		}
	}
	return lender
}

func (a *startAttempt) needsLoan(r *reservation) bool {
	return share.MayTake(r.head.asPreemptor(), a.gang.asHolder(), nil) == share.NoCause
}

// mayLend refuses a loan that the head would take back at once, or could never take back.
func (a *startAttempt) mayLend(r *reservation) bool {
	borrower := a.gang.asHolder()
	borrower.Lender = r.head.ID
	return r.due.at > a.now && !r.head.wasDisplacedBy(a.gang) && share.MayTake(r.head.asPreemptor(), borrower, nil) != share.NoCause
}

// isOwedRoomOf reports whether the entry could preempt a head for its share as soon as that started.
// The room is then the entry's by right, and is no loan.
func (a *startAttempt) isOwedRoomOf(head *entry) bool {
	g := a.gang
	if !share.SharesMatter(g.asPreemptor(), head.asHolder()) || g.wasDisplacedBy(head) {
		return false
	}
	contests := newContests(a.state, g)
	nodes := contests.nodesWith(head)
	withHead := slices.Clone(a.holders.usage.account(nodes).Held(head.Queue))
	addAmountsOn(withHead, nodes, head.reservation.members, 1)
	isOwed := func() bool {
		return share.MayTake(g.asPreemptor(), head.asHolder(), contests.on(nodes, withHead, nil)).DependsOnShares()
	}
	if !isOwed() { // that is without the fair shares, which cost a pass over the nodes
		return false
	}
	contests.divide(a.holders.permanent().Usable(g.request))
	return isOwed()
}
