package placement

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// entry is one attempt of a gang, or one of its joiners. It is either in line or a holder.
type entry struct {
	share.Gang
	description
	roles    []model.Role
	topology model.Topology
	failedOn []gang.Slot
	// choice is nil unless other Pods could make up the minimum. The roles' counts are then the present selection.
	choice *choice
	// followers are those of the gang's last placement that have yet to be placed. The slice is never changed in place.
	followers []follower
	// arrivedAt is when the entry began to wait. A new attempt keeps it.
	arrivedAt instant
	// nextPodsAt is the record's, and hasLatePlace says that the engine has given the entry its arrival. See lateArrivals.
	nextPodsAt   time.Time
	hasLatePlace bool
	// reportedReason is the reason for waiting that the record has, or is about to be given.
	reportedReason events.Reason
	// reportedPods goes with it.
	reportedPods gang.WaitingPods
	// askedForNodesAt is since when the entry has been the first of its set, with headroom and without room. It may be 0.
	askedForNodesAt instant

	// isProvisioned says that the gang needed new volumes, and has them. See releaseNewStorage.
	isProvisioned bool

	request *fit.Request
	// rulesKnown is how many Pod rules the pool had when the request was made.
	rulesKnown int
	// set is nil unless the entry is in line.
	set *equivalenceSet
	holding
	// bookings are the holders' record of the holding, the oldest first.
	bookings []*booking
	// reservation is set for a head, and protection for an entry that has been one.
	reservation *reservation
	protection  *protection
	obstacle    obstacle
	// withdrawnIn is the number of the last round that took back the room which it had just given the entry.
	withdrawnIn int

	// joiners and displacedBy are a gang's. displacedBy has the ids of the gangs that have preempted it.
	joiners     []*entry
	displacedBy []string
	// joining is set for a joiner.
	joining *joining
}

// description is what a gang's joiners have in common with it, apart from its place in line.
type description struct {
	name, submitter        string
	attempt, generation    int
	timeLimit              time.Duration
	declaredScope          model.PreemptionScope
	adopted, isLongRunning bool
	requeuesIfPreempted    bool
}

// holding is the part of an entry that matters while its room is booked.
// Only holders.update may change the fields up to nomination.
type holding struct {
	// members are in rank order. The slice is replaced, and never changed in place.
	members []fit.Member
	// placedAt is when the room was booked, which is before the members start. end is when the time limit will free it.
	placedAt, end instant
	// joinedAt has, by rank, when each member that was a joiner was placed. Its time limit counts from then.
	joinedAt map[int32]instant
	// lender is the id of the gang whose reserved room this one has borrowed.
	lender string
	// round is the number of the round that gave the entry its room, or 0 if this engine did not.
	round int
	// preemptedBefore is, for a preemptor, 1 more than the latest arrival when it chose its victims.
	// No gang that was in line then may take its room for a share, or those would have been stopped for nothing.
	preemptedBefore uint64
	// nomination is set while the room is only promised, and victims are still in it.
	nomination *nomination

	// preemptedRanks has the extras that have been chosen as victims. The record may not show that yet.
	preemptedRanks sets.Set[int32]
	// podUIDs is an adopted gang's, by rank.
	podUIDs []string
	// willRequeue says that the gang is stopping, and will then be in line again at once.
	willRequeue bool
	// keepsGaps says that a needed member's room will outlast its Pod.
	keepsGaps bool
}

func (g *entry) ref() gang.Ref { return gang.Ref{Queue: g.Queue.Name(), ID: g.ID} }

func (g *entry) publicRef() events.GangRef {
	return events.GangRef{ID: g.ID, Queue: g.Queue.Name(), Name: g.name}
}

func (g *entry) fullName() string { return g.Queue.Name() + "/" + g.name }

func (g *entry) inLine() bool { return g.set != nil }

// isWaiting reports whether the entry is in line or has a nomination.
func (g *entry) isWaiting() bool { return g.inLine() || g.nomination != nil }

func (g *entry) isHolder() bool { return len(g.members) > 0 }

func (g *entry) isStopping() bool { return g.end == soon }

// isPermanent reports whether a holder is long-running, and is not stopping.
func (g *entry) isPermanent() bool { return g.isLongRunning && g.end == never }

// wholeGang is the entry itself, or for a joiner, the gang that it joins.
func (g *entry) wholeGang() *entry {
	if g.joining != nil {
		return g.joining.parent
	}
	return g
}

// endsBy reports whether the entry, if it starts now, is sure to have ended by a due time.
func (g *entry) endsBy(now, due instant) bool { return due != never && now.add(g.timeLimit) <= due }

// isWithinLimits reports whether the entry's minimum is within its queue's limits now. A replacement may pass them.
func (g *entry) isWithinLimits() bool {
	return g.Replacement || g.Queue.WithinLimits(g.Queue.Held(), g.request.MinAmounts())
}

// canBorrow leaves out joiners, since a record has a lender only for the whole gang.
func (g *entry) canBorrow() bool { return g.Class.Preemptible && g.joining == nil }

// scope is whom the entry may preempt. It is nobody for a gang that kubelets keep refusing,
// which would preempt on one node after another and run on none.
func (g *entry) scope() model.PreemptionScope {
	if g.request.IsWidelyRefused() {
		return model.PreemptNone
	}
	return g.declaredScope
}

func (g *entry) asPreemptor() share.Preemptor {
	return share.Preemptor{ID: g.ID, Queue: g.Queue, Class: g.Class.Value, Scope: g.scope(), Extra: g.isExtra()}
}

func (g *entry) holdsWithNoLimit() bool { return g.isHolder() && g.end == never }

// isExtra reports whether the entry is a joiner that its gang can do without.
func (g *entry) isExtra() bool { return g.joining != nil && g.joining.Rank < 0 }

// wasDisplacedBy reports whether a gang has preempted this one, which must then never preempt it in turn.
func (g *entry) wasDisplacedBy(other *entry) bool {
	return slices.Contains(g.wholeGang().displacedBy, other.ID)
}

func (g *entry) placedAtOf(m fit.Member) instant { return max(g.placedAt, g.joinedAt[m.Rank]) }

func (g *entry) predictionKey() predict.Key {
	key := predict.Key{Queue: g.Queue.Name(), Submitter: g.submitter}
	if g.timeLimit != noTimeLimit {
		key.TimeLimit = g.timeLimit
	}
	return key
}

// asHolder describes the whole gang.
func (g *entry) asHolder() share.Holder {
	return share.Holder{Queue: g.Queue, Class: g.Class.Value, Preemptible: g.Class.Preemptible, Adopted: g.adopted, LongRunning: g.isLongRunning, Lender: g.lender}
}

func extrasOf(whole share.Holder) share.Holder {
	whole.OnlyExtras = true
	return whole
}

// canBeVictim reports whether anyone might take any of a holder's room.
// A joiner cannot be a victim, since it has no rank to be named by until its record shows it.
func (g *entry) canBeVictim() bool {
	if g.nomination != nil || g.joining != nil || g.isStopping() {
		return false
	}
	return !g.asHolder().IsImmune() || slices.ContainsFunc(g.members, func(m fit.Member) bool { return m.Extra })
}

func (g *entry) markPreempted(rank int32) {
	if g.preemptedRanks == nil {
		g.preemptedRanks = sets.New[int32]()
	}
	g.preemptedRanks.Insert(rank)
}

// member returns the room of one of the entry's members, in a slot of its record.
func (g *entry) member(pool *fit.Pool, rank int, slot gang.Slot) fit.Member {
	role := slot.Role
	if g.joining != nil {
		role = 0 // a joiner's request has only its own role
	}
	return fit.Member{Node: pool.Node(slot.Cluster, slot.Node), Shape: g.request.ShapeOf(role), Rank: int32(rank), Role: int32(role)}
}

// slots is the reverse of member.
func (g *entry) slots() []gang.Slot {
	slots := make([]gang.Slot, len(g.members))
	for i, m := range g.members {
		slots[i] = gang.Slot{Role: int(m.Role), Cluster: m.Node.Cluster(), Node: m.Node.Name()}
	}
	if g.joining != nil {
		slots[0].Role = g.joining.Role
	}
	return slots
}
