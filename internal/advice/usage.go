// Package advice compares requests with usage, and recommends better ones. It does no I/O.
package advice

import (
	"cmp"
	"math"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Usage is what one container of a workload requested and used in a window.
type Usage struct {
	events.Owner
	// Container is the role's name, on a local cluster.
	Container string `json:"container"`
	// Init marks an init container, which may be a sidecar.
	Init   bool    `json:"init,omitempty"`
	CPU    Measure `json:"cpu"`
	Memory Measure `json:"memory"`
	// Ran is the time for which its replicas were measured, added up.
	Ran time.Duration `json:"ran"`
	// Active is the time in which any of them was. If it is 0, that is from First to Last.
	Active time.Duration `json:"active,omitempty"`
	// First and Last are the times of its oldest and newest samples.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Measure is for one replica, in cores or in bytes. Requested is the latest request, or 0.
type Measure struct {
	Requested float64 `json:"requested"`
	P95       float64 `json:"p95"`
	Peak      float64 `json:"peak"`
	// Missing says that there are no samples of this resource, which is not to say that none was used.
	Missing bool `json:"missing,omitempty"`
}

// The kinds of owner that are not a controller's.
const (
	KindGang = "Gang"
	KindPod  = "Pod"
)

func (u Usage) active() time.Duration { return cmp.Or(u.Active, u.Last.Sub(u.First)) }

func (u Usage) replicas() float64 {
	if u.active() <= 0 {
		return 1
	}
	return max(1, math.Round(10*float64(u.Ran)/float64(u.active()))/10)
}
