// Package advice compares requests with usage, and recommends better ones. It does no I/O.
package advice

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

const (
	// evidence is how much measured time says something about the time that was not measured.
	evidence = time.Hour
	// recent is how lately a workload must have run, to be taken as still there.
	recent = 24 * time.Hour
)

// Usage is what one container of a workload requested and used in a window.
type Usage struct {
	events.Owner
	// Container is the role's name, on a local cluster.
	Container string `json:"container"`
	// Shape and ExamplePod are those of [events.Sizing].
	Shape      string `json:"-"`
	ExamplePod string `json:"-"`
	// Init marks an init container, which may be a sidecar.
	Init   bool    `json:"init,omitempty"`
	CPU    Measure `json:"cpu"`
	Memory Measure `json:"memory"`
	// Ran is the time for which its replicas were measured, added up.
	Ran time.Duration `json:"ran"`
	// Active is the time in which any of them was. If it is 0, that is from First to Last.
	Active time.Duration `json:"active,omitempty"`
	// Measured is when that was. A local cluster does not say.
	Measured Spans `json:"-"`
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

func (u Usage) measured() Spans {
	if u.Measured == nil {
		return Spans{{u.Last.Add(-u.active()), u.Last}}
	}
	return u.Measured
}

// longLived kinds never end by themselves. So a few minutes of one are not the whole of it,
// and one that has stopped was deleted or scaled to nothing.
func (u Usage) longLived() bool {
	return slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}, u.Kind)
}

// OneTemplate reports whether all of a kind's Pods, or those of a gang's role, are made alike.
func OneTemplate(kind string) bool {
	return podSpecs[kind] != nil || slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job", KindPod, KindGang}, kind)
}

// Recent reports whether what was last seen at one time still counts as there at another.
func Recent(last, at time.Time) bool { return at.Sub(last) <= recent }

func (u Usage) replicas() float64 {
	if u.active() <= 0 {
		return 1
	}
	return max(1, math.Round(10*float64(u.Ran)/float64(u.active()))/10)
}
