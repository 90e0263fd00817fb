package advice

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/events"
)

const (
	// aboutTwice is a little under two, so that exactly twice counts in spite of rounding.
	aboutTwice = 1.9
	// leeway is the factor within which a change is not worth anybody's time.
	leeway = 1.2
	// headroom is the least factor by which memory is set above its peak.
	headroom = 1.15

	leastMillicores = 10
	leastMi         = 16
	// bytesPerCore weighs wasted memory against wasted CPU, as a general-purpose node has them.
	bytesPerCore = 4 << 30
)

// The resources.
const (
	CPU    = "cpu"
	Memory = "memory"
	GPU    = "gpu"
)

// Item is a [events.Sizing] with the numbers behind it.
type Item struct {
	events.Sizing
	usage       Usage
	measure     Measure
	recommended float64
}

// Size judges a container's CPU and its memory, in that order. It leaves out one that is missing.
func Size(u Usage) (items []Item) {
	cpu := u.item(CPU, u.CPU, roundUp(max(u.CPU.P95*1000, leastMillicores))/1000, Cores)
	memory := u.item(Memory, u.Memory, recommendMemory(u.Memory.Peak), Bytes)
	// CPU can be shared, so a little too much use only slows a container. Memory cannot.
	cpu.Finding = cpu.judge(u.CPU.P95 > u.CPU.Requested*leeway)
	memory.Finding = memory.judge(u.Memory.Peak > u.Memory.Requested)
	var fix string
	premature := u.longLived() && u.active() < evidence
	for _, item := range []Item{cpu, memory} {
		if item.Finding != events.FindingWellSized && !premature {
			if fix == "" {
				fix = patch(u, cpu, memory)
			}
			item.Patch = fix
		}
		if !item.measure.Missing {
			items = append(items, item)
		}
	}
	return items
}

func recommendMemory(peak float64) float64 {
	mi := max(peak*headroom/Mi, leastMi)
	if mi > 10*1024 {
		return roundUp(mi/1024) * 1024 * Mi
	}
	return roundUp(mi) * Mi
}

func (u Usage) item(resource string, m Measure, recommended float64, format func(float64) string) Item {
	return Item{usage: u, measure: m, recommended: recommended, Sizing: events.Sizing{
		Owner: u.Owner, Container: u.Container, Shape: u.Shape, ExamplePod: u.ExamplePod, Resource: resource,
		Requested: format(m.Requested), P95: format(m.P95), Peak: format(m.Peak), Recommended: format(recommended),
		Replicas: u.replicas(), RanSeconds: u.Ran.Seconds(), MeasuredSeconds: u.active().Seconds(),
		Unused: format(max(0, m.Requested-m.P95) * u.replicas()),
	}}
}

func (i *Item) judge(exceeded bool) events.Finding {
	switch m := i.measure; {
	case m.Missing:
		return events.FindingWellSized
	case exceeded || m.Requested == 0:
		return events.FindingUndersized
	case m.Requested >= aboutTwice*m.P95 && m.Requested > leeway*i.recommended:
		return events.FindingOversized
	}
	return events.FindingWellSized
}

// waste is in core-seconds, so that a job of ten minutes does not outrank a service that
// never stops. It is below zero where p95 is above the request.
func (i *Item) waste() float64 {
	waste := (i.measure.Requested - i.measure.P95) * i.RanSeconds
	if i.Resource == Memory {
		return waste / bytesPerCore
	}
	return waste
}

// Rank sizes every container, with the largest waste first. Those that waste nothing
// come last, with the largest shortfall first.
func Rank(usage []Usage) (items []Item) {
	for _, u := range usage {
		items = append(items, Size(u)...)
	}
	slices.SortFunc(items, func(a, b Item) int {
		wa, wb := a.waste(), b.waste()
		if order := cmp.Or(cmp.Compare(max(wb, 0), max(wa, 0)), cmp.Compare(math.Abs(wb), math.Abs(wa))); order != 0 {
			return order
		}
		return cmp.Or(compareOwners(a.Owner, b.Owner), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Shape, b.Shape), cmp.Compare(a.Resource, b.Resource))
	})
	return items
}

func compareOwners(a, b events.Owner) int {
	return slices.Compare([]string{a.Queue, a.Namespace, a.Workload, a.Kind, a.Cluster}, []string{b.Queue, b.Namespace, b.Workload, b.Kind, b.Cluster})
}
