package placement

import (
	"slices"
	"sort"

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
	observer      holderObserver

	byEnd sortedList
	// possibleVictims groups the holders that can be victims, so that each group is judged once.
	possibleVictims map[victimKey]sets.Set[*entry]
	// terminating has the holders with Pods that are being deleted.
	terminating sets.Set[*entry]

	// updates counts the calls of update. releases counts those that may have helped a waiting entry,
	// and spreadBookings those that booked a member which a spread constraint counts.
	updates, releases, spreadBookings int
	// heldChange and permanentChange are buffers for rebook.
	heldChange, permanentChange []int64
}

// holderObserver is told of an entry just after it is put into byEnd, and just before it is taken out.
type holderObserver interface {
	holderAdded(*entry)
	holderRemoving(*entry)
}

type victimKey struct {
	share.Holder
	isLongRunning bool
}

func newHolders(pool *fit.Pool) *holders {
	return &holders{
		pool:            pool,
		present:         pool.NewCapacity(),
		byEnd:           sortedList{compare: compareByEnd},
		possibleVictims: map[victimKey]sets.Set[*entry]{},
		terminating:     sets.New[*entry](),
		heldChange:      make([]int64, len(pool.Resources())),
		permanentChange: make([]int64, len(pool.Resources())),
	}
}

// revision rises with any change to a holder, a node or an occupant. It must not be read inside Try.
func (h *holders) revision() int { return h.updates + h.present.Revision() + h.pool.ReleaseRevision() }

// releaseRevision rises with any change after which an entry may fit, or find victims, that did not before.
func (h *holders) releaseRevision() int {
	return h.releases + h.spreadBookings + h.pool.ReleaseRevision()
}

// podRevision rises when a Pod comes or goes in a way that may satisfy an affinity or a spread constraint.
func (h *holders) podRevision() int { return h.spreadBookings + h.pool.PodRevision() }

// booking is what the capacities and the queues' accounts depend on, for one entry.
type booking struct {
	members []fit.Member
	terms   bookingTerms
	// permanent says that the members are a long-running gang's, and are not stopping.
	permanent bool
}

// bookingTerms is what a change must leave as it is, apart from the members, if it is to help no waiting entry.
type bookingTerms struct {
	class     model.PriorityClass
	scope     model.PreemptionScope
	nominated bool
}

func bookingOf(g *entry) booking {
	terms := bookingTerms{class: g.Class, scope: g.declaredScope, nominated: g.nomination != nil}
	return booking{members: g.members, terms: terms, permanent: g.isPermanent()}
}

// update is the only way in which a holder changes, or an entry becomes or stops being one.
// change may set the entry's holding, class, scope and request.
func (h *holders) update(g *entry, change func()) {
	before := bookingOf(g)
	if g.isHolder() {
		h.removeFromIndexes(g)
	}
	change()
	after := bookingOf(g)
	if before.terms != after.terms || before.permanent != after.permanent || !slices.Equal(before.members, after.members) {
		h.rebook(g.Queue, before, after)
	}
	if g.isHolder() {
		h.addToIndexes(g)
	}

	h.updates++
	placedByRound := len(before.members) == 0 && g.round != 0
	sameRoom := before.terms == after.terms && slices.EqualFunc(before.members, after.members, isSameRoom)
	if !placedByRound && !sameRoom {
		h.releases++
	}
}

// isSameRoom ignores the shape, which a new Pod rule replaces without making any room.
func isSameRoom(a, b fit.Member) bool {
	a.Shape = b.Shape
	return a == b
}

// rebook books the new members before it releases the old, so that a domain which stays closed is never opened.
func (h *holders) rebook(queue *share.Queue, before, after booking) {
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

	h.pool.AddPods(after.existingMembers())
	h.pool.RemovePods(before.existingMembers())
	if h.pool.RuleCount() > 0 && slices.ContainsFunc(after.members, fit.Member.CountsTowardsSpread) {
		h.spreadBookings++
	}
}

func (b booking) permanentMembers() []fit.Member {
	if b.permanent {
		return b.members
	}
	return nil
}

// existingMembers leaves out a nomination's, which cannot satisfy an affinity yet.
func (b booking) existingMembers() []fit.Member {
	if b.terms.nominated {
		return nil
	}
	return b.members
}

func (h *holders) addToIndexes(g *entry) {
	h.byEnd.insert(g)
	if g.canBeVictim() {
		key := victimKey{g.asHolder(), g.isLongRunning}
		if h.possibleVictims[key] == nil {
			h.possibleVictims[key] = sets.New[*entry]()
		}
		h.possibleVictims[key].Insert(g)
	}
	if slices.ContainsFunc(g.members, func(m fit.Member) bool { return m.Terminating }) {
		h.terminating.Insert(g)
	}
	h.observer.holderAdded(g)
}

func (h *holders) removeFromIndexes(g *entry) {
	h.observer.holderRemoving(g)
	h.byEnd.remove(g)
	if g.canBeVictim() {
		key := victimKey{g.asHolder(), g.isLongRunning}
		h.possibleVictims[key].Delete(g)
		if len(h.possibleVictims[key]) == 0 {
			delete(h.possibleVictims, key)
		}
	}
	h.terminating.Delete(g)
}

// stopping lists the holders that are stopping. They are the first by end.
func (h *holders) stopping() []*entry {
	all := h.byEnd.entries
	return all[:sort.Search(len(all), func(i int) bool { return !all[i].isStopping() })]
}

// longRunning lists the long-running gangs that are not stopping. They are the last by end.
func (h *holders) longRunning() []*entry {
	all := h.byEnd.entries
	return all[sort.Search(len(all), func(i int) bool { return all[i].isPermanent() }):]
}

// permanent is the capacity once every gang that will end has ended, so that only occupants and long-running gangs are left.
func (h *holders) permanent() *fit.Capacity {
	if h.permanentOnly == nil {
		h.permanentOnly = h.pool.NewCapacity()
		for _, g := range h.longRunning() {
			h.permanentOnly.Book(g.members)
		}
	}
	return h.permanentOnly
}

// yield is how much of a holder a preemptor may take, whatever the queues come to hold.
type yield uint8

const (
	yieldsNothing yield = iota
	yieldsExtras
	yieldsAll
)

func yieldOf(whole share.Holder, p share.Preemptor) yield {
	switch {
	case share.MayTake(p, whole, nil) != share.NoCause:
		return yieldsAll
	case share.MayTake(p, extrasOf(whole), nil) != share.NoCause:
		return yieldsExtras
	}
	return yieldsNothing
}

// yieldTo is yieldOf for one holder. The preemptor may be nil.
func (g *entry) yieldTo(preemptor *entry) yield {
	if preemptor == nil || !g.canBeVictim() {
		return yieldsNothing
	}
	return yieldOf(g.asHolder(), preemptor.asPreemptor())
}

func (y yield) includes(m fit.Member) bool { return y == yieldsAll || (y == yieldsExtras && m.Extra) }

// of lists the members that are yielded.
func (y yield) of(members []fit.Member) []fit.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m fit.Member) bool { return !y.includes(m) })
}
