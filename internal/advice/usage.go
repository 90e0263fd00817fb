// Package advice compares requests with usage, and recommends better ones. It does no I/O.
package advice

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Usage is what one container of a workload requested and used in a window.
type Usage struct {
	events.Owner
	// Container is the role's name, on a local cluster.
	Container string  `json:"container"`
	CPU       Measure `json:"cpu"`
	Memory    Measure `json:"memory"`
	// Ran is the time for which its replicas were measured, added up.
	Ran time.Duration `json:"ran"`
	// First and Last are the times of its oldest and newest samples.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Measure is for one replica, in cores or in bytes. Requested is the latest request, or 0.
type Measure struct {
	Requested float64 `json:"requested"`
	P95       float64 `json:"p95"`
	Peak      float64 `json:"peak"`
}
