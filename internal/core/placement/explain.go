package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// maxBlockers bounds the gangs that an explanation lists.
const maxBlockers = 10

// explainer puts an entry's wait into words. It looks ahead only in a fork of the state, and no round reads its caches.
type explainer struct {
	*state
	// cachedFor is the state for which the caches are valid.
	cachedFor     stateKey
	shortages     map[*fit.Request]shortage
	infeasibility map[*fit.Request]string
	forecasts     []*forecast
	plans         *forkedPlans
}

type stateKey struct {
	holders                                                  *holders
	holdersRevision, lineRevision, rounds, settings, history int
}

func (x *explainer) explain(id string, now time.Time, maxEffort int) (gang.Wait, bool) {
	g := x.waiterOf(id)
	if g == nil {
		return gang.Wait{}, false
	}
	wait, blockers := x.describe(g, instantOf(now))
	if !wait.Reason.Lasting() {
		x.estimateStart(g, wait, blockers, instantOf(now), maxEffort).addTo(&wait, now)
	}
	if reason := x.reasonToReport(g, wait.Reason); reason != wait.Reason {
		wait.Reason = reason
		wait.Message = x.whyNodesWouldNotHelp(g, reason) + "; besides, " + wait.Message
	}
	if g.adopted && gang.MoreNodesWouldHelp(wait.Reason) && g.isBeyondHeadroom() {
		wait.Message += "; it asks for no new nodes, since the gangs that run or are ahead of it need the limits of queue " + g.Queue.Name()
	}
	wait.Pods = waitingPodsOf(g)
	return wait, true
}

// waiterOf is a gang's entry if that waits, or else its first joiner that does. It may be nil.
func (x *explainer) waiterOf(id string) *entry {
	g := x.gangs[id]
	if g == nil || g.isWaiting() {
		return g
	}
	return g.firstWaitingJoiner()
}

func (x *explainer) dropStaleCaches() {
	key := stateKey{x.holders, x.holders.revision(), x.line.revision, x.rounds, x.queues.SettingsRevision(), x.history.Revision()}
	if key == x.cachedFor {
		return
	}
	if key.holders != x.cachedFor.holders || key.holdersRevision != x.cachedFor.holdersRevision {
		x.shortages = map[*fit.Request]shortage{}
		x.infeasibility = map[*fit.Request]string{}
	}
	x.cachedFor = key
	x.forecasts, x.plans = nil, nil
}

// plansAt shares one fork among all questions about the same state and time.
func (x *explainer) plansAt(now instant) *forkedPlans {
	if x.plans == nil || x.plans.now != now {
		x.plans = forkPlans(x.state, now)
	}
	return x.plans
}

// describe is all of an explanation but its estimate. It also lists who is in the way.
func (x *explainer) describe(g *entry, now instant) (wait gang.Wait, blockers []*entry) {
	x.dropStaleCaches()
	wait = gang.Wait{Attempt: g.attempt, Reason: reasonFor(x.state, g)}
	if wait.Reason.Lasting() {
		wait.Message = x.describeInfeasible(g, wait.Reason)
	} else {
		wait.Position = 1
		if g.inLine() {
			wait.Position = order{x.state, now}.position(g, wait.Reason)
		}
		wait.Message, blockers = x.describeObstacle(g, wait.Reason, now)
	}
	for _, blocker := range blockers[:min(len(blockers), maxBlockers)] {
		wait.BlockedBy = append(wait.BlockedBy, blocker.publicRef())
	}
	if g.joining != nil {
		wait.Message = "Pod " + g.joining.Name + " waits to join: " + wait.Message
	}
	return wait, blockers
}

func (x *explainer) describeInfeasible(g *entry, reason events.Reason) string {
	if needs := g.request.BlockingNeeds(); needs != nil {
		return gang.Obstacle(needs).Message
	}
	if reason == events.ReasonExceedsQueueLimit {
		return x.describeExcess(g)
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
func (x *explainer) describeObstacle(g *entry, reason events.Reason, now instant) (message string, blockers []*entry) {
	switch reason {
	case events.ReasonAwaitingVictims:
		victims := x.nominations.blockers(g)
		blockers = largestFirst(victims, func(victim *entry) float64 { return sizeOf(victim.members) })
		return "its room is held for it, while members of " + listNames(blockers) + " stop", blockers
	case events.ReasonQueueLimitReached:
		return x.describeLimit(g)
	case events.ReasonRoomReserved:
		return x.describeReservation(g, now)
	default:
		lack := x.shortageOf(g.request)
		return lack.describe(), lack.blockers
	}
}

func (x *explainer) whyNodesWouldNotHelp(g *entry, reason events.Reason) string {
	if reason == events.ReasonClaimsNotReady {
		return "another Pod uses " + x.holders.present.VolumeInUse(g.request)
	}
	return x.describeExcess(g)
}

func (x *explainer) describeExcess(g *entry) string {
	resource, _ := g.Queue.ExceededLimit(nil, g.request.MinAmounts())
	return fmt.Sprintf("can never start: needs %s, and queue %s has a limit of %s",
		x.describeNeed(g, resource), g.Queue.Name(), x.quantity(resource, g.Queue.Limit(resource)))
}

func (x *explainer) describeLimit(g *entry) (message string, blockers []*entry) {
	q := g.Queue
	resource, exceeded := q.ExceededLimit(q.Held(), g.request.MinAmounts())
	if !exceeded {
		blockers = largestFirst(x.obstacleOf(g).reservedFor, g.sizeOfRival)
		return fmt.Sprintf("what queue %s has left of its limits is reserved for %s, which is ahead of it",
			q.Name(), cmp.Or(listNames(blockers), "a gang")), blockers
	}
	excess := q.Excess(g.request.MinAmounts())
	var holders []*entry
	for b := range x.holders.byQueue[q] {
		holders = append(holders, b.holder)
	}
	blockers = largestFirst(holders, func(holder *entry) (part float64) {
		held := make([]int64, len(excess))
		fit.AddAmounts(held, holder.members, 1)
		for r, amount := range excess {
			if amount > 0 {
				part = max(part, float64(held[r])/float64(q.Limit(r)))
			}
		}
		return part
	})
	left := x.quantity(resource, max(0, q.Headroom()[resource]))
	return fmt.Sprintf("needs %s, and queue %s has %s left of its limit of %s (the rest is held by %s)",
		x.describeNeed(g, resource), q.Name(), left, x.quantity(resource, q.Limit(resource)), listNames(blockers)), blockers
}

func (x *explainer) describeReservation(g *entry, now instant) (message string, blockers []*entry) {
	heads := x.headsInTheWayOf(g, now)
	if len(heads) == 0 {
		return "it fits, and the next round will place it", nil
	}
	const advice = "to start sooner it would need a time limit that ends before that is due, or to be preemptible"
	blockers = largestFirst(heads, g.sizeOfRival)
	if len(heads) > 1 {
		return "it would fit, but the room is reserved for " + listNames(blockers) + "; " + advice, blockers
	}
	return fmt.Sprintf("it would fit, but the room is reserved for %s, which needs %s; %s",
		heads[0].fullName(), fit.Plural(heads[0].request.MinMembers(), "member"), advice), blockers
}

// largestFirst lists the gangs of those entries that hold anything, by how much they hold together, and then the earliest first.
// The entries may repeat. It stops at one more than an explanation lists.
func largestFirst(entries []*entry, held func(*entry) float64) []*entry {
	byGang := map[*entry]float64{}
	for g := range sets.New(entries...) {
		if amount := held(g); amount > 0 {
			byGang[g.wholeGang()] += amount
		}
	}
	gangs := slices.SortedFunc(maps.Keys(byGang), func(a, b *entry) int {
		if order := share.CompareCosts(byGang[b], byGang[a]); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.end, b.end), share.CompareArrival(&a.Gang, &b.Gang))
	})
	return gangs[:min(len(gangs), maxBlockers+1)]
}

// sizeOfRival measures what another waiting entry needs in the resources that this one asks for,
// as the largest fraction of any that this one's nodes have.
func (g *entry) sizeOfRival(other *entry) float64 {
	size := math.SmallestNonzeroFloat64 // a Pod rule can put it in the way though they ask for nothing in common
	for r, total := range g.request.NodeSets().All.Total() {
		if total > 0 && g.request.MinAmounts()[r] > 0 {
			size = max(size, other.request.MinAmounts()[r]/total)
		}
	}
	return size
}

func sizeOf(members []fit.Member) (size float64) {
	for _, m := range members {
		size += m.Shape.Size()
	}
	return size + math.SmallestNonzeroFloat64 // a member that asks for nothing still has a place on its node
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
