package advice

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/events"
)

const (
	// oversizedRatio is the ratio of request to p95 usage from which a request is too large.
	// It is a little under 2, so that exactly twice the usage counts in spite of rounding.
	oversizedRatio = 1.9
	// tolerance is the factor within which a change to a request is too small to be worth making.
	tolerance = 1.2
	// memoryHeadroom is the least factor by which recommended memory exceeds the peak.
	memoryHeadroom = 1.15

	minMillicores = 10
	minMebibytes  = 16
	// bytesPerCore weighs wasted memory against wasted CPU, in the ratio that a general-purpose node has.
	bytesPerCore = 4 << 30
)

// The resources.
const (
	CPU    = "cpu"
	Memory = "memory"
	GPU    = "gpu"
)

// Item is the advice on one resource of one container, with the numbers that its text was formatted from.
type Item struct {
	events.Sizing
	usage       Usage
	measure     Measure
	recommended float64
}

// SizeContainer returns the advice on a container's CPU and on its memory, in that order. It leaves out a resource with no samples.
func SizeContainer(u Usage) []Item {
	cpu, memory := sizeCPU(u), sizeMemory(u)
	needsChange := cpu.Finding != events.FindingWellSized || memory.Finding != events.FindingWellSized
	measuredTooBriefly := u.isLongLived() && u.activeTime() < minMeasuredTime
	var patch string
	if needsChange && !measuredTooBriefly {
		patch = patchFor(u, cpu, memory)
	}
	var items []Item
	for _, item := range []Item{cpu, memory} {
		if item.measure.Missing {
			continue
		}
		if item.Finding != events.FindingWellSized {
			item.Patch = patch
		}
		items = append(items, item)
	}
	return items
}

// sizeCPU goes by p95 usage, and tolerates a little more use than was requested, because that only slows a container.
func sizeCPU(u Usage) Item {
	millicores := roundUpToTwoDigits(max(u.CPU.P95*1000, minMillicores))
	item := newItem(u, CPU, u.CPU, millicores/1000, FormatCores)
	item.Finding = item.classify(u.CPU.P95, u.CPU.Requested*tolerance)
	return item
}

// sizeMemory goes by the peak, and tolerates no excess, because containers cannot share memory as they can share CPU.
func sizeMemory(u Usage) Item {
	item := newItem(u, Memory, u.Memory, recommendMemory(u.Memory.Peak), FormatBytes)
	item.Finding = item.classify(u.Memory.Peak, u.Memory.Requested)
	return item
}

// recommendMemory returns bytes. It rounds up to two digits of mebibytes, or of gibibytes above 10Gi.
func recommendMemory(peak float64) float64 {
	mebibytes := max(peak*memoryHeadroom/Mi, minMebibytes)
	if mebibytes > 10*1024 {
		return roundUpToTwoDigits(mebibytes/1024) * 1024 * Mi
	}
	return roundUpToTwoDigits(mebibytes) * Mi
}

// roundUpToTwoDigits rounds a number that is at least 10 up to two significant digits: 1234 becomes 1300.
func roundUpToTwoDigits(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x))-1)
	return math.Ceil(x/unit-1e-9) * unit
}

// newItem returns an item without its finding and its patch.
func newItem(u Usage, resource string, measure Measure, recommended float64, format func(float64) string) Item {
	return Item{
		usage:       u,
		measure:     measure,
		recommended: recommended,
		Sizing: events.Sizing{
			Owner:           u.Owner,
			Container:       u.Container,
			Shape:           u.Shape,
			ExamplePod:      u.ExamplePod,
			Resource:        resource,
			Requested:       format(measure.Requested),
			P95:             format(measure.P95),
			Peak:            format(measure.Peak),
			Recommended:     format(recommended),
			Replicas:        u.meanReplicas(),
			RanSeconds:      u.Ran.Seconds(),
			MeasuredSeconds: u.activeTime().Seconds(),
			Unused:          format(max(0, measure.Requested-measure.P95) * u.meanReplicas()),
		},
	}
}

// classify returns the item's finding. The request is too small if used exceeds allowed, or if there is no request.
func (i *Item) classify(used, allowed float64) events.Finding {
	m := i.measure
	switch {
	case m.Missing:
		return events.FindingWellSized
	case used > allowed || m.Requested == 0:
		return events.FindingUndersized
	case m.Requested >= oversizedRatio*m.P95 && m.Requested > tolerance*i.recommended:
		return events.FindingOversized
	default:
		return events.FindingWellSized
	}
}

// waste is in core-seconds, so that a job of ten minutes does not outrank a service that never stops.
// It is negative if p95 usage is above the request.
func (i *Item) waste() float64 {
	waste := (i.measure.Requested - i.measure.P95) * i.RanSeconds
	if i.Resource == Memory {
		return waste / bytesPerCore
	}
	return waste
}

// RankByWaste returns the advice on every container, with the largest waste first.
// The items that waste nothing come last, with the largest shortfall first.
func RankByWaste(usage []Usage) []Item {
	var items []Item
	for _, u := range usage {
		items = append(items, SizeContainer(u)...)
	}
	slices.SortFunc(items, compareItems)
	return items
}

func compareItems(a, b Item) int {
	wasteA, wasteB := a.waste(), b.waste()
	byWaste := cmp.Compare(max(wasteB, 0), max(wasteA, 0))
	byShortfall := cmp.Compare(math.Abs(wasteB), math.Abs(wasteA))
	if order := cmp.Or(byWaste, byShortfall); order != 0 {
		return order
	}
	return cmp.Or(
		compareOwners(a.Owner, b.Owner),
		cmp.Compare(a.Container, b.Container),
		cmp.Compare(a.Shape, b.Shape),
		cmp.Compare(a.Resource, b.Resource),
	)
}

func compareOwners(a, b events.Owner) int {
	return cmp.Or(
		cmp.Compare(a.Queue, b.Queue),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Workload, b.Workload),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Cluster, b.Cluster),
	)
}
