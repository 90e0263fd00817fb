package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// The verdicts, which say where the main problem lies.
const (
	// VerdictRequests means that the requests are much larger than the usage.
	VerdictRequests = "requests"
	// VerdictCoordination means that the requests are about right, and gangs still wait for room.
	VerdictCoordination = "coordination"
	// VerdictHealthy means that the requests are about right, and no gang waits for room.
	VerdictHealthy = "healthy"
	// VerdictUnknown means that there is too little data to tell.
	VerdictUnknown = "unknown"
)

// minFreedFraction is the fraction of all requests that the recommendations must free for the verdict to be VerdictRequests.
// The ratio to p95 usage is not enough, because memory with rare peaks is rightly requested far above its p95.
const minFreedFraction = 0.25

// Report is the verdict on some measurements, with the advice on each container and GPU.
type Report struct {
	Verdict, Message string
	// Coverage is the fraction of the window that has data.
	Coverage float64
	// SuggestedWindow is set if the window has too little data for a verdict, and a shorter window has enough.
	SuggestedWindow time.Duration
	// Items has the largest waste first, and IdleGPUs the longest idle time first.
	Items    []Item
	IdleGPUs []events.IdleGPU
}

func (r Report) windowAdvice() string {
	if r.SuggestedWindow == 0 {
		return "no shorter window has enough either"
	}
	return "a window of " + FormatDuration(r.SuggestedWindow) + " would do"
}

// NewReport returns the report on some measurements, given the number of gangs that wait for room.
func NewReport(all Measurements, waitingGangs int) Report {
	m := all.withoutDeleted()
	report := Report{
		Coverage: float64(m.coveredTime(m.Window)) / float64(m.Window),
		Items:    RankByWaste(m.Usage),
		IdleGPUs: slices.SortedFunc(slices.Values(m.IdleGPUs), compareIdleGPUs),
	}
	cpu, memory := totalsOf(report.Items, CPU), totalsOf(report.Items, Memory)

	report.Verdict = VerdictUnknown
	window := FormatDuration(m.Window)
	measured, required := m.measuredTime(m.Window), requiredMeasuredTime(m.Window)
	switch {
	case len(m.Usage) == 0 && len(all.Usage) > 0:
		report.Message = fmt.Sprintf("every workload that was measured in the last %s has been gone for over %s",
			window, FormatDuration(recentPeriod))
	case len(report.Items) == 0:
		report.Message = fmt.Sprintf("no usage of CPU or memory was measured in the last %s, so the data covers 0%% of it", window)
	case report.Coverage < minCoverage:
		report.SuggestedWindow = m.longestSufficientWindow()
		report.Message = fmt.Sprintf("the data covers %s of the last %s (%s), and a verdict needs half; %s",
			FormatRoundedDuration(m.coveredTime(m.Window)), window, formatPercent(report.Coverage), report.windowAdvice())
	case measured < required:
		report.SuggestedWindow = m.longestSufficientWindow()
		report.Message = fmt.Sprintf("these workloads were measured for %s of the last %s, and a verdict needs %s; %s",
			FormatRoundedDuration(measured), window, FormatDuration(required), report.windowAdvice())
	case cpu.requested == 0 && memory.requested == 0:
		report.Message = "no container has a request to compare with its usage"
	default:
		report.Verdict, report.Message = verdictOn(cpu, memory, window, waitingGangs)
	}

	if undersized := cpu.undersized + memory.undersized; undersized > 0 {
		report.Message += "; " + formatCount(undersized, "request is", "requests are") + " too small"
	}
	if idle := len(report.IdleGPUs); idle > 0 {
		report.Message += "; " + formatCount(idle, "GPU is", "GPUs are") + " held but idle"
	}
	return report
}

// verdictOn returns the verdict when there is enough data for one.
func verdictOn(cpu, memory totals, window string, waitingGangs int) (verdict, message string) {
	var ratios []string
	if cpu.requested != 0 {
		ratios = append(ratios, cpu.describeRatio("CPU"))
	}
	if memory.requested != 0 {
		ratios = append(ratios, memory.describeRatio("memory"))
	}
	summary := "over " + window + ", " + strings.Join(ratios, " and ")
	switch {
	case cpu.isOversized() || memory.isOversized():
		return VerdictRequests, summary + "; cut the largest first"
	case waitingGangs > 0:
		return VerdictCoordination, summary + ", yet " + formatCount(waitingGangs, "gang waits", "gangs wait") + " for room"
	default:
		return VerdictHealthy, summary + ", and no gang waits for room"
	}
}

func compareIdleGPUs(a, b events.IdleGPU) int {
	return cmp.Or(
		cmp.Compare(b.IdleSeconds, a.IdleSeconds),
		compareOwners(a.Owner, b.Owner),
		cmp.Compare(a.GPU, b.GPU),
		cmp.Compare(a.Pod, b.Pod),
	)
}

// totals sums up one resource over many containers.
type totals struct {
	// requested, used and freed are in resource-seconds, over the containers that have a request.
	// freed is what following the recommendations for the oversized containers would free.
	requested, used, freed float64
	// undersized counts the containers whose request is too small or absent.
	undersized int
}

func totalsOf(items []Item, resource string) totals {
	var t totals
	for i := range items {
		item := &items[i]
		if item.Resource != resource {
			continue
		}
		switch item.Finding {
		case events.FindingUndersized:
			t.undersized++
		case events.FindingOversized:
			t.freed += (item.measure.Requested - item.recommended) * item.RanSeconds
		}
		if item.measure.Requested > 0 {
			t.requested += item.measure.Requested * item.RanSeconds
			t.used += item.measure.P95 * item.RanSeconds
		}
	}
	return t
}

func (t totals) isOversized() bool {
	return t.requested > 0 && t.requested >= oversizedRatio*t.used && t.freed >= minFreedFraction*t.requested
}

func (t totals) describeRatio(resourceName string) string {
	if t.requested > 1000*t.used {
		return resourceName + " requests are over 1000 times p95 usage"
	}
	return fmt.Sprintf("%s requests are %.1f times p95 usage", resourceName, t.requested/t.used)
}
