package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// order compares entries in line, as things stand at one time.
//
// Two queues are compared on the nodes that both entries can use. Among entries that can use the same nodes, that is a
// total order, unless one is protected. Among others it may go round in a circle; see firstAmongRivals.
type order struct {
	*state
	now instant
}

// compare is the order of the line.
func (o order) compare(a, b *entry) int {
	if byShare := o.compareQueues(a, b); byShare != 0 {
		return byShare
	}
	return o.compareInQueue(a, b)
}

func (o order) precedes(a, b *entry) bool { return o.compare(a, b) < 0 }

// compareQueues is 0 unless the entries' queues decide their order.
func (o order) compareQueues(a, b *entry) int {
	if !share.CostsMatter(&a.Gang, &b.Gang) {
		return 0
	}
	present := o.comparePresentCosts(a, b)
	bestOfA, isProtectedA := a.bestAgainst(b, present)
	bestOfB, isProtectedB := b.bestAgainst(a, -present)
	switch {
	case isProtectedA && isProtectedB:
		return cmp.Compare(bestOfA, bestOfB)
	case isProtectedB:
		return -bestOfB
	}
	return bestOfA
}

func (o order) comparePresentCosts(a, b *entry) int {
	if x, y := a.set.lane, b.set.lane; x != nil && y != nil && x.section == y.section {
		return share.CompareCosts(o.costOf(x), o.costOf(y))
	}
	return o.compareCosts(a.Queue, b.Queue, a.request.NodeSets().Common(b.request.NodeSets()))
}

// costKey has all that a lane's cost depends on.
type costKey struct{ holders, settings, nodes int }

// costOf is the cost of a lane's queue, on the nodes of its section.
func (s *state) costOf(l *lane) float64 {
	key := costKey{s.holders.clock, s.queues.SettingsRevision(), s.pool.NodeRevision()}
	return l.cost.get(key, func() float64 { return s.holders.usage.account(l.section.nodes.Scarcest).Cost(l.queue) })
}

// compareCosts is 0 if nodes is nil.
func (s *state) compareCosts(a, b *share.Queue, nodes *fit.NodeSet) int {
	if nodes == nil {
		return 0
	}
	account := s.holders.usage.account(nodes)
	return share.CompareCosts(account.Cost(a), account.Cost(b))
}

// compareInQueue is the order of the line, leaving the queues' costs out. It is a total order.
func (o order) compareInQueue(a, b *entry) int {
	if o.line.isResponsive && a.Priority == b.Priority && share.ComparePrecedence(&a.Gang, &b.Gang) == 0 && a.set != b.set {
		if byScore := cmp.Compare(o.score(b), o.score(a)); byScore != 0 {
			return byScore
		}
	}
	return compareByArrival(a, b)
}

// overdueScore is above any other, and the same for all who have it, so that arrival decides among them.
const overdueScore = 1e300

func (o order) score(g *entry) float64 {
	if g.takeOverTime() <= o.now {
		return overdueScore
	}
	return predict.Score(time.Duration(max(0, o.now-g.arrivedAt)), o.predicted(g), g.request.MinMembers())
}

// takeOverTime is when an entry has waited so long that its arrival decides its place.
func (g *entry) takeOverTime() instant { return g.arrivedAt.add(predict.ArrivalTakesOver) }

// predicted is how long an entry is likely to run.
func (o order) predicted(g *entry) time.Duration {
	return g.set.predicted.get(o.history.Revision()+1, func() time.Duration { return o.history.Predict(g.predictionKey()) })
}

// nextTakeOver is the next time at which an entry goes ahead for having waited long, or never.
func (o order) nextTakeOver() instant {
	next := never
	if !o.line.isResponsive {
		return next
	}
	for _, set := range o.line.sets {
		if at := set.first().takeOverTime(); set.lane != nil && at > o.now {
			next = min(next, at)
		}
	}
	return next
}

// compareForBackfill is the order of the line, but within a class and a share the shortest gang goes first,
// unless the pool backfills in order.
func (o order) compareForBackfill(a, b *entry) int {
	if o.backfillInOrder {
		return o.compare(a, b)
	}
	if order := cmp.Or(share.ComparePrecedence(&a.Gang, &b.Gang), o.compareQueues(a, b)); order != 0 {
		return order
	}
	return o.compareForBackfillInQueue(a, b)
}

// compareForBackfillInQueue leaves the queues' costs out. It is a total order.
func (o order) compareForBackfillInQueue(a, b *entry) int {
	if !o.backfillInOrder && share.ComparePrecedence(&a.Gang, &b.Gang) == 0 {
		if order := o.compareLengths(a, b); order != 0 {
			return order
		}
	}
	return o.compareInQueue(a, b)
}

func (o order) compareLengths(a, b *entry) int {
	if o.line.isResponsive {
		return cmp.Compare(predict.Cost(o.predicted(a), a.request.MinMembers()), predict.Cost(o.predicted(b), b.request.MinMembers()))
	}
	return cmp.Compare(a.timeLimit, b.timeLimit)
}

// compareByArrival is the order of a queue's entries in a pool that goes by arrival, and of a set's in any pool.
func compareByArrival(a, b *entry) int { return share.CompareInQueue(&a.Gang, &b.Gang) }

func compareShortestFirst(a, b *entry) int {
	if a.timeLimit != b.timeLimit {
		return cmp.Compare(a.timeLimit, b.timeLimit)
	}
	return compareByArrival(a, b)
}

// position is 1 more than the number of entries that compete with g, and go before it. An entry competes
// if it could use one of the same nodes, or needs the same queue's limits and those are why g waits.
func (o order) position(g *entry, reason events.Reason) int {
	position, nodes := 1, g.request.NodeSets().All
	for _, section := range o.line.all {
		sharesNodes := section.nodes.All.Overlaps(nodes)
		for _, l := range section.lanes {
			if sharesNodes || (l.queue == g.Queue && reason == events.ReasonQueueLimitReached) {
				position += o.countAhead(l, g)
			}
		}
	}
	return position
}

func (o order) countAhead(l *lane, g *entry) (count int) {
	for _, set := range l.sets {
		if o.precedes(set.first(), g) {
			ahead, _ := slices.BinarySearchFunc(set.inOrder.entries, g, o.compare)
			count += ahead
		}
	}
	return count
}
