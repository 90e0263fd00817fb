package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

func newEntry(r *gang.Record, queue *share.Queue) *entry {
	return &entry{
		Gang: share.Gang{ID: r.ID, Queue: queue, Class: r.Class, Priority: r.Priority, Arrival: r.Arrival()},
		description: description{
			name:                r.Name,
			attempt:             r.Attempt,
			generation:          r.Generation,
			timeLimit:           timeLimitOf(r),
			declaredScope:       r.Preempts,
			adopted:             r.Adopted(),
			isLongRunning:       r.LongRunning,
			submitter:           r.Submitter,
			requeuesIfPreempted: r.OnPreemption == model.Requeue,
		},
		roles:          r.Roles,
		topology:       r.Topology,
		failedOn:       r.FailedOn,
		arrivedAt:      instantOf(r.SubmittedAt),
		nextPodsAt:     r.NextPodsAt,
		displacedBy:    r.DisplacedBy,
		reportedReason: r.Reason,
		reportedPods:   r.WaitingPods,
	}
}

func timeLimitOf(r *gang.Record) time.Duration {
	if r.LongRunning {
		return noTimeLimit
	}
	return cmp.Or(r.TimeLimit(), noTimeLimit)
}

// endIn is when a holder is due to end, by its record. The time limit counts from when it was placed or started.
func (g *entry) endIn(r *gang.Record) instant {
	if r.State == events.StateStopping || g.isStopping() { // a victim's record may not show yet that it is stopping
		return soon
	}
	latest := slices.MaxFunc([]time.Time{r.PlacedAt, r.StartedAt}, time.Time.Compare)
	return instantOf(latest).add(g.timeLimit)
}

// joinTimesOf has, by rank, when each of the booked members that was a joiner was placed. It is nil if none was.
func joinTimesOf(r *gang.Record, bookedRanks []int) (times map[int32]instant) {
	for _, rank := range bookedRanks {
		if at := r.Members[rank].JoinedAt; !at.IsZero() {
			if times == nil {
				times = map[int32]instant{}
			}
			times[int32(rank)] = instantOf(at)
		}
	}
	return times
}

// withStatus gives a member the status that its rank has in the record.
func withStatus(m fit.Member, r *gang.Record) fit.Member {
	recorded := &r.Members[m.Rank]
	m.Extra = recorded.Extra && !r.PreemptedWhole
	m.Gap = recorded.State.Ended()
	m.Terminating = recorded.Leaving && !recorded.State.Ended()
	return m
}

// hasMembersOf reports whether a holder's members are just what the record books.
func (g *entry) hasMembersOf(r *gang.Record, bookedRanks []int) bool {
	isSame := func(m fit.Member, rank int) bool {
		slot := gang.Slot{Role: int(m.Role), Cluster: m.Node.Cluster(), Node: m.Node.Name()}
		return int(m.Rank) == rank && slot == r.Members[rank].Slot && m == withStatus(m, r)
	}
	return len(g.roles) == len(r.Roles) && slices.EqualFunc(g.members, bookedRanks, isSame)
}

// followLeavingMembers notes which of a holder's extras have been preempted.
func (g *entry) followLeavingMembers(r *gang.Record) {
	if g.adopted {
		g.followPods(r)
	}
	for rank := range r.Members {
		if m := &r.Members[rank]; m.Preempted && !m.State.Ended() {
			g.markPreempted(int32(rank))
		}
	}
}

// followPods is for an adopted gang, whose ranks pass from Pod to Pod. A newcomer must not be taken for the victim that had its rank.
func (g *entry) followPods(r *gang.Record) {
	for rank := range g.preemptedRanks {
		if m := &r.Members[rank]; m.Pod.UID != g.podUIDs[rank] || m.State.Ended() || !m.Extra {
			g.preemptedRanks.Delete(rank)
		}
	}
	g.podUIDs = g.podUIDs[:0]
	someMemberStays := false
	for i := range r.Members {
		m := &r.Members[i]
		g.podUIDs = append(g.podUIDs, m.Pod.UID)
		if !m.State.Ended() && !m.Leaving {
			someMemberStays = true
		}
	}
	g.keepsGaps = someMemberStays && !r.Adoption.Phase.Over()
}
