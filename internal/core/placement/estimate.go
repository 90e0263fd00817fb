package placement

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// maxEstimatedPosition is how far down the line starts are estimated.
const maxEstimatedPosition = 32

// estimate is when an entry should start, or why that is unknown.
type estimate struct {
	at             instant
	unknownBecause string
}

// after is the estimate for an entry that must also wait for a holder to end.
func (e estimate) after(holder *entry) estimate {
	if holder.end == never {
		return estimate{unknownBecause: holder.fullName() + " has no time limit"}
	}
	return estimate{at: max(holder.end, e.at)}
}

// estimateStart assumes that every gang runs to its time limit, and that none arrives.
func (x *explainer) estimateStart(g *entry, wait gang.Wait, now instant) estimate {
	switch {
	case g.nomination != nil:
		return estimate{at: soon}
	case wait.Reason == events.ReasonInsufficientResources && feasibility{x.state}.isStranded(g):
		return estimate{unknownBecause: x.shortageOf(g.request).describeStranded(g) + "; nothing is reserved for it"}
	case wait.Position > maxEstimatedPosition:
		return estimate{unknownBecause: fmt.Sprintf("more than %d gangs are ahead of it", maxEstimatedPosition-1)}
	case wait.Reason != events.ReasonQueueLimitReached:
		return x.estimateRoom(g, now)
	}
	reserved := x.limitReservations.of(g.Queue)
	isNextForLimit := wait.Position == 1 || (reserved != nil && reserved.gang == g)
	if !isNextForLimit {
		return estimate{unknownBecause: "other gangs wait for its queue's limit too"}
	}
	due, _ := dueWithinLimits(g, x.holders)
	if due == never {
		return estimate{unknownBecause: "gangs in its queue have no time limit"}
	}
	return x.estimateRoom(g, max(due, now))
}

// estimateRoom is when the pool will have room for an entry, and no sooner than earliest.
func (x *explainer) estimateRoom(g *entry, earliest instant) estimate {
	start, head := estimate{at: earliest}, x.line.head
	if head != nil && x.line.compare(head, g) <= 0 {
		x.reservation.peek(func() {
			if last := x.reservation.lastToEnd(); last != nil {
				start = start.after(last) // backfill keeps to this time, so it is a promise
			}
		})
	}
	if g == head || start.unknownBecause != "" {
		return start
	}

	isPassedOver := func(other *entry) bool {
		return other != g && (!other.isWithinLimits() || feasibility{x.state}.isStranded(other.set.first()))
	}
	ahead := slices.DeleteFunc(x.line.upTo(g), isPassedOver)
	f := forecast{capacity: x.holders.present, start: start}
	f.capacity.Try(func() {
		f.addHolders(x.holders.byEnd.entries, head)
		f.play(ahead)
	})
	return f.start
}

// forecast plays the line forward, in order and with no backfill. It lives inside one Try.
type forecast struct {
	capacity *fit.Capacity
	// running is by end.
	running []*entry
	// start is that of the entry that was played last.
	start estimate
}

// addHolders leaves out the holders that the head may preempt, since those go when it needs them to.
func (f *forecast) addHolders(byEnd []*entry, head *entry) {
	f.running = make([]*entry, 0, len(byEnd)+maxEstimatedPosition)
	for _, holder := range byEnd {
		if holder.yieldTo(head) == yieldsAll {
			f.capacity.Release(holder.members)
		} else {
			f.running = append(f.running, holder)
		}
	}
}

func (f *forecast) play(line []*entry) {
	for _, g := range line {
		f.endHoldersUntilItFits(g.request)
		if f.start.unknownBecause != "" {
			return
		}
		members := f.capacity.Place(g.request, g.request.Min())
		f.capacity.Book(members)
		started := &entry{
			Gang:        share.Gang{ID: g.ID, Queue: g.Queue},
			description: description{name: g.name},
			holding:     holding{members: members, end: f.start.at.add(g.timeLimit)},
		}
		position, _ := slices.BinarySearchFunc(f.running, started, compareByEnd)
		f.running = slices.Insert(f.running, position, started)
	}
}

func (f *forecast) endHoldersUntilItFits(request *fit.Request) {
	for search := f.capacity.Search(request); !search.Fits(); f.running = f.running[1:] {
		if len(f.running) == 0 {
			f.start = estimate{unknownBecause: "no way is known to fit it"}
			return
		}
		f.capacity.Release(f.running[0].members)
		f.start = f.start.after(f.running[0])
	}
}
