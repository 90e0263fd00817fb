package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// booking is those members of a holder that were placed together, and so are due to end together. A workload has one
// for its first Pods, and another for each time that Pods joined it. If they change, the booking is replaced.
type booking struct {
	holder  *entry
	members []fit.Member
	bookingTerms
	// serial is the holders' clock when the booking was made.
	serial int
	// shown belongs to the timelines. It is how much of the booking each has as gone.
	shown [2]yield
}

// bookingTerms is all that a reservation needs to know of a booking, apart from its members.
type bookingTerms struct {
	age age
	// end is when the time limit will free the room.
	end instant
	// permanent says that the members are a long-running gang's, and are not stopping.
	permanent bool
	// hasPodRules says that the members may change the room on other nodes than their own.
	hasPodRules bool
	// victim is the zero value if nobody may take the room.
	victim share.Holder
}

// age orders bookings, the oldest first.
type age struct {
	placedAt instant
	arrival  uint64
}

func (a age) compare(b age) int {
	return cmp.Or(cmp.Compare(a.placedAt, b.placedAt), cmp.Compare(a.arrival, b.arrival))
}

func (b *booking) isSameAs(other *booking) bool {
	return b.bookingTerms == other.bookingTerms && slices.Equal(b.members, other.members)
}

// bookingsOf divides an entry's members into bookings, the oldest first. They have no serial yet.
func bookingsOf(g *entry) []*booking {
	if !g.isHolder() {
		return nil
	}
	terms := bookingTerms{age: age{g.placedAt, g.Arrival}, end: g.end, permanent: g.isPermanent()}
	terms.hasPodRules = slices.ContainsFunc(g.members, fit.Member.HasPodRules)
	if g.canBeVictim() {
		terms.victim = g.asHolder()
	}
	endsAsOne := len(g.joinedAt) == 0 || g.isStopping() || terms.permanent
	if endsAsOne {
		return []*booking{{holder: g, members: g.members, bookingTerms: terms}}
	}

	byStart := map[instant][]fit.Member{}
	for _, m := range g.members {
		byStart[g.placedAtOf(m)] = append(byStart[g.placedAtOf(m)], m)
	}
	var bookings []*booking
	for _, start := range slices.Sorted(maps.Keys(byStart)) {
		b := &booking{holder: g, members: byStart[start], bookingTerms: terms}
		if start != g.placedAt {
			b.age.placedAt = start
			b.end = max(g.end, start.add(g.timeLimit))
		}
		bookings = append(bookings, b)
	}
	return bookings
}
