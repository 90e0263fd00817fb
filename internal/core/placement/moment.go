package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// moment is a point in the future, told by which bookings have ended. If its time is known, those are the ones whose time
// limits have passed. If not, they are the oldest ones, so that a gang which waits for them never waits for a newcomer.
// Every moment with a time comes before every moment without one.
type moment struct {
	// at is never if the time is not known.
	at instant
	// youngest is the age of the last booking to have ended, if the time is not known.
	youngest age
}

var (
	// firstMoment is when the gangs that are stopping have gone.
	firstMoment = moment{at: soon}
	// firstMomentWithoutTime and lastMoment enclose those whose time is not known.
	firstMomentWithoutTime = moment{at: never, youngest: age{placedAt: soon}}
	lastMoment             = moment{at: never, youngest: age{never, math.MaxUint64}}
)

func (m moment) hasTime() bool { return m.at != never }

func (m moment) compare(other moment) int {
	return cmp.Or(cmp.Compare(m.at, other.at), m.youngest.compare(other.youngest))
}

func (m moment) isBefore(other moment) bool { return m.compare(other) < 0 }

func (m moment) hasEnded(b *booking) bool {
	if m.hasTime() || b.end == soon {
		return b.end <= m.at
	}
	return !b.permanent && b.age.compare(m.youngest) <= 0
}

// endOrder is one of the two orders in which bookings are taken to end.
type endOrder int

const (
	byTimeLimit endOrder = iota
	byAge
)

func (m moment) order() endOrder {
	if m.hasTime() {
		return byTimeLimit
	}
	return byAge
}

func (o endOrder) first() moment {
	if o == byTimeLimit {
		return firstMoment
	}
	return firstMomentWithoutTime
}

// includes reports whether a booking ends at some moment of this order after the first.
func (o endOrder) includes(b *booking) bool {
	return b.end != soon && !b.permanent && (o == byAge || b.end != never)
}

func (o endOrder) endOf(b *booking) moment {
	if o == byTimeLimit {
		return moment{at: b.end}
	}
	return moment{at: never, youngest: b.age}
}

func (o endOrder) compare(a, b *booking) int {
	return cmp.Or(o.endOf(a).compare(o.endOf(b)), cmp.Compare(a.serial, b.serial))
}

// period is when a waiting gang is planned to run.
type period struct {
	due moment
	// end is never if the gang has no time limit, or the time that it is due is not known.
	end instant
}

func periodFrom(due moment, now instant, timeLimit time.Duration) period {
	return period{due: due, end: max(due.at, now).add(timeLimit)}
}

// covers reports whether the gang may be running at a moment.
func (p period) covers(m moment) bool { return !m.isBefore(p.due) && (!m.hasTime() || m.at < p.end) }

// startsDuring reports whether the gang may start after another does, and before that ends.
func (p period) startsDuring(other period) bool { return p.due != other.due && other.covers(p.due) }

func (p period) overlaps(other period) bool { return p.covers(other.due) || other.covers(p.due) }

// assumption is one way to look at the future.
type assumption struct {
	order endOrder
	// isLowerBound is for a gang that must wait for an earlier one whose end is not known. It takes that to end as soon as it could.
	isLowerBound bool
}

// assumptions are tried in this order.
var assumptions = []assumption{{byTimeLimit, false}, {byAge, false}, {byTimeLimit, true}, {byAge, true}}

// periodOf is the period that an earlier gang is taken to have. It returns false if the gang is taken to be out of the way.
func (a assumption) periodOf(p period) (period, bool) {
	if !a.isLowerBound {
		return p, true
	}
	if p.end == never && p.due.hasTime() {
		p.end = p.due.at + 1
	}
	return p, p.due.hasTime() && a.order == byTimeLimit
}

// viewpoint says which bookings a waiting gang need not wait for, because it may preempt them.
type viewpoint struct {
	// preemptor has no queue, which matters only to shares.
	preemptor share.Preemptor
	// spared has the ids of the gangs that it must not preempt.
	spared []string
	// staying is the id of a gang that must not end either, since a replacement is of no use without its gang.
	staying string
}

func viewpointOf(g *entry) viewpoint {
	v := viewpoint{preemptor: g.asPreemptor(), spared: g.wholeGang().displacedBy}
	v.preemptor.Queue = nil
	if g.Replacement {
		v.staying = g.ID
	}
	return v
}

func (v *viewpoint) equal(other *viewpoint) bool {
	return v.preemptor == other.preemptor && v.staying == other.staying && slices.Equal(v.spared, other.spared)
}

// goneAt is how much of a booking is out of the gang's way at a moment.
func (v *viewpoint) goneAt(m moment, b *booking) yield {
	switch {
	case b.holder.ID == v.staying && b.end != soon:
		return yieldsNothing
	case m.hasEnded(b):
		return yieldsAll
	case b.victim.Queue == nil || slices.Contains(v.spared, b.holder.ID):
		return yieldsNothing
	}
	return yieldOf(b.victim, v.preemptor)
}
