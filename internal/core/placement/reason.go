package placement

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// reasonFor is why an entry that the last round did not start is waiting. It changes nothing.
func reasonFor(s *state, g *entry) events.Reason {
	if g.nomination != nil {
		return events.ReasonAwaitingVictims
	}
	if reason := (feasibility{s}).infeasibility(g.set); reason != "" {
		return reason
	}
	if !g.isWithinLimits() {
		return events.ReasonQueueLimitReached
	}
	if !s.fitsNow(g.set) {
		return events.ReasonInsufficientResources
	}
	// The entry fits, so something that is reserved holds it back: its queue's limits, or a head's room.
	return cmp.Or(s.obstacleOf(g).reason, events.ReasonRoomReserved)
}

// obstacleOf is what held an entry back in the last round. If the round did not try the entry, it is what held back the nearest that it did.
func (s *state) obstacleOf(g *entry) obstacle {
	for _, tried := range []*entry{g, g.set.shortestFirst.entries[0], g.set.first()} {
		if tried.obstacle.round == s.rounds {
			found := tried.obstacle
			found.reservedFor = slices.DeleteFunc(slices.Clone(found.reservedFor), func(other *entry) bool { return other == g || !other.inLine() })
			if tried != g && tried.reservation != nil && found.reason == events.ReasonRoomReserved {
				found.reservedFor = append(found.reservedFor, tried)
			}
			return found
		}
	}
	return obstacle{}
}

// staleReasons lists the entries whose reported reason may be out of date: those that have joined the line,
// lead it, or have become feasible or infeasible. If a round checked all, each change of room would send an event to the whole line.
type staleReasons struct{ entries []*entry }

func (r *staleReasons) add(entries ...*entry) { r.entries = append(r.entries, entries...) }

func (g *entry) hasReported(reason events.Reason, pods gang.WaitingPods) bool {
	return reason == g.reportedReason && pods.Equal(g.reportedPods)
}

// takeChanged empties the list, and returns the gangs whose reason has changed, or what their Pods must show.
func (r *staleReasons) takeChanged(s *state, decisions *decisionLog) (changed []gang.Ref) {
	checked, awaitVolumes := sets.New[*entry](), sets.New[*entry]()
	for _, stale := range r.entries {
		g, waiter := stale.wholeGang(), stale
		if len(g.joiners) > 0 {
			// Placing a joiner clears the record's reason, so the next round reports that of the rest.
			if checked.Has(g) || decisions.joinerSlots[g] != nil {
				continue
			}
			checked.Insert(g)
			waiter = g.firstWaitingJoiner()
		}
		if waiter == nil || !waiter.isWaiting() {
			continue
		}
		cause := reasonFor(s, waiter)
		reason := s.reasonToReport(waiter, cause)
		if pods := waitingPodsOf(waiter); !g.hasReported(reason, pods) {
			g.reportedReason = reason
			g.reportedPods = pods
			changed = append(changed, g.ref())
		}
		if reason == events.ReasonClaimsNotReady && cause != reason {
			awaitVolumes.Insert(stale)
		}
	}
	r.entries = slices.Delete(r.entries, 0, len(r.entries))
	// Nothing else would tell that a volume has come free, if the entry still lacks room then.
	r.add(slices.SortedFunc(maps.Keys(awaitVolumes), compareByArrival)...)
	return changed
}
