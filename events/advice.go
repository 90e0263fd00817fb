package events

import "time"

// Owner is the workload that advice is about. It stays the same when the workload's
// Pods restart. On a local cluster, the kind is Gang and the workload is the gang's name.
type Owner struct {
	Queue     string `json:"queue"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Workload  string `json:"workload"`
	// Cluster is set for a local cluster. It is empty for a workload that Prometheus measured.
	Cluster string `json:"cluster,omitempty"`
}

// Finding says how a request compares with usage.
type Finding string

// The findings.
const (
	FindingOversized  Finding = "oversized"
	FindingUndersized Finding = "undersized"
	FindingWellSized  Finding = "well-sized"
)

// Sizing compares one container's request for one resource with its usage.
// The amounts are Kubernetes quantities, for one replica.
type Sizing struct {
	Owner
	Container string `json:"container"`
	// Shape is the container's requests, such as cpu=1,memory=2Gi. It distinguishes
	// the roles of a workload whose kind has no single Pod template.
	Shape string `json:"shape,omitempty"`
	// ExamplePod is the newest Pod that has this shape.
	ExamplePod string `json:"examplePod,omitempty"`
	// Resource is cpu or memory.
	Resource    string  `json:"resource"`
	Finding     Finding `json:"finding"`
	Requested   string  `json:"requested"`
	P95         string  `json:"p95"`
	Peak        string  `json:"peak"`
	Recommended string  `json:"recommended"`
	// Replicas is the mean number of replicas that ran at once, over the time in which at least one ran.
	Replicas float64 `json:"replicas"`
	// RanSeconds is the sum of the times for which each replica was measured.
	RanSeconds float64 `json:"ranSeconds"`
	// MeasuredSeconds is the time in which at least one replica was measured.
	MeasuredSeconds float64 `json:"measuredSeconds"`
	// Unused is the amount that all replicas together requested beyond their p95.
	Unused string `json:"unused"`
	// Patch applies the recommendation. It is empty if nothing needs to change, or if
	// a long-lived workload was measured for too short a time. A container's CPU and
	// memory have the same patch, which sets both.
	Patch string `json:"patch,omitempty"`
}

// IdleGPU is a GPU that a Pod holds and does not use.
type IdleGPU struct {
	Owner
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// GPU is the GPU's UUID.
	GPU   string `json:"gpu"`
	Model string `json:"model"`
	// IdleSince is the time since which no use has been seen.
	IdleSince time.Time `json:"idleSince"`
	// IdleSeconds is how long the GPU has been idle, not counting periods with no data.
	IdleSeconds float64 `json:"idleSeconds"`
	// AtLeast is true if the GPU was already idle at the start of the period that was read.
	AtLeast bool `json:"atLeast,omitempty"`
}

// Advice is the data of an advice event. It is about one resource of one
// container, or about one GPU.
type Advice struct {
	Owner
	Container string `json:"container,omitempty"`
	// Shape is the shape in the sizing. Advice about different shapes is separate advice.
	Shape string `json:"shape,omitempty"`
	// Resource is cpu, memory or gpu.
	Resource string `json:"resource"`
	// GPU is the UUID of the GPU that the advice is about.
	GPU string `json:"gpu,omitempty"`
	// Pod is the Pod that holds the GPU.
	Pod     string `json:"pod,omitempty"`
	Message string `json:"message"`
	// Sizing is set in an oversized or undersized event.
	Sizing *Sizing `json:"sizing,omitempty"`
	// IdleGPU is set in an idle event.
	IdleGPU *IdleGPU `json:"idleGPU,omitempty"`
}
