package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// reservation keeps the pool as it will be when the head is due: without the holders that the head may preempt,
// and without those that end first, as few of them as lets the head fit. The promise is only that the head
// must still fit there. It names no nodes, so it is never in the way for longer than it must be.
//
// For example, three gangs of one node each end at 10:00, 11:00 and 12:00, and the head needs two of the three nodes.
// It is due at 11:00, and the capacity has only the third gang booked.
type reservation struct {
	line    *line
	holders *holders
	// capacity is nil until a reservation is first needed. Until then the holders are not followed.
	capacity *fit.Capacity

	// madeFor is what the remaining fields were worked out for, and revision rises each time that they are.
	madeFor  reservationKey
	revision int
	// possible is false if the head would not fit even with every holder gone but the long-running gangs.
	possible bool
	due      instant
	// ended is how many of the holders, by end, have ended by then.
	ended int
	// exceptions has the holders that yield to the head or stay.
	exceptions sets.Set[*entry]
	// neededNow is by revision.
	neededNow memo[int, fit.Room]

	// undo has the fates to restore, during peek.
	undo *[]savedFate
}

type reservationKey struct {
	head            *entry
	headRevision    int
	scope           model.PreemptionScope
	request         *fit.Request
	holdersRevision int
}

// fate is what will have become of a holder when the head is due.
type fate struct {
	ended bool
	yield yield
	// stays marks a holder that counts as still there in any case, because the head was found to fit beside it.
	stays bool
}

// gone is the fate of an entry that is not booked in the reservation's capacity at all.
var gone = fate{ended: true}

type savedFate struct {
	holder *entry
	fate   fate
}

func (f fate) keeps(m fit.Member) bool { return f.stays || (!f.ended && !f.yield.includes(m)) }

func (f fate) isException() bool { return f.stays || f.yield != yieldsNothing }

// setFate is the only way in which the bookings of the reservation's capacity change.
func (r *reservation) setFate(g *entry, next fate) {
	previous := g.whenDue
	if r.undo != nil {
		*r.undo = append(*r.undo, savedFate{g, previous})
	}
	r.recordFate(g, next)
	if previous.yield != yieldsExtras && next.yield != yieldsExtras {
		r.rebook(g.members, previous, next)
		return
	}
	for i := range g.members {
		r.rebook(g.members[i:i+1], previous, next)
	}
}

func (r *reservation) recordFate(g *entry, next fate) {
	if next.isException() {
		r.exceptions.Insert(g)
	} else if g.whenDue.isException() {
		r.exceptions.Delete(g)
	}
	g.whenDue = next
}

// rebook follows a change of fate, for members that both fates treat alike.
func (r *reservation) rebook(members []fit.Member, previous, next fate) {
	was, is := previous.keeps(members[0]), next.keeps(members[0])
	switch {
	case is && !was:
		r.capacity.Book(members)
	case was && !is:
		r.capacity.Release(members)
	}
}

func (r *reservation) setEnded(g *entry, ended bool) {
	next := g.whenDue
	next.ended = ended
	r.setFate(g, next)
}

func (r *reservation) holderAdded(g *entry) {
	if r.capacity == nil {
		return
	}
	next := fate{
		ended: r.ended > 0 && compareByEnd(g, r.holders.byEnd.entries[r.ended]) < 0,
		yield: g.yieldTo(r.madeFor.head),
		stays: g.whenDue.stays && !g.isStopping(),
	}
	if next.ended {
		r.ended++
	}
	g.whenDue = gone
	r.setFate(g, next)
}

// holderRemoving leaves the holder its fate, so that one which is only being updated still stays.
// state.remove clears the fate of one that is gone for good.
func (r *reservation) holderRemoving(g *entry) {
	if r.capacity == nil {
		return
	}
	previous := g.whenDue
	r.setFate(g, gone)
	g.whenDue = previous
	if previous.ended {
		r.ended--
	}
}

// update brings the reservation up to date, and reports whether there is one to keep to.
func (r *reservation) update() bool {
	head := r.line.head
	if head == nil {
		return false
	}
	r.followHolders()
	key := reservationKey{
		head:            head,
		headRevision:    r.line.headRevision,
		scope:           head.scope(),
		request:         head.request,
		holdersRevision: r.holders.revision(),
	}
	if key == r.madeFor {
		return r.possible
	}
	isNewHead := key.head != r.madeFor.head || key.headRevision != r.madeFor.headRevision || key.scope != r.madeFor.scope
	r.madeFor = key
	r.revision++
	if isNewHead {
		r.resetExceptions()
	}
	r.possible = r.findDue()
	return r.possible
}

func (r *reservation) followHolders() {
	if r.capacity == nil {
		r.capacity = r.holders.present.Clone()
		r.exceptions = sets.New[*entry]()
	}
}

// peek calls read with the reservation up to date, if there is one to keep to. It then rolls the reservation back.
// Which holders stay depends on when the reservation was updated, so a mere question must not update it for good.
// All that outlasts the call is the copy of the present capacity, if the reservation had none yet. That copy decides nothing.
func (r *reservation) peek(read func()) {
	if r.line.head == nil {
		return
	}
	r.followHolders()
	saved := *r
	r.undo = new([]savedFate)
	defer func() {
		for _, s := range slices.Backward(*r.undo) {
			r.recordFate(s.holder, s.fate)
		}
		*r = saved
	}()
	r.capacity.Try(func() {
		possible := r.update()
		if possible {
			read()
		}
	})
}

// resetExceptions works out afresh which holders yield to the head, and which stay.
func (r *reservation) resetExceptions() {
	for g := range r.exceptions {
		r.setFate(g, fate{ended: g.whenDue.ended})
	}
	head := r.madeFor.head
	if parent := head.wholeGang(); head.Replacement { // a replacement is of no use once its own gang has ended
		r.setFate(parent, fate{ended: parent.whenDue.ended, stays: true})
	}
	preemptor := head.asPreemptor()
	for key, gangs := range r.holders.possibleVictims {
		yield := yieldOf(key.Holder, preemptor)
		if yield == yieldsNothing {
			continue
		}
		for g := range gangs {
			r.setFate(g, fate{ended: g.whenDue.ended, yield: yield})
		}
	}
}

// findDue moves the due time to the earliest at which the head fits, and reports whether there is any.
func (r *reservation) findDue() bool {
	head := r.madeFor.head
	search := r.capacity.Search(head.request)
	// The last due time is mostly close. Go back from it until the head does not fit, and then forward until it does.
	fits := search.Fits()
	for fits && r.ended > 0 {
		r.setEnded(r.lastToEnd(), false)
		r.ended--
		fits = search.Fits()
	}
	for !fits && r.nextToEnd() != nil {
		r.endNext()
		fits = search.Fits()
	}
	if !fits {
		// After all, the head may need the room of the holders that were to stay.
		someStayed := slices.ContainsFunc(r.exceptions.UnsortedList(), func(g *entry) bool { return g.whenDue.stays && g != head.wholeGang() })
		r.resetExceptions()
		if !someStayed {
			return false
		}
		return r.findDue()
	}
	r.due = soon
	if last := r.lastToEnd(); last != nil {
		r.due = last.end
	}
	return true
}

// nextToEnd is the first holder that has not ended when the head is due, or nil if only long-running gangs are left.
func (r *reservation) nextToEnd() *entry {
	if left := r.holders.byEnd.entries[r.ended:]; len(left) > 0 && !left[0].isPermanent() {
		return left[0]
	}
	return nil
}

func (r *reservation) endNext() {
	r.setEnded(r.nextToEnd(), true)
	r.ended++
}

// lastToEnd is the holder whose end makes the head due, or nil if the head waits for no end.
func (r *reservation) lastToEnd() *entry {
	if r.ended == 0 {
		return nil
	}
	return r.holders.byEnd.entries[r.ended-1]
}

// endSimultaneous also counts as ended the holders that end just as the head is due.
func (r *reservation) endSimultaneous() {
	for r.due != never && r.nextToEnd() != nil && r.nextToEnd().end <= r.due {
		r.endNext()
	}
}

// allows reports whether the head would still fit when it is due, if these members were there too.
// The caller must first call endSimultaneous.
func (r *reservation) allows(members []fit.Member) (fits bool) {
	r.capacity.Try(func() {
		r.capacity.Book(members)
		fits = r.capacity.Search(r.madeFor.request).Fits()
	})
	return fits
}

// placeBesideHead finds room for a request that the head will not need, or returns nil.
// place is how the caller places the request in the present capacity.
func (r *reservation) placeBesideHead(request *fit.Request, place func() []fit.Member) []fit.Member {
	r.endSimultaneous()
	if r.capacity.LacksForBoth(request, r.madeFor.request) {
		return nil
	}
	members := place()
	if members == nil || r.allows(members) {
		return members
	}

	// The best nodes are ones that the head needs. Choose a place for the head, and try again without it.
	present := r.holders.present
	needed := r.neededNow.get(r.revision, func() fit.Room { return present.RoomNeededLater(r.madeFor.request, r.capacity) })
	present.Try(func() {
		present.BookRoom(needed)
		members = place()
	})
	if members == nil || !r.allows(members) {
		return nil
	}
	return members
}

// letStay records that a holder was placed in room that the head will not need. One that the head may preempt need not stay.
func (r *reservation) letStay(g *entry) {
	next := g.whenDue
	next.stays = next.yield != yieldsAll
	r.setFate(g, next)
}
