package placement

import (
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// timeline is a capacity that shows some nodes at one moment, as one waiting gang sees them. What it has on other nodes means nothing.
// All reservations share it. Moving it costs only the bookings that end between the two moments.
type timeline struct {
	state    *state
	order    endOrder
	bookings sortedList[*booking]

	capacity *fit.Capacity
	// nodes is nil until some are shown.
	nodes     *fit.NodeSet
	at        moment
	viewpoint viewpoint
}

func newTimeline(s *state, order endOrder) *timeline {
	t := &timeline{state: s, order: order, capacity: s.holders.present.Clone(), at: order.first()}
	t.bookings.compare = order.compare
	t.viewpoint.preemptor = share.Preemptor{Scope: model.PreemptNone}
	for _, b := range slices.SortedFunc(s.holders.bookings(), order.compare) {
		b.shown[order] = yieldsNothing
		t.refresh(b)
		if order.includes(b) {
			t.bookings.insert(b)
		}
	}
	return t
}

func (t *timeline) add(b *booking) {
	b.shown[t.order] = yieldsAll
	t.rebook(b, t.viewpoint.goneAt(t.at, b))
	if t.order.includes(b) {
		t.bookings.insert(b)
	}
}

func (t *timeline) remove(b *booking) {
	t.rebook(b, yieldsAll)
	if t.order.includes(b) {
		t.bookings.remove(b)
	}
}

// refresh brings a booking up to date, if it bears on the nodes that are shown.
func (t *timeline) refresh(b *booking) {
	if b.hasPodRules || (t.nodes != nil && t.nodes.HasAnyOf(b.members)) {
		t.rebook(b, t.viewpoint.goneAt(t.at, b))
	}
}

// rebook changes how much of a booking is gone.
func (t *timeline) rebook(b *booking, is yield) {
	was := b.shown[t.order]
	if was == is {
		return
	}
	b.shown[t.order] = is
	changed := b.members
	if was == yieldsExtras || is == yieldsExtras {
		changed = slices.DeleteFunc(slices.Clone(changed), func(m fit.Member) bool { return was.includes(m) == is.includes(m) })
	}
	if is > was {
		t.capacity.Release(changed)
	} else {
		t.capacity.Book(changed)
	}
}

// show changes the nodes and the viewpoint. near is a moment that is likely to be asked for next.
func (t *timeline) show(nodes *fit.NodeSet, v viewpoint, near moment) {
	before := t.nodes
	if before != nodes && (before == nil || !nodes.IsCloseTo(before)) {
		before, t.nodes = nil, nil // it is quicker to start afresh, and moving costs nothing until then
		if near.order() == t.order {
			t.moveTo(near)
		}
	}
	t.setViewpoint(v)
	t.nodes = nodes
	if before == nodes {
		return
	}
	for node, sign := range nodes.Changes(before) {
		if sign < 0 {
			continue
		}
		for _, use := range t.state.holders.usage.onIndex(node) {
			t.rebook(use.booking, t.viewpoint.goneAt(t.at, use.booking))
		}
	}
}

// endedBy counts the bookings that have ended at a moment.
func (t *timeline) endedBy(m moment) int {
	all := t.bookings.entries
	return sort.Search(len(all), func(i int) bool { return m.isBefore(t.order.endOf(all[i])) })
}

// moveTo shows another moment of the timeline's order. It must not be called inside Try.
func (t *timeline) moveTo(m moment) {
	from, to := t.endedBy(t.at), t.endedBy(m)
	t.at = m
	for _, b := range t.bookings.entries[min(from, to):max(from, to)] {
		t.refresh(b)
	}
}

// setViewpoint shows the same moment as another gang sees it.
func (t *timeline) setViewpoint(next viewpoint) {
	previous := t.viewpoint
	if previous.equal(&next) {
		return
	}
	affected := sets.New[*entry]()
	for key, group := range t.state.holders.possibleVictims {
		if yieldOf(key, previous.preemptor) != yieldOf(key, next.preemptor) {
			affected.Insert(group.gangs.UnsortedList()...)
		}
	}
	for _, id := range slices.Concat(previous.spared, next.spared, []string{previous.staying, next.staying}) {
		if g := t.state.gangs[id]; g != nil {
			affected.Insert(g).Insert(g.joiners...)
		}
	}
	t.viewpoint = next
	for g := range affected {
		for _, b := range g.bookings {
			t.refresh(b)
		}
	}
}

// earliest is the first moment at which fits is true, among from and the ends of bookings that come after it and before until.
// fits must stay true from then on. The search starts at the moment shown, which is mostly close, and goes in growing steps.
func (t *timeline) earliest(from, until moment, fits func(moment) bool) (moment, bool) {
	if !from.isBefore(until) {
		return moment{}, false
	}
	all, first := t.bookings.entries, t.endedBy(from)
	last := sort.Search(len(all), func(i int) bool { return !t.order.endOf(all[i]).isBefore(until) })
	momentAfter := func(ended int) moment {
		if ended == first {
			return from
		}
		return t.order.endOf(all[ended-1])
	}

	// It does not fit once tooFew bookings have ended, and does once enough have.
	tooFew, enough := first-1, last+1
	start := min(max(t.endedBy(t.at), first), last)
	for ended := start; tooFew+1 < enough; ended = nextGuess(start, tooFew, enough) {
		m := momentAfter(ended)
		t.moveTo(m)
		if fits(m) {
			enough = ended
		} else {
			tooFew = ended
		}
	}
	if enough > last {
		return moment{}, false
	}
	return momentAfter(enough), true
}

// nextGuess lies strictly between two bounds. It is no further from the last guess than half as far as the search has come.
func nextGuess(start, low, high int) int {
	middle := low + (high-low)/2
	if low >= start {
		return min(middle, low+1+(low-start)/2)
	}
	return max(middle, high-1-(start-high)/2)
}
