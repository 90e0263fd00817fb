package events

import "time"

// Gang is the data of a gang event.
type Gang struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"`
	JobSet  string `json:"jobSet"`
	Pool    string `json:"pool"`
	Attempt int    `json:"attempt"`
	// OtherJobSets lists the job sets of later members that differ from the first member's job set.
	OtherJobSets []string `json:"otherJobSets,omitempty"`
	// Workload is set if the gang is made of Pods that Muster did not create.
	Workload *Workload `json:"workload,omitempty"`
	// Size is the number of members that were asked for.
	Size int `json:"size"`
	// Min is the number of members that the gang cannot start without.
	Min     int    `json:"min"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Deadline is the end of the period that this event begins: the assembly, a
	// wait, the start, the time limit or a backoff.
	Deadline time.Time `json:"deadline,omitzero"`
	// Clusters lists the clusters on which the attempt is placed.
	Clusters []string `json:"clusters,omitempty"`
	// SlurmJobID is the id of the attempt's Slurm job, on a Slurm pool.
	SlurmJobID string `json:"slurmJobId,omitempty"`
	// Members lists the members that changed. It is set in a members event.
	Members []Member `json:"members,omitempty"`
	// Outlook is set in an unschedulable event.
	Outlook
	// PreemptedBy is the id of the gang that takes this gang's room, if there is such a gang.
	PreemptedBy string `json:"preemptedBy,omitempty"`

	// Labels are the gang's labels. They are set in a final event.
	Labels map[string]string `json:"labels,omitzero"`
	// DurationSeconds is set in a final event. It is measured from the start of
	// the last attempt, and is 0 if that attempt never ran.
	DurationSeconds *float64 `json:"durationSeconds,omitempty"`
	// FirstFailure is the first needed member that failed in the attempt that ended.
	FirstFailure *Member `json:"firstFailure,omitempty"`
}

// GangRef names a gang.
type GangRef struct {
	ID string `json:"id"`
	// Queue is absent in a verdict, because the verdict itself names the queue.
	Queue string `json:"queue,omitempty"`
	Name  string `json:"name"`
}

// Workload is the Kubernetes object whose Pods make up a gang, such as a Job, a
// PodGroup or a lone Pod. A group of a LeaderWorkerSet has its leader's name and UID.
type Workload struct {
	Cluster    string `json:"cluster"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// Outlook says where a waiting gang stands in line, and what it waits for.
type Outlook struct {
	// Position is the gang's place among those in line that could use the same nodes, counted from 1. It is
	// absent for a gang that can never start.
	Position int `json:"position,omitempty"`
	// EstimatedStart is absent if no estimate can be given.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
	// BlockedBy lists some of the gangs that hold or have reserved what this gang waits for, the largest first.
	BlockedBy []GangRef `json:"blockedBy,omitempty"`
}

// Member is one member of a gang, in one attempt.
type Member struct {
	Rank    int         `json:"rank"`
	Role    string      `json:"role"`
	JobID   string      `json:"jobId"`
	State   MemberState `json:"state"`
	Cluster string      `json:"cluster"`
	Node    string      `json:"node"`
	// Pod is the name of the member's Pod, if Muster did not create the Pod.
	Pod string `json:"pod,omitempty"`
	// Leaving is true while that Pod is being deleted.
	Leaving bool `json:"leaving,omitempty"`
	// ExitCode is null until the member exits. For a member that a signal killed,
	// it is 128 plus the signal's number.
	ExitCode *int   `json:"exitCode" jsonschema:"nullable"`
	Reason   Reason `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
}

// Preemption is the optional body of a request to preempt a gang.
type Preemption struct {
	// Attempt is the attempt to preempt, so that a late request cannot stop a later
	// attempt. 0 means the attempt that was placed when the request was stored.
	Attempt int `json:"attempt,omitempty"`
	// Ranks lists the members to preempt. If the list is empty or includes a
	// needed member, the whole gang stops.
	Ranks []int `json:"ranks,omitempty"`
	// Message is repeated in the gang's events.
	Message string `json:"message,omitempty"`
}
