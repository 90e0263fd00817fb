package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// reservation is the promise to a head that it will still fit when it is due. It has a plan of where the head would
// go then, so that most changes need only a look at their own nodes. The plan moves to other nodes if that lets a gang start.
//
// For example, three gangs of one node each end at 10:00, 11:00 and 12:00, and the head needs two of the three nodes.
// It is due at 11:00, and its plan has the first two gangs' nodes.
type reservation struct {
	// head is nil once the entry is no longer a head.
	head *entry
	// ahead has the reservations of the earlier heads that could use some of the same nodes. This one keeps out of their way.
	ahead []*reservation
	// serial orders the reservations as their heads were chosen.
	serial int
	// isWithinQueue says that it binds only the head's own queue. Such a one is made for one attempt, and is not kept.
	isWithinQueue bool
	// notBefore is the earliest that it may be due, because of the queue's limits.
	notBefore moment

	plan
	// madeFor and madeAround are what the plan was last checked against, and madeAt is the holders' clock then.
	madeFor    reservationKey
	viewpoint  viewpoint
	madeAround []int
	madeAt     int
	doubts
	// checkedAt saves checking again while nothing changes.
	checkedAt checkKey
	// misses is by the order of ends.
	misses [2]fit.Miss
}

// plan is when and where a head would start. It is replaced, and never changed in place.
type plan struct {
	period
	// members is nil if the head would not fit even with every holder gone but the long-running gangs.
	members []fit.Member
	amounts map[*fit.Node][]int64
	// isLowerBound says that the head must wait for an earlier head whose end is not known.
	// It is then due at the earliest that it could be, in room that the other may also count on.
	isLowerBound bool
	// revision is different for each plan.
	revision int
}

type reservationKey struct {
	request *fit.Request
	// podRevision is set only if the head has an affinity.
	podRevision int
}

type checkKey struct{ holders, pass, reorders int }

// doubts is what has happened since a plan was last checked.
type doubts struct {
	// isBroken says that the plan must be made again.
	isBroken bool
	// mayBeLate says that room has been freed, so that there may be an earlier plan.
	mayBeLate bool
	// crowded has those of the plan's nodes on which room has been taken.
	crowded []*fit.Node
}

func (r *reservation) hasPlan() bool { return r.head != nil && r.members != nil }

func (r *reservation) bookingAdded(b *booking) {
	for _, m := range b.members {
		if m.Hinders(r.head.request) && r.viewpoint.goneAt(r.due, b) != yieldsAll {
			r.isBroken = true
		}
		r.roomTakenOn(m.Node)
	}
}

func (r *reservation) roomTakenOn(n *fit.Node) {
	if r.amounts[n] != nil && !r.isBroken {
		r.crowded = append(r.crowded, n)
		r.isBroken = len(r.crowded) > 2*len(r.amounts)+maxCrowded
	}
}

// maxCrowded bounds, beyond twice its own nodes, those that pile up for a plan which no round looks at.
const maxCrowded = 1024

// bookingRemoved ignores a booking that was made after the plan, since its going only brings back the pool that the plan was made for.
func (r *reservation) bookingRemoved(b *booking) {
	request := r.head.request
	hinders := slices.ContainsFunc(b.members, func(m fit.Member) bool { return m.Hinders(request) })
	if hinders && request.HasSpread() {
		r.isBroken = true
	}
	if b.serial <= r.madeAt && (hinders || request.NodeSets().All.HasAnyOf(b.members)) {
		r.mayBeLate = true
	}
}

func (r *reservation) nodeChanged(n *fit.Node) {
	request := r.head.request
	r.isBroken = r.isBroken || r.amounts[n] != nil || request.HasSpread()
	r.mayBeLate = r.mayBeLate || request.NodeSets().All.Contains(n)
}

func (r *reservation) occupantsChanged(n *fit.Node, released, affectsPodRules bool) {
	request := r.head.request
	r.roomTakenOn(n)
	r.isBroken = r.isBroken || (affectsPodRules && n.OccupantsHinder(request))
	r.mayBeLate = r.mayBeLate || (released && (affectsPodRules || request.NodeSets().All.Contains(n)))
}

func revisionsOf(reservations []*reservation) []int {
	revisions := make([]int, len(reservations))
	for i, r := range reservations {
		revisions[i] = r.revision
	}
	return revisions
}

// reservations has one for each head. The plans are worked out only when some other gang must keep to them.
type reservations struct {
	state *state
	all   []*reservation
	// timelines is by the order of ends. Each is nil until it is first needed.
	timelines [2]*timeline
	// serials and plans count those that have been handed out.
	serials, plans int
	// reorders counts the changes in who is ahead of a head. A plan may have been checked earlier in the pass, under the old order.
	reorders int
}

// reserve makes an entry a head, behind the given reservations. One that was a head already keeps its plan.
func (rs *reservations) reserve(g *entry, ahead []*reservation) {
	if g.reservation == nil {
		g.reservation = &reservation{head: g, notBefore: firstMoment}
		rs.all = append(rs.all, g.reservation)
	}
	if !slices.Equal(g.reservation.ahead, ahead) {
		rs.reorders++
	}
	rs.serials++
	g.reservation.serial = rs.serials
	g.reservation.ahead = ahead
}

// drop ends the reservations of the heads that match.
func (rs *reservations) drop(matches func(*entry) bool) {
	for _, r := range rs.all {
		if matches(r.head) {
			r.head.reservation = nil
			r.head = nil
			r.ahead = nil
		}
	}
	rs.all = slices.DeleteFunc(rs.all, func(r *reservation) bool { return r.head == nil })
}

// timeline shows the pool as a reservation's head sees it.
func (rs *reservations) timeline(r *reservation, order endOrder) *timeline {
	if rs.timelines[order] == nil {
		rs.timelines[order] = newTimeline(rs.state, order)
	}
	rs.timelines[order].show(r.head.request.SearchedNodes(), r.viewpoint, r.due)
	return rs.timelines[order]
}

func (rs *reservations) bookingAdded(b *booking) {
	for _, t := range rs.timelines {
		if t != nil {
			t.add(b)
		}
	}
	for _, r := range rs.all {
		if r.members != nil {
			r.bookingAdded(b)
		}
	}
}

func (rs *reservations) bookingRemoved(b *booking) {
	for _, t := range rs.timelines {
		if t != nil {
			t.remove(b)
		}
	}
	for _, r := range rs.all {
		r.bookingRemoved(b)
	}
}
