package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// shortage is what a feasible request lacks now, and who has that room.
type shortage struct {
	text string
	// blockers are those that hold the most of it.
	blockers []*entry
	// byOccupants and byLongRunning say whether any of those are in the way.
	byOccupants, byLongRunning bool
}

func (x *explainer) shortageOf(request *fit.Request) shortage {
	if known, ok := x.shortages[request]; ok {
		return known
	}
	shortfall := x.holders.present.Shortfall(request)
	held := func(holder *entry) float64 { return shortfall.Held(holder.members) }
	x.shortages[request] = shortage{
		text:          shortfall.Text,
		blockers:      largestFirst(x.holders.all(), held),
		byOccupants:   shortfall.IsCausedByOccupants(),
		byLongRunning: slices.ContainsFunc(x.holders.longRunning.UnsortedList(), func(holder *entry) bool { return held(holder) > 0 }),
	}
	return x.shortages[request]
}

const occupantsInWords = "other schedulers' Pods"

func (s shortage) describe() string {
	var holders string
	switch {
	case s.byOccupants && len(s.blockers) > 0:
		holders = occupantsInWords + " and by " + listNames(s.blockers)
	case s.byOccupants:
		holders = occupantsInWords
	case len(s.blockers) > 0:
		holders = listNames(s.blockers)
	default:
		return s.text
	}
	return s.text + " (the rest is held by " + holders + ")"
}

// describeWaitForGood says why waiting will not help an entry, which must run beside the holders that are staying.
func (s shortage) describeWaitForGood(g *entry, staying []*entry) string {
	heldByOwn := slices.ContainsFunc(staying, func(holder *entry) bool { return slices.Contains(s.blockers, holder) })
	isReplacedPod := func(m fit.Member) bool { return m.Terminating && int(m.Rank) == g.joining.Rank }
	switch {
	case g.Replacement && slices.ContainsFunc(g.wholeGang().members, isReplacedPod):
		return "the Pod that it replaces has yet to go, and there is no other room"
	case s.byOccupants && s.byLongRunning:
		return "the room is held by " + occupantsInWords + " and by services"
	case s.byOccupants:
		return "the room is held by " + occupantsInWords
	case s.byLongRunning:
		return "the room is held by services"
	case heldByOwn && g.composite() != "":
		return "the room is held by the rest of its composite"
	case heldByOwn:
		return "the room is held by the rest of its gang"
	case g.request.HasAffinity():
		return "too few nodes meet its Pod affinity"
	case g.request.HasSpread():
		return "the domains with the fewest Pods lack the room"
	}
	return "the room is held by " + occupantsInWords + " or by services"
}
