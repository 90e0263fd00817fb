package events

import "time"

// Owner is the workload that advice is about, across its Pods' restarts. On a
// local cluster its kind is Gang, and it goes by the gang's name.
type Owner struct {
	Queue     string `json:"queue"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Workload  string `json:"workload"`
	// Cluster is set for a local cluster. It is empty for what Prometheus measured.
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
// The amounts are quantities, for one replica.
type Sizing struct {
	Owner
	Container string `json:"container"`
	// Shape is the container's requests, such as cpu=1,memory=2Gi. It tells apart the roles
	// of a kind that has no single Pod template. ExamplePod is the newest with that shape.
	Shape      string `json:"shape,omitempty"`
	ExamplePod string `json:"examplePod,omitempty"`
	// Resource is cpu or memory.
	Resource    string  `json:"resource"`
	Finding     Finding `json:"finding"`
	Requested   string  `json:"requested"`
	P95         string  `json:"p95"`
	Peak        string  `json:"peak"`
	Recommended string  `json:"recommended"`
	// Replicas is how many ran at once, as a mean over the time in which any did.
	Replicas float64 `json:"replicas"`
	// RanSeconds is the time for which they were measured, added up.
	RanSeconds float64 `json:"ranSeconds"`
	// MeasuredSeconds is the time in which any of them was.
	MeasuredSeconds float64 `json:"measuredSeconds"`
	// Unused is what all of them requested beyond their p95.
	Unused string `json:"unused"`
	// Patch applies the recommendation. It is empty if nothing need change, or if too little
	// of a long-lived workload was measured. A container's CPU and memory have the same patch, which sets both.
	Patch string `json:"patch,omitempty"`
}

// IdleGPU is a GPU that a Pod holds and does not use.
type IdleGPU struct {
	Owner
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// GPU is its UUID.
	GPU   string `json:"gpu"`
	Model string `json:"model"`
	// No use has been seen since IdleSince. IdleSeconds leaves out any gap in the data.
	IdleSince   time.Time `json:"idleSince"`
	IdleSeconds float64   `json:"idleSeconds"`
	// AtLeast says that it was already idle at the start of the time that was read.
	AtLeast bool `json:"atLeast,omitempty"`
}

// Advice is the data of an advice event. It is about one resource of one
// container, or about one GPU.
type Advice struct {
	Owner
	Container string `json:"container,omitempty"`
	// Shape is the sizing's, and is part of what the advice is about.
	Shape string `json:"shape,omitempty"`
	// Resource is cpu, memory or gpu. GPU is the UUID, and Pod its holder.
	Resource string `json:"resource"`
	GPU      string `json:"gpu,omitempty"`
	Pod      string `json:"pod,omitempty"`
	Message  string `json:"message"`
	// Sizing is in an oversized or undersized event, and IdleGPU in an idle one.
	Sizing  *Sizing  `json:"sizing,omitempty"`
	IdleGPU *IdleGPU `json:"idleGPU,omitempty"`
}
