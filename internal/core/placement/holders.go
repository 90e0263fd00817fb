package placement

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// holders is the entries whose room is booked: gangs that are placed, running or stopping, and preemptors with a nomination.
// It keeps the capacities and the queues' accounts in step with them.
type holders struct {
	pool *fit.Pool
	// present has every holder booked.
	present *fit.Capacity
	// permanentOnly has only the long-running gangs booked. It is nil until it is first needed.
	permanentOnly *fit.Capacity
	usage         *usage
	observer      holderObserver
	// isHypothetical says that the holders are a fork's, whose Pods the pool must not count.
	isHypothetical bool

	byQueue         map[*share.Queue]sets.Set[*booking]
	possibleVictims victimGroups
	composites      compositeIndex
	// leaving has the holders that are stopping, or have Pods that are being deleted.
	leaving sets.Set[*entry]
	// longRunning has the long-running gangs that are not stopping.
	longRunning sets.Set[*entry]
	// ending counts the bookings that have an end.
	ending int

	// clock counts the calls of update, and the bookings that they made.
	clock int
	// releases counts the updates that may have made room, and spreadBookings those that booked a member which a spread constraint counts.
	releases, spreadBookings int
	// heldChange and permanentChange are buffers for rebook.
	heldChange, permanentChange []int64
}

// holderObserver is told of each change just after it is made.
type holderObserver interface {
	bookingAdded(*booking)
	bookingRemoved(*booking)
	// roomReleased is given the former members of a holder that has changed in more than its times.
	roomReleased([]fit.Member)
}

func newHolders(pool *fit.Pool, present *fit.Capacity, queues *share.Queues, observer holderObserver) *holders {
	return &holders{
		pool:            pool,
		present:         present,
		usage:           newUsage(queues),
		observer:        observer,
		byQueue:         map[*share.Queue]sets.Set[*booking]{},
		possibleVictims: victimGroups{},
		composites:      compositeIndex{},
		leaving:         sets.New[*entry](),
		longRunning:     sets.New[*entry](),
		heldChange:      make([]int64, len(pool.Resources())),
		permanentChange: make([]int64, len(pool.Resources())),
	}
}

// revision rises with any change to a holder, a node or an occupant. It must not be read inside Try.
func (h *holders) revision() int { return h.clock + h.present.Revision() + h.pool.ReleaseRevision() }

// releaseRevision rises with any change after which an entry may fit that did not before.
func (h *holders) releaseRevision() int {
	return h.releases + h.spreadBookings + h.pool.ReleaseRevision()
}

// podRevision rises when a Pod comes or goes in a way that may satisfy an affinity or a spread constraint.
func (h *holders) podRevision() int { return h.spreadBookings + h.pool.PodRevision() }

// bookings yields all of them, in no order.
func (h *holders) bookings() iter.Seq[*booking] {
	return func(yield func(*booking) bool) {
		for _, bookings := range h.byQueue {
			for b := range bookings {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// all lists the holders, in no order.
func (h *holders) all() (all []*entry) {
	for b := range h.bookings() {
		if b == b.holder.bookings[0] {
			all = append(all, b.holder)
		}
	}
	return all
}

// heldRoom is what the capacities and the queues' totals depend on, for one entry.
type heldRoom struct {
	members []fit.Member
	terms   holderTerms
	// permanent says that the members are a long-running gang's, and are not stopping.
	permanent bool
}

// holderTerms is what a change must leave as it is, apart from the members, if it is to help no waiting entry.
type holderTerms struct {
	class       model.PriorityClass
	scope       model.PreemptionScope
	nominated   bool
	provisioned bool
}

func roomOf(g *entry) heldRoom {
	terms := holderTerms{class: g.Class, scope: g.declaredScope, nominated: g.nomination != nil, provisioned: g.isProvisioned}
	return heldRoom{members: g.members, terms: terms, permanent: g.isPermanent()}
}

// update is the only way in which a holder changes, or an entry becomes or stops being one.
// change may set the entry's holding, class, scope and request.
func (h *holders) update(g *entry, change func()) {
	h.clock++
	before := roomOf(g)
	if g.isHolder() {
		h.removeFromIndexes(g)
	}
	change()
	after := roomOf(g)
	if before.terms != after.terms || before.permanent != after.permanent || !slices.Equal(before.members, after.members) {
		h.rebook(g.Queue, before, after)
	}
	if g.isHolder() {
		h.addToIndexes(g)
	}
	h.replaceBookings(g, bookingsOf(g))

	sameRoom := before.terms == after.terms && slices.EqualFunc(before.members, after.members, isSameRoom)
	if len(before.members) > 0 && !sameRoom {
		h.releases++
		h.observer.roomReleased(before.members)
	}
}

// isSameRoom ignores the shape, which a new Pod rule replaces without making any room.
func isSameRoom(a, b fit.Member) bool {
	a.Shape = b.Shape
	return a == b
}

// rebook books the new members before it releases the old, so that a domain which stays closed is never opened.
func (h *holders) rebook(queue *share.Queue, before, after heldRoom) {
	clear(h.heldChange)
	clear(h.permanentChange)

	h.present.Book(after.members)
	h.present.Release(before.members)
	fit.AddAmounts(h.heldChange, after.members, 1)
	fit.AddAmounts(h.heldChange, before.members, -1)

	permanentAfter, permanentBefore := after.permanentMembers(), before.permanentMembers()
	if h.permanentOnly != nil {
		h.permanentOnly.Book(permanentAfter)
		h.permanentOnly.Release(permanentBefore)
	}
	fit.AddAmounts(h.permanentChange, permanentAfter, 1)
	fit.AddAmounts(h.permanentChange, permanentBefore, -1)
	queue.AddHeld(h.heldChange, h.permanentChange)

	if !h.isHypothetical {
		h.pool.AddPods(after.existingMembers())
		h.pool.RemovePods(before.existingMembers())
	}
	if h.pool.RuleCount() > 0 && slices.ContainsFunc(after.members, fit.Member.CountsTowardsSpread) {
		h.spreadBookings++
	}
}

func (r heldRoom) permanentMembers() []fit.Member {
	if r.permanent {
		return r.members
	}
	return nil
}

// existingMembers leaves out a nomination's, which cannot satisfy an affinity yet.
func (r heldRoom) existingMembers() []fit.Member {
	if r.terms.nominated {
		return nil
	}
	return r.members
}

// replaceBookings keeps those of a holder's bookings that are among the new ones.
func (h *holders) replaceBookings(g *entry, bookings []*booking) {
	byAge := func(b *booking, a age) int { return b.age.compare(a) }
	for _, old := range g.bookings {
		if i, found := slices.BinarySearchFunc(bookings, old.age, byAge); found && bookings[i].isSameAs(old) {
			bookings[i] = old
			continue
		}
		h.removeBooking(old)
		h.observer.bookingRemoved(old)
	}
	g.bookings = bookings
	for _, b := range bookings {
		if b.serial == 0 {
			h.clock++
			b.serial = h.clock
			h.addBooking(b)
			h.observer.bookingAdded(b)
		}
	}
}

func (h *holders) addBooking(b *booking) {
	queue := b.holder.Queue
	if h.byQueue[queue] == nil {
		h.byQueue[queue] = sets.New[*booking]()
	}
	h.byQueue[queue].Insert(b)
	h.usage.add(b)
	if b.end != never {
		h.ending++
	}
}

func (h *holders) removeBooking(b *booking) {
	h.byQueue[b.holder.Queue].Delete(b)
	h.usage.remove(b)
	if b.end != never {
		h.ending--
	}
}

func (h *holders) addToIndexes(g *entry) {
	if g.canBeVictim() {
		h.possibleVictims.add(g)
	}
	h.composites.add(g)
	if g.isStopping() || slices.ContainsFunc(g.members, func(m fit.Member) bool { return m.Terminating }) {
		h.leaving.Insert(g)
	}
	if g.isPermanent() {
		h.longRunning.Insert(g)
	}
}

func (h *holders) removeFromIndexes(g *entry) {
	if g.canBeVictim() {
		h.possibleVictims.remove(g)
	}
	h.composites.remove(g)
	h.leaving.Delete(g)
	h.longRunning.Delete(g)
}

// permanent is the capacity once every gang that will end has ended, so that only occupants and long-running gangs are left.
func (h *holders) permanent() *fit.Capacity {
	if h.permanentOnly == nil {
		h.permanentOnly = h.present.Clone()
		for b := range h.bookings() {
			if !b.permanent {
				h.permanentOnly.Release(b.members)
			}
		}
	}
	return h.permanentOnly
}
