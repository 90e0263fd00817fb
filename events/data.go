package events

import "time"

// Verdict is the data of an accepted or rejected event.
type Verdict struct {
	Queue string `json:"queue"`
	// StreamSeq is the sequence in the publisher's acknowledgement.
	StreamSeq uint64 `json:"streamSeq"`
	// Duplicate is set when everything in the submission was accepted before.
	// Gangs then names the gangs of the first time.
	Duplicate bool      `json:"duplicate"`
	Gangs     []GangRef `json:"gangs,omitempty"`
	// Reason is set for a rejection that is no fault of the file's.
	Reason   Reason  `json:"reason,omitempty"`
	Errors   []Fault `json:"errors,omitempty"`
	Warnings []Fault `json:"warnings,omitempty"`
}

// Kind is Accepted or Rejected.
func (v Verdict) Kind() Kind {
	if len(v.Errors) > 0 {
		return Rejected
	}
	return Accepted
}

// GangRef names a gang.
type GangRef struct {
	ID string `json:"id"`
	// Queue is absent in a verdict, which has its own.
	Queue string `json:"queue,omitempty"`
	Name  string `json:"name"`
}

// Fault is one thing that is wrong with a submission.
type Fault struct {
	// Path is the field, such as jobs[1].podSpec, or empty for the whole file.
	Path string `json:"path"`
	// Line counts from 1. It is 0 where the fault has no place in the file.
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Gang is the data of a gang event.
type Gang struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"`
	JobSet  string `json:"jobSet"`
	Pool    string `json:"pool"`
	Attempt int    `json:"attempt"`
	// OtherJobSets are those of later members, where they differ from the first's.
	OtherJobSets []string `json:"otherJobSets,omitempty"`
	// Workload is set if the gang is made of Pods that Muster did not create.
	Workload *Workload `json:"workload,omitempty"`
	// Size counts the members asked for, and Min those that it cannot start without.
	Size    int    `json:"size"`
	Min     int    `json:"min"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Deadline is when the assembly, wait, start, time limit or backoff that this
	// event begins runs out.
	Deadline time.Time `json:"deadline,omitzero"`
	// Clusters are those on which the attempt is placed.
	Clusters []string `json:"clusters,omitempty"`
	// SlurmJobID is that of the attempt's job, on a Slurm pool.
	SlurmJobID string `json:"slurmJobId,omitempty"`
	// Members are those that changed, in a members event.
	Members []Member `json:"members,omitempty"`
	// Outlook is in an unschedulable event.
	Outlook
	// PreemptedBy is the id of the gang that takes this one's place, if any.
	PreemptedBy string `json:"preemptedBy,omitempty"`

	// Labels and DurationSeconds are in final events. The duration runs from
	// the last attempt's start, and is 0 if it never ran.
	Labels          map[string]string `json:"labels,omitzero"`
	DurationSeconds *float64          `json:"durationSeconds,omitempty"`
	// FirstFailure is the first needed member to fail in the attempt that ended.
	FirstFailure *Member `json:"firstFailure,omitempty"`
}

// Workload is the Kubernetes object whose Pods make up a gang: a Job, a PodGroup,
// a lone Pod, or a LeaderWorkerSet's group, which goes by its leader's name and UID.
type Workload struct {
	Cluster    string `json:"cluster"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// Outlook is where a waiting gang stands.
type Outlook struct {
	// Position in the pool's line counts from 1. A gang that can never start has none.
	Position int `json:"position,omitempty"`
	// EstimatedStart is absent where none can be given.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
	// BlockedBy are some of the gangs that hold the room which it waits for.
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
	// Pod is the name of a Pod that Muster did not create, and Leaving says that it is being deleted.
	Pod     string `json:"pod,omitempty"`
	Leaving bool   `json:"leaving,omitempty"`
	// ExitCode is null until the member exits. Death by a signal is 128 plus its number.
	ExitCode *int   `json:"exitCode" jsonschema:"nullable"`
	Reason   Reason `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
}

// Node is the data of a node event.
type Node struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	// Pods are the likely cause, each as namespace/name.
	Pods []string `json:"pods,omitempty"`
	// Message says what is wrong, and how to recover.
	Message string `json:"message"`
}

// Preemption is the optional body of a request to preempt a gang.
type Preemption struct {
	// Attempt keeps a late request from stopping a later attempt. 0 means the
	// attempt that was placed when the request was stored.
	Attempt int `json:"attempt,omitempty"`
	// Ranks are the members to preempt. If none is given, or a needed one is,
	// the whole gang stops.
	Ranks []int `json:"ranks,omitempty"`
	// Message is passed on in the gang's events.
	Message string `json:"message,omitempty"`
}
