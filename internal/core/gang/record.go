package gang

import (
	"slices"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Ref names a gang.
type Ref struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
}

// Record is all that is known of a gang. The zero Record is a gang that does
// not exist yet.
type Record struct {
	ID string `json:"id"`
	model.Spec
	Roles []model.Role `json:"roles,omitempty"`
	// OtherJobSets are those of later members, where they differ from the first's.
	OtherJobSets []string `json:"otherJobSets,omitempty"`
	// Arrivals are the stream sequences of the submissions that brought members.
	Arrivals []uint64 `json:"arrivals"`
	Adoption Adoption `json:"adoption,omitzero"`

	State    events.State  `json:"state"`
	Reason   events.Reason `json:"reason,omitempty"`
	Message  string        `json:"message,omitempty"`
	Attempt  int           `json:"attempt"`
	Restarts int           `json:"restarts,omitempty"`
	// Generation rises whenever a placement that was worked out earlier may no longer suit.
	Generation int `json:"generation,omitempty"`
	// LostRaces counts the attempts that ended in a lost race.
	LostRaces int `json:"races,omitempty"`
	// Deadline is when the present state runs out, if it does.
	Deadline time.Time `json:"deadline,omitzero"`
	// Since is when the present state began.
	Since time.Time `json:"since"`
	// Traceparent is that of the submission that began the gang.
	Traceparent string    `json:"traceparent,omitempty"`
	SubmittedAt time.Time `json:"submittedAt"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	// PastClusters hold the logs of earlier attempts.
	PastClusters []string `json:"pastClusters,omitempty"`
	// FailedOn is where the last few attempts failed, the latest last.
	FailedOn []Slot `json:"failedOn,omitempty"`
	// Run is the present attempt, or the last one of a gang that has ended.
	Run `json:"run,omitzero"`

	// LastEvent is the number of the gang's newest event.
	LastEvent int `json:"lastEvent"`
	// Outbox holds the events of the transition that made this record.
	Outbox []Event `json:"outbox,omitempty"`
}

// Run is the part of a record that each attempt starts afresh.
type Run struct {
	PlacedAt  time.Time `json:"placedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// PausedAt is when its start was last known to wait for room on a disk.
	PausedAt time.Time `json:"pausedAt,omitzero"`
	// Members are in rank order. Extras that found no room are not among them.
	Members []Member `json:"members,omitempty"`
	// Domain is the value of the required topology label that the members share.
	Domain string `json:"domain,omitempty"`
	// Lender is the id of a waiting gang whose reserved room this attempt has
	// borrowed, and which may take it back.
	Lender   string   `json:"lender,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	// Prepared and Bound list the clusters that have come that far.
	Prepared []string `json:"prepared,omitempty"`
	Bound    []string `json:"bound,omitempty"`
	Leader   Leader   `json:"leader,omitzero"`
	// FirstFailure is the rank of the first needed member to fail.
	FirstFailure *int   `json:"firstFailure,omitempty"`
	PreemptedBy  string `json:"preemptedBy,omitempty"`
	// Outcome is the state that follows stopping: a final one, or queued.
	Outcome events.State `json:"outcome,omitempty"`
	// Allocation is set on a Slurm pool, from before the attempt is placed.
	Allocation Allocation `json:"allocation,omitzero"`
	// Recovered says that the members were on their nodes before the record knew of them.
	Recovered bool `json:"takenIn,omitempty"`
	// Estimated says that the reason for waiting has been given with an expected start.
	Estimated bool `json:"estimated,omitempty"`

	// The rest are an adopted gang's. Needed is how many members it cannot do
	// without, JoinedAt when a Pod last joined, and JoinWait why one cannot.
	Needed   int       `json:"needed,omitempty"`
	JoinedAt time.Time `json:"joinedAt,omitzero"`
	JoinWait Wait      `json:"joinWait,omitzero"`
}

// Leader is where the other members reach rank 0.
type Leader struct {
	Addr string `json:"addr"`
	Port int    `json:"port"`
}

// Slot is a member's place: its role, by index, and its node.
type Slot struct {
	Role    int    `json:"role,omitempty"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
}

// Member is a slot and what has become of it.
type Member struct {
	Slot
	Extra bool `json:"extra,omitempty"`
	// Preempted marks an extra that must stop while the gang goes on.
	Preempted bool `json:"preempted,omitempty"`
	// Pod is set in an adopted gang. Released marks a gap whose room is no longer
	// kept for a replacement.
	Pod      Pod  `json:"pod,omitzero"`
	Released bool `json:"released,omitempty"`
	// Expected marks a gap that was one from the start: its Pod is made only once others are bound.
	Expected bool `json:"expected,omitempty"`
	Status
}

// Status is what a cluster knows of a member. One that is pending and has a reason
// is stuck, on a bad image, say, and will not end until it is stopped.
type Status struct {
	State events.MemberState `json:"state"`
	// Started is false for a member that has not run, or ended before it could.
	Started bool `json:"started,omitempty"`
	// Leaving marks an adopted Pod that is being deleted.
	Leaving  bool          `json:"leaving,omitempty"`
	ExitCode *int          `json:"exitCode,omitempty"`
	Reason   events.Reason `json:"reason,omitempty"`
	Message  string        `json:"message,omitempty"`
	// StartedAt and EndedAt are the member's own times, not those at which Muster heard of them.
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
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

// Present counts the members that have been submitted.
func (r *Record) Present() int { return model.CountMembers(r.Roles) }

// Min counts the members that the gang cannot start without.
func (r *Record) Min() int {
	if r.Adopted() {
		return r.Adoption.Min
	}
	n := r.Size
	for i := range r.Roles {
		n -= r.Roles[i].Count - r.Roles[i].Min
	}
	return n
}

// Arrival is the gang's place in line: the sequence of the piece that completed it.
func (r *Record) Arrival() uint64 { return r.Arrivals[len(r.Arrivals)-1] }

// InLine reports whether the gang may be placed now.
func (r *Record) InLine() bool {
	return r.State == events.StateQueued && r.Reason != events.ReasonBackoff
}

// HoldsRoom reports whether the members that have not ended occupy their nodes.
func (r *Record) HoldsRoom() bool { return len(r.Members) > 0 && !r.State.Final() }

// Awaits reports whether the attempt is on a cluster that is not yet among done,
// which is Prepared or Bound.
func (r *Record) Awaits(cluster string, done []string) bool {
	return slices.Contains(r.Clusters, cluster) && !slices.Contains(done, cluster)
}

// WasPlacedOn reports whether this attempt or an earlier one was placed on a cluster.
func (r *Record) WasPlacedOn(cluster string) bool {
	return slices.Contains(r.Clusters, cluster) || slices.Contains(r.PastClusters, cluster)
}

// TimeLimit is the longest that an attempt may run, or 0 if any role has no limit.
func (r *Record) TimeLimit() (limit time.Duration) {
	for i := range r.Roles {
		if r.Roles[i].TimeLimit == 0 {
			return 0
		}
		limit = max(limit, r.Roles[i].TimeLimit)
	}
	return limit
}

// SlurmJobID is empty if the attempt has no Slurm job.
func (r *Record) SlurmJobID() string {
	if r.Allocation.Job == 0 {
		return ""
	}
	return strconv.FormatInt(r.Allocation.Job, 10)
}

// Describe is the public view of the member with the given rank.
func (r *Record) Describe(rank int) events.Member {
	m := r.Members[rank]
	if m.Expected && m.gap() && !m.Released && r.HoldsRoom() && r.State != events.StateStopping {
		m.State = events.MemberPending
	}
	return events.Member{
		Rank: rank, Role: r.Roles[m.Role].Name, JobID: ids.Job(r.ID, rank), State: m.State,
		Cluster: m.Cluster, Node: m.Node, Pod: m.Pod.Name, Leaving: m.Leaving && !m.State.Ended(),
		ExitCode: m.ExitCode, Reason: m.Reason, Message: m.Message,
	}
}
