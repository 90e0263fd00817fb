package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// maxBlockers bounds the gangs that an explanation lists.
const maxBlockers = 10

// explainer puts an entry's wait into words. It sees the reservation only through peek, which rolls back,
// and no round reads its caches.
type explainer struct {
	*state
	// cachedFor and cachedAt are the holders, and their revision, for which the two caches are valid.
	cachedFor     *holders
	cachedAt      int
	shortages     map[*fit.Request]shortage
	infeasibility map[*fit.Request]string
}

func (x *explainer) explain(id string, now time.Time) (gang.Wait, bool) {
	g := x.gangs[id]
	if g == nil {
		return gang.Wait{}, false
	}
	if g.isWaiting() {
		return x.explainEntry(g, now), true
	}
	joiner := g.firstWaitingJoiner()
	if joiner == nil {
		return gang.Wait{}, false
	}
	wait := x.explainEntry(joiner, now)
	wait.Message = "Pod " + joiner.joining.Name + " waits to join: " + wait.Message
	return wait, true
}

func (x *explainer) dropStaleCaches() {
	if x.cachedFor != x.holders || x.cachedAt != x.holders.revision() {
		x.cachedFor = x.holders
		x.cachedAt = x.holders.revision()
		x.shortages = map[*fit.Request]shortage{}
		x.infeasibility = map[*fit.Request]string{}
	}
}

func (x *explainer) explainEntry(g *entry, now time.Time) gang.Wait {
	x.dropStaleCaches()
	wait := gang.Wait{Attempt: g.attempt, Reason: reasonFor(x.state, g)}
	if wait.Reason.Lasting() {
		wait.Message = x.describeInfeasible(g, wait.Reason)
		return wait
	}
	wait.Position = 1
	if g.inLine() {
		wait.Position = x.line.position(g)
	}
	message, blockers := x.describeObstacle(g, wait.Reason)
	for _, blocker := range blockers[:min(len(blockers), maxBlockers)] {
		wait.BlockedBy = append(wait.BlockedBy, blocker.publicRef())
	}

	start := x.estimateStart(g, wait, instantOf(now))
	switch {
	case start.unknownBecause != "":
		wait.Message = message + "; no start can be estimated, because " + start.unknownBecause
	case start.at <= instantOf(now):
		wait.EstimatedStart = now.UTC()
		wait.Message = message + "; it should start as soon as members that are stopping or overdue are gone"
	default:
		wait.EstimatedStart = start.at.time()
		wait.Message = message + "; it should start in about " + roughDuration(wait.EstimatedStart.Sub(now))
	}
	return wait
}

func (x *explainer) describeInfeasible(g *entry, reason events.Reason) string {
	if needs := g.request.BlockingNeeds(); needs != nil {
		return gang.Obstacle(needs).Message
	}
	if reason == events.ReasonExceedsQueueLimit {
		resource, _ := g.Queue.ExceededLimit(nil, g.request.MinAmounts())
		return fmt.Sprintf("can never start: needs %s, and queue %s has a limit of %s",
			x.describeNeed(g, resource), g.Queue.Name(), x.quantity(resource, g.Queue.Limit(resource)))
	}
	if _, known := x.infeasibility[g.request]; !known {
		if reason == events.ReasonNodesAvoided {
			x.infeasibility[g.request] = describeRefusals(g.request.Refusals())
		} else {
			x.infeasibility[g.request] = g.request.DescribeInfeasibility()
		}
	}
	return x.infeasibility[g.request]
}

func describeRefusals(refusals []fit.Refusal) string {
	nodes := map[*fit.Node]bool{}
	for _, refusal := range refusals {
		nodes[refusal.Node] = true
	}
	soonest := slices.MinFunc(refusals, func(a, b fit.Refusal) int { return a.Until.Compare(b.Until.Time) })
	return fmt.Sprintf("it does not fit without %s where the kubelet has refused such a member; %s (%s) is tried again at %s",
		fit.Plural(len(nodes), "node"), soonest.Node.Name(), soonest.Reason, soonest.Until.UTC().Format(time.RFC3339))
}

// describeObstacle puts a feasible entry's reason into words, and lists who is in its way.
func (x *explainer) describeObstacle(g *entry, reason events.Reason) (message string, blockers []*entry) {
	switch reason {
	case events.ReasonAwaitingVictims:
		blockers = x.nominations.blockers(g)
		return "its room is held for it, while members of " + listNames(blockers) + " stop", blockers
	case events.ReasonQueueLimitReached:
		return x.describeLimit(g)
	case events.ReasonRoomReserved:
		return x.describeReservation()
	default:
		lack := x.shortageOf(g.request)
		return lack.describe(), lack.blockers
	}
}

func (x *explainer) describeLimit(g *entry) (message string, blockers []*entry) {
	q := g.Queue
	resource, exceeded := q.ExceededLimit(q.Held(), g.request.MinAmounts())
	if !exceeded {
		blockers = []*entry{x.limitReservations.of(q).gang}
		return fmt.Sprintf("what queue %s has left of its limits is reserved for %s, which is ahead of it",
			q.Name(), listNames(blockers)), blockers
	}
	takesResource := func(m fit.Member) bool { return m.Shape.Amounts()[resource] > 0 }
	blockers = x.firstHolders(func(holder *entry) bool {
		return holder.Queue == q && slices.ContainsFunc(holder.members, takesResource)
	})
	left := x.quantity(resource, max(0, q.Headroom()[resource]))
	return fmt.Sprintf("needs %s, and queue %s has %s left of its limit of %s (the rest is held by %s)",
		x.describeNeed(g, resource), q.Name(), left, x.quantity(resource, q.Limit(resource)), listNames(blockers)), blockers
}

func (x *explainer) describeReservation() (message string, blockers []*entry) {
	head := x.line.head
	if head == nil {
		return "it fits, and the next round will place it", nil
	}
	return fmt.Sprintf("it would fit, but the room is reserved for %s, which needs %s; "+
		"to start sooner it would need a time limit that ends before that is due, or to be preemptible",
		head.fullName(), fit.Plural(head.request.MinMembers(), "member")), []*entry{head}
}

// firstHolders lists the gangs of the matching holders that end first. It stops at one more than an explanation lists.
func (x *explainer) firstHolders(matches func(*entry) bool) (gangs []*entry) {
	for _, holder := range x.holders.byEnd.entries {
		if len(gangs) > maxBlockers {
			break
		}
		if matches(holder) && !slices.Contains(gangs, holder.wholeGang()) {
			gangs = append(gangs, holder.wholeGang())
		}
	}
	return gangs
}

func (x *explainer) quantity(resource int, amount int64) string {
	return model.Quantity(x.pool.Resources()[resource], amount)
}

// describeNeed reads like "8 nvidia.com/gpu".
func (x *explainer) describeNeed(g *entry, resource int) string {
	return x.quantity(resource, int64(g.request.MinAmounts()[resource])) + " " + x.pool.Resources()[resource]
}

func listNames(gangs []*entry) string {
	const maxNamed = 3
	var names []string
	for _, g := range gangs[:min(len(gangs), maxNamed)] {
		names = append(names, g.fullName())
	}
	if len(gangs) > maxNamed {
		return strings.Join(names, ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

func roughDuration(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return fit.Plural(int(max(time.Second, d.Round(time.Second))/time.Second), "second")
	case d < 2*time.Hour:
		return fit.Plural(int(d.Round(time.Minute)/time.Minute), "minute")
	}
	return fit.Plural(int(d.Round(time.Hour)/time.Hour), "hour")
}
