package gang

import (
	"encoding/json"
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

// Reach says whom a gang may preempt.
type Reach string

// The reaches. As on any Kubernetes cluster, an adopted gang can be preempted by a
// strictly higher priority even if its class is not preemptible.
const (
	ReachAll         Reach = ""
	ReachPreemptible Reach = "preemptible" // it spares adopted gangs whose class is not preemptible
	ReachNone        Reach = "none"
)

// Spec is what a submission or a workload asks of the gang as a whole.
type Spec struct {
	Queue  string            `json:"queue"`
	Name   string            `json:"name"`
	JobSet string            `json:"jobSet,omitempty"`
	Pool   string            `json:"pool"`
	Labels map[string]string `json:"labels,omitempty"`
	// Size counts every member, extras and those not yet submitted included.
	Size int `json:"size"`
	// Joinable marks an Armada gang, whose members may come in several submissions.
	Joinable bool          `json:"joinable,omitempty"`
	Class    PriorityClass `json:"class"`
	Reach    Reach         `json:"reach,omitempty"`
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

	// Workload is set for an adopted gang, as the rest may be.
	Workload *events.Workload `json:"workload,omitempty"`
	// Endless marks members that are not meant to end, such as a Deployment's.
	Endless bool `json:"endless,omitempty"`
	// Indivisible says that its extras are not to be preempted singly.
	Indivisible bool `json:"indivisible,omitempty"`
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

// Group is those of a gang's members that must share the value of a node label.
// The name tells it from the gang's other groups.
type Group struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// UntilAllocated marks one that lasts only until the resource claim which they share has its devices.
	UntilAllocated bool `json:"untilAllocated,omitempty"`
}

// Role is a run of members made from one template. The first Min are needed,
// and the rest are extras.
type Role struct {
	Name      string        `json:"name"`
	Count     int           `json:"count"`
	Min       int           `json:"min"`
	EndsGang  bool          `json:"endsGang,omitempty"`
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	JobSet    string        `json:"jobSet,omitempty"`
	Needs     Needs         `json:"needs"`
	// Groups are those that its members are in, the widest first.
	Groups []Group `json:"groups,omitempty"`
	// Namespace and Labels are the members' Pods', which other Pods' affinities
	// and disruption budgets select by.
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Class is set in an adopted gang, whose own is that of its highest Pod.
	Class PriorityClass `json:"class,omitzero"`
	// Template is a [Template] in JSON. Only a cluster needs to decode it.
	Template json.RawMessage `json:"template,omitempty"`
}
