// Package history records one run of the load test: what was published, which events Muster emitted,
// which members the clusters really ran, and which faults were injected.
//
// The checker compares all the times in a history with one another, so they must come from one host's clock.
package history

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// History is the record of one run.
type History struct {
	// Began is before the first publish.
	Began time.Time `json:"began"`
	// Ended is when the recording stopped. Events and Runs are complete up to that time.
	Ended time.Time `json:"ended"`
	Setup Setup     `json:"setup"`
	// Faults and NodeLosses are not seen by the [Recorder]. Whoever injected them adds them.
	Faults     []Fault    `json:"faults"`
	NodeLosses []NodeLoss `json:"losses"`
	// Refused counts the publishes that NATS refused because a stream was full.
	Refused int `json:"refused"`
	// Incomplete says why the recording has gaps. It is empty for a complete history.
	Incomplete string `json:"flaw,omitempty"`

	// Each of the remaining fields is saved in a file of its own.

	Submissions []Submission `json:"-"`
	Cancels     []Cancel     `json:"-"`
	// Events are in the stream's order, and include repeats.
	Events []Event `json:"-"`
	Runs   []Run   `json:"-"`
	// Only a run on Kubernetes has Jobs and Objects, and only one on a Slurm pool has Allocations.
	Jobs        []Job        `json:"-"`
	Objects     []Object     `json:"-"`
	Allocations []Allocation `json:"-"`
}

// Setup is the part of the installation's configuration that the checker needs.
type Setup struct {
	Nodes           []Node           `json:"nodes"`
	Classes         map[string]Class `json:"classes"`
	AssemblyTimeout time.Duration    `json:"assemblyTimeout"`
	StartTimeout    time.Duration    `json:"startTimeout"`
}

// Node is a node of any cluster.
type Node struct {
	Pool     string    `json:"pool"`
	Cluster  string    `json:"cluster"`
	Name     string    `json:"name"`
	Platform Platform  `json:"platform"`
	Capacity Resources `json:"capacity"`
}

// Platform says what a node's members are.
type Platform string

// The platforms.
const (
	Simulated  Platform = "simulated"
	Local      Platform = "local"      // members are real processes
	Kubernetes Platform = "kubernetes" // members are Pods
	Slurm      Platform = "slurm"      // members are Pods, on nodes that Slurm hands out
)

// HasPods reports whether the platform's members are Pods.
func (p Platform) HasPods() bool { return p == Kubernetes || p == Slurm }

// Resources are amounts by resource name, in thousandths: 2 CPUs are 2000.
type Resources map[string]int64

// Class is a priority class.
type Class struct {
	Preemptible bool `json:"preemptible"`
	// Value is the class's priority. If it is nil, the checker does not compare the class with others.
	Value *int32 `json:"value,omitempty"`
}

// Fault is an injected fault. It lasted from Began until it was undone, at Ended.
type Fault struct {
	Kind   string    `json:"kind"`
	Target string    `json:"target"`
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
}

// The kinds of fault that the checker treats differently from the others.
const (
	FillStore     = "fill-store"
	LoseNodes     = "lose-nodes"
	KillAPIServer = "kill-apiserver"
	KillSlurmctld = "kill-slurmctld"
)

// NodeLoss is a period during which a simulated node may have been down.
type NodeLoss struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// Began is before the request to take the node down.
	Began time.Time `json:"began"`
	// Ended is after the node was brought back. It is zero if the node never was.
	Ended time.Time `json:"ended,omitzero"`
}

// Submission is one publish of a job file. A file that is published again has a Submission for each try.
type Submission struct {
	Queue string `json:"queue"`
	// Key identifies the file. Submissions with the same key are duplicates, and must run only once.
	Key string `json:"key"`
	// Gang is what the file asks for, or nil if the file is invalid.
	Gang *Gang `json:"gang,omitempty"`
	// Members counts the members in this file. That is less than the gang's size if the gang is split into pieces.
	Members int       `json:"brings,omitempty"`
	SentAt  time.Time `json:"sentAt"`
	// Seq is the stream sequence in the acknowledgement. It is 0 if none came: then the file may or may not be stored.
	Seq     uint64    `json:"seq,omitempty"`
	AckedAt time.Time `json:"ackedAt,omitzero"`
}

// Gang is what a job file asks for. Its name is unique in the history.
type Gang struct {
	Name            string        `json:"name"`
	Pool            string        `json:"pool"`
	Class           string        `json:"class"`
	OnMemberFailure string        `json:"onMemberFailure"`
	OnPreemption    string        `json:"onPreemption"`
	MaxRestarts     int           `json:"maxRestarts"`
	TimeLimit       time.Duration `json:"timeLimit,omitempty"`
	// Roles are in the order of their ranks. Only the last role has extras, so a rank has the same role in every attempt.
	Roles []Role `json:"roles"`
}

// The values of [Gang.OnMemberFailure], as a job file spells them.
const (
	Continue    = "continue"
	FailGang    = "fail-gang"
	RestartGang = "restart-gang"
)

// The values of [Gang.OnPreemption], as a job file spells them.
const (
	Fail    = "fail"
	Requeue = "requeue"
)

// Size counts all the members, extras included.
func (g *Gang) Size() int {
	size := 0
	for _, role := range g.Roles {
		size += role.Count
	}
	return size
}

// Min counts the needed members, which have the ranks from 0 to Min-1.
func (g *Gang) Min() int {
	needed := 0
	for _, role := range g.Roles {
		needed += role.Min
	}
	return needed
}

// HasExtras reports whether the gang asks for more members than it needs.
func (g *Gang) HasExtras() bool { return g.Size() > g.Min() }

// Role returns the role of a rank, or nil if the gang has no such rank.
func (g *Gang) Role(rank int) *Role {
	first := 0
	for i, role := range g.Roles {
		if first <= rank && rank < first+role.Count {
			return &g.Roles[i]
		}
		first += role.Count
	}
	return nil
}

// Role is a number of identical members. Unless it is stopped, each runs for Duration and then exits with ExitCode.
type Role struct {
	Count    int           `json:"count"`
	Min      int           `json:"min"`
	Requests Resources     `json:"needs"`
	Duration time.Duration `json:"duration"`
	ExitCode int           `json:"exitCode,omitempty"`
}

// Cancel is a request to cancel a gang.
type Cancel struct {
	// Gang is the gang's id.
	Gang   string    `json:"gang"`
	SentAt time.Time `json:"sentAt"`
	// AckedAt is zero if no acknowledgement came.
	AckedAt time.Time `json:"ackedAt,omitzero"`
}

// Event is a message of the events stream.
type Event struct {
	// Seq is the stream sequence. The event's number within its gang is Event.Sequence.
	Seq      uint64       `json:"seq"`
	StoredAt time.Time    `json:"storedAt"`
	Event    events.Event `json:"event"`
}

// Run is one start of one member, as its simulated cluster or its API server stored it, or as the member wrote it in the ledger.
type Run struct {
	// Gang is the gang's id.
	Gang    string    `json:"gang"`
	Attempt int       `json:"attempt"`
	Rank    int       `json:"rank"`
	Cluster string    `json:"cluster"`
	Node    string    `json:"node"`
	Start   time.Time `json:"start"`
	// End is zero if the member is still alive when the history ends.
	End      time.Time `json:"end,omitzero"`
	Ending   Ending    `json:"how,omitempty"`
	ExitCode int       `json:"exitCode,omitempty"`
	// SlurmJob is the id of the Slurm job that the member's Pod names.
	SlurmJob string `json:"slurmJob,omitempty"`
}

// Ending says how a member ended.
type Ending string

// The ways in which a member can end.
const (
	Exited   Ending = "exited"   // the member ended by itself
	Stopped  Ending = "stopped"  // Muster stopped the member
	Lost     Ending = "lost"     // the member's node went down, or its Pod was deleted by force
	TimedOut Ending = "timedOut" // the cluster ended the member at its time limit
)
