package advice

import (
	"cmp"
	"math"
	"time"

	"github.com/muster-scheduler/muster/events"
)

const (
	// minMeasuredTime is how long a workload must be measured before the figures say anything about the rest of its life.
	minMeasuredTime = time.Hour
	// recentPeriod is how recently a workload must have run to count as still existing.
	recentPeriod = 24 * time.Hour
)

// Usage is what one container of a workload requested and used in a window.
type Usage struct {
	events.Owner
	// Container is the container's name. On a local cluster, it is the role's name.
	Container string `json:"container"`
	// Shape and ExamplePod mean the same as in [events.Sizing].
	Shape      string `json:"-"`
	ExamplePod string `json:"-"`
	// Init marks an init container, which may be a sidecar.
	Init   bool    `json:"init,omitempty"`
	CPU    Measure `json:"cpu"`
	Memory Measure `json:"memory"`
	// Ran is the sum of the times for which the replicas were measured. Two replicas that ran for the same hour give 2h.
	Ran time.Duration `json:"ran"`
	// Active is the time in which at least one replica was measured. If it is 0, the time from First to Last is used.
	Active time.Duration `json:"active,omitempty"`
	// Measured has the spans that make up Active. A local cluster leaves it nil.
	Measured Spans `json:"-"`
	// First and Last are the times of the oldest and the newest sample.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Measure has the figures of one resource for one replica, in cores or in bytes.
type Measure struct {
	// Requested is the latest request, or 0 if there is none.
	Requested float64 `json:"requested"`
	P95       float64 `json:"p95"`
	Peak      float64 `json:"peak"`
	// Missing says that there are no samples of this resource. It does not mean that the usage was zero.
	Missing bool `json:"missing,omitempty"`
}

func (u Usage) activeTime() time.Duration { return cmp.Or(u.Active, u.Last.Sub(u.First)) }

// measuredSpans returns when the container was measured. Without Measured, it assumes one span that ends at the last sample.
func (u Usage) measuredSpans() Spans {
	if u.Measured == nil {
		return Spans{{From: u.Last.Add(-u.activeTime()), To: u.Last}}
	}
	return u.Measured
}

// meanReplicas returns the mean number of replicas while any was running. It is at least 1, and has one decimal.
func (u Usage) meanReplicas() float64 {
	if u.activeTime() <= 0 {
		return 1
	}
	return max(1, math.Round(10*float64(u.Ran)/float64(u.activeTime()))/10)
}

// IsRecent reports whether something that was last seen at lastSeen still counts as existing at a later time.
func IsRecent(lastSeen, at time.Time) bool { return at.Sub(lastSeen) <= recentPeriod }
