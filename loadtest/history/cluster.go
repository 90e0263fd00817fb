package history

import (
	"slices"
	"time"
)

// Job is a Kubernetes Job that the load created. The fields after Gang are as the API server stored them.
type Job struct {
	// Queue is also the Job's namespace.
	Queue string `json:"queue"`
	// Gang has the Job's name, and one role.
	Gang *Gang `json:"gang"`

	Complete bool `json:"complete"`
	Deleted  bool `json:"deleted,omitempty"`
	// FailedPods is the count in the Job's status.
	FailedPods int `json:"failedPods,omitempty"`
	// SurplusPods counts the Pods that the Job's controller made beyond its size, other than in place of Pods that a
	// scheduler stopped. It makes one if the API server dies between storing a Pod and answering.
	SurplusPods int `json:"surplusPods,omitempty"`
}

// Object is something that Muster made for a gang, and must remove.
type Object struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Gang is the gang's id.
	Gang string `json:"gang"`
	// Removed is false if the object was still there once Muster had had time to clean up.
	Removed bool `json:"removed"`
}

// The values of [Object.Kind].
const (
	PodKind      = "Pod"
	ServiceKind  = "Service"
	SlurmJobKind = "Slurm job"
)

// Allocation is one grant of nodes to a Slurm job. A slurmctld that was killed may give the same id out again.
type Allocation struct {
	Job     string    `json:"job"`
	Nodes   []string  `json:"nodes"`
	Granted time.Time `json:"granted"`
	// Ended is zero if slurmctld logged no end.
	Ended time.Time `json:"ended,omitzero"`
	// Forgotten is when slurmctld was killed, if it had not yet saved the grant. Otherwise it is zero.
	Forgotten time.Time `json:"forgotten,omitzero"`
}

// Covers reports whether the run started within the allocation.
func (a *Allocation) Covers(run *Run) bool {
	return a.Job == run.SlurmJob && slices.Contains(a.Nodes, run.Node) && !a.Granted.After(run.Start)
}
