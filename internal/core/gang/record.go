package gang

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Ref names a gang.
type Ref struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
}

// Record is all that is known of a gang. The zero Record is a gang that does not exist.
type Record struct {
	ID string `json:"id"`
	model.Spec
	Roles []model.Role `json:"roles,omitempty"`
	// OtherJobSets are the job sets of later pieces, where they differ from the first piece's.
	OtherJobSets []string `json:"otherJobSets,omitempty"`
	// Arrivals are the stream sequences of the submissions that brought members.
	Arrivals []uint64 `json:"arrivals"`
	// Adoption is set only for an adopted gang.
	Adoption Adoption `json:"adoption,omitzero"`

	State   events.State  `json:"state"`
	Reason  events.Reason `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
	// Hold is set while a queued gang is kept out of the line.
	Hold Hold `json:"hold,omitzero"`
	// Attempt counts from 1.
	Attempt int `json:"attempt"`
	// Restarts counts the attempts that ended in a failure, and were followed by another.
	Restarts int `json:"restarts,omitempty"`
	// LostRaces counts the attempts that ended because a node or a Pod changed during the start.
	LostRaces int `json:"races,omitempty"`
	// Generation rises whenever a placement that was worked out earlier may no longer suit the gang.
	Generation int `json:"generation,omitempty"`
	// Deadline is when the gang is to be given an [Expire], if it is set.
	Deadline time.Time `json:"deadline,omitzero"`
	// Since is when the present state began.
	Since time.Time `json:"since"`
	// Traceparent is that of the submission that began the gang.
	Traceparent string    `json:"traceparent,omitempty"`
	SubmittedAt time.Time `json:"submittedAt"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	// PastClusters have the logs of earlier attempts.
	PastClusters []string `json:"pastClusters,omitempty"`
	// FailedOn is where the last few attempts failed, the latest last.
	FailedOn []Slot `json:"failedOn,omitempty"`
	// NextPodsAt is when an attempt last began because the earlier Pods of its workload had done their work, and it had made more.
	NextPodsAt time.Time `json:"nextPodsAt,omitzero"`
	// DisplacedBy has the ids of the last few gangs that have taken room from this one, the latest last.
	DisplacedBy []string `json:"displacedBy,omitempty"`
	// Run is the present attempt, or the last attempt of a gang that has ended.
	Run `json:"run,omitzero"`

	// LastEvent is the number of the gang's newest event.
	LastEvent int `json:"lastEvent"`
	// Outbox has the events of the transition that made this record.
	Outbox []Event `json:"outbox,omitempty"`
}

// Run is the part of a record that each attempt starts afresh.
type Run struct {
	PlacedAt  time.Time `json:"placedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// PausedAt is when the start was last known to wait for room on a disk.
	PausedAt time.Time `json:"pausedAt,omitzero"`
	// Members are in rank order. Extras that found no room are not among them.
	Members []Member `json:"members,omitempty"`
	// Domain is the value of the required topology label that the members share.
	Domain string `json:"domain,omitempty"`
	// Lender is the id of a waiting gang whose reserved room this attempt uses, and which may take that room back.
	Lender string `json:"lender,omitempty"`
	// Clusters are those that the members are on.
	Clusters []string `json:"clusters,omitempty"`
	// Prepared lists the clusters that are ready to start their members.
	Prepared []string `json:"prepared,omitempty"`
	// Bound lists the clusters that have handed all their members to nodes.
	Bound  []string `json:"bound,omitempty"`
	Leader Leader   `json:"leader,omitzero"`
	// FirstFailure is the rank of the first needed member to fail.
	FirstFailure *int `json:"firstFailure,omitempty"`
	// PreemptedBy is the id of the gang that takes this attempt's room.
	PreemptedBy string `json:"preemptedBy,omitempty"`
	// Outcome is the state that follows stopping: a final one, or queued.
	Outcome events.State `json:"outcome,omitempty"`
	// Allocation is set on a Slurm pool, from before the attempt is placed.
	Allocation Allocation `json:"allocation,omitzero"`
	// Recovered says that the members were on their nodes before the record knew of them; see recover.go.
	Recovered bool `json:"takenIn,omitempty"`
	// Estimated says that an event has given Slurm's expected start with the reason for waiting.
	Estimated bool `json:"estimated,omitempty"`

	// WaitingPods goes with the reason of a workload's gang that is in line.
	WaitingPods WaitingPods `json:"waitingPods,omitzero"`
	// Needed is how many members a gang that fills gaps cannot do without.
	Needed int `json:"needed,omitempty"`
	// JoinedAt is when a joiner was last given a slot.
	JoinedAt time.Time `json:"joinedAt,omitzero"`
	// JoinWait is why the joiners have no slots.
	JoinWait Wait `json:"joinWait,omitzero"`
}

// Leader is where the other members reach rank 0.
type Leader struct {
	Addr string `json:"addr"`
	Port int    `json:"port"`
}

// Event is an event in an outbox.
type Event struct {
	Kind     events.Kind `json:"kind"`
	Sequence int         `json:"sequence"`
	Time     time.Time   `json:"time"`
	Data     events.Gang `json:"data"`
}

// Ref names the gang.
func (r *Record) Ref() Ref { return Ref{Queue: r.Queue, ID: r.ID} }

// Exists is false for the zero record.
func (r *Record) Exists() bool { return r.State != "" }

// Present counts the members that the gang's roles describe so far.
func (r *Record) Present() int { return model.CountMembers(r.Roles) }

// Min counts the members that the gang cannot start without.
func (r *Record) Min() int { return r.source().minimum(r) }

// Arrival is the gang's place in line: the sequence of the piece that completed it.
func (r *Record) Arrival() uint64 { return r.Arrivals[len(r.Arrivals)-1] }

// InLine reports whether the gang may be placed now.
func (r *Record) InLine() bool { return r.State == events.StateQueued && !r.OnHold() }

// HoldsRoom reports whether the gang has been placed, and has not ended or been requeued since.
func (r *Record) HoldsRoom() bool { return len(r.Members) > 0 && !r.State.Final() }

// FullyBound reports whether every cluster has bound the attempt's first members, and the gang is not stopping.
func (r *Record) FullyBound() bool {
	if r.State == events.StateBinding {
		return len(r.Bound) == len(r.Clusters)
	}
	return r.State == events.StateRunning
}

// AwaitsPrepare reports whether the gang is placed on the cluster, which has yet to prepare its members.
func (r *Record) AwaitsPrepare(cluster string) bool {
	return r.State == events.StatePlaced && slices.Contains(r.Clusters, cluster) && !slices.Contains(r.Prepared, cluster)
}

// AwaitsBind reports whether the gang is binding on the cluster, which has yet to start its members.
func (r *Record) AwaitsBind(cluster string) bool {
	return r.State == events.StateBinding && slices.Contains(r.Clusters, cluster) && !slices.Contains(r.Bound, cluster)
}

// WasPlacedOn reports whether this attempt or an earlier one was placed on a cluster.
func (r *Record) WasPlacedOn(cluster string) bool {
	return slices.Contains(r.Clusters, cluster) || slices.Contains(r.PastClusters, cluster)
}

// TimeLimit is the longest that an attempt may run, or 0 if any role has no limit.
func (r *Record) TimeLimit() time.Duration {
	var longest time.Duration
	for i := range r.Roles {
		if r.Roles[i].TimeLimit == 0 {
			return 0
		}
		longest = max(longest, r.Roles[i].TimeLimit)
	}
	return longest
}
