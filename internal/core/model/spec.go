package model

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// MaxSize bounds the members of a gang, whatever the configuration says.
const MaxSize = 100_000

// FailurePolicy says what a needed member's failure does to its gang.
type FailurePolicy string

// The failure policies.
const (
	Continue    FailurePolicy = "continue"
	FailGang    FailurePolicy = "fail-gang"
	RestartGang FailurePolicy = "restart-gang"
)

// PreemptionPolicy says what follows a gang's preemption.
type PreemptionPolicy string

// The preemption policies.
const (
	Fail    PreemptionPolicy = "fail"
	Requeue PreemptionPolicy = "requeue"
)

// PreemptionScope is a limit that a gang has on whom it may preempt.
type PreemptionScope string

// The scopes. As on any Kubernetes cluster, an adopted gang can be preempted by a strictly
// higher priority even if its class is not preemptible. Package placement/share applies them.
const (
	PreemptAny             PreemptionScope = ""
	PreemptOnlyPreemptible PreemptionScope = "preemptible" // spares adopted gangs whose class is not preemptible
	PreemptNone            PreemptionScope = "none"
)

// Spec is what a submission or a workload asks of the gang as a whole. Its JSON names are part of
// the stored format, so they stay as they are when a field is renamed.
type Spec struct {
	Queue  string            `json:"queue"`
	Name   string            `json:"name"`
	JobSet string            `json:"jobSet,omitempty"`
	Pool   string            `json:"pool"`
	Labels map[string]string `json:"labels,omitempty"`
	// Submitter is whose the gang is, or empty. Nothing vouches for it. A gang of several pieces has its first piece's.
	Submitter string `json:"submitter,omitempty"`
	// Size counts every member, including extras and members that are still to be submitted.
	Size int `json:"size"`
	// MultiPiece marks an Armada gang, whose members may come in several submissions.
	MultiPiece bool            `json:"joinable,omitempty"`
	Class      PriorityClass   `json:"class"`
	Preempts   PreemptionScope `json:"reach,omitempty"`
	// Priority is Armada's: within a queue and class, lower goes first.
	Priority        float64          `json:"priority,omitempty"`
	Topology        Topology         `json:"topology,omitzero"`
	OnMemberFailure FailurePolicy    `json:"onMemberFailure"`
	OnPreemption    PreemptionPolicy `json:"onPreemption"`
	MaxRestarts     int              `json:"maxRestarts,omitempty"`
	AssemblyTimeout time.Duration    `json:"assemblyTimeout"`
	StartTimeout    time.Duration    `json:"startTimeout"`
	// Placeholder is set on a Slurm pool.
	Placeholder *Placeholder `json:"placeholder,omitempty"`

	// Workload is set for an adopted gang. The fields after it are set only for such a gang, so put a general field above it.
	Workload *events.Workload `json:"workload,omitempty"`
	// LongRunning marks members that are not meant to end, such as a Deployment's.
	LongRunning bool `json:"endless,omitempty"`
	// PreemptedWhole says that the gang's extras are not to be preempted singly.
	PreemptedWhole bool `json:"indivisible,omitempty"`
	// ScheduleTimeout, unless it is 0, is how long an attempt waits to be placed before that is reported.
	ScheduleTimeout time.Duration `json:"scheduleTimeout,omitempty"`
}

// PriorityClass ranks gangs across queues. A higher value goes first.
type PriorityClass struct {
	Name        string `json:"name"`
	Value       int32  `json:"value"`
	Preemptible bool   `json:"preemptible,omitempty"`
}

// Topology names node labels whose value the members must, or should, share.
type Topology struct {
	Required  string `json:"required,omitempty"`
	Preferred string `json:"preferred,omitempty"`
	// Segment is how many members share a value. 0 means the whole gang.
	Segment int `json:"segment,omitempty"`
}

// Adopted reports whether the gang's Pods are a workload's, and not made by Muster.
func (s Spec) Adopted() bool { return s.Workload != nil }
