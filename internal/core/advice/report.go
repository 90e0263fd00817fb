package advice

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
)

// The verdicts.
const (
	Requests     = "requests"
	Coordination = "coordination"
	Healthy      = "healthy"
	Unknown      = "unknown"
)

const (
	enoughCoverage = 0.5
	// worthCutting is the part of all requests that the recommendations must free for
	// requests to be the problem. Memory with rare peaks is far above its p95, and rightly so.
	worthCutting = 0.25
)

// Reading is what was measured in a window.
type Reading struct {
	At     time.Time
	Window time.Duration
	// Covered are the times at which anything was being measured. They may overlap.
	Covered  Spans
	Usage    []Usage
	IdleGPUs []events.IdleGPU
}

// Of is the part of a reading that is one queue's.
func (r Reading) Of(queue string) Reading {
	r.Usage = keep(r.Usage, func(u Usage) bool { return u.Queue == queue })
	r.IdleGPUs = keep(r.IdleGPUs, func(g events.IdleGPU) bool { return g.Queue == queue })
	return r
}

func keep[T any](all []T, wanted func(T) bool) (kept []T) {
	for _, v := range all {
		if wanted(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

// Report is the judgement of a reading.
type Report struct {
	Verdict, Message string
	Coverage         float64
	Items            []Item
	IdleGPUs         []events.IdleGPU
}

// Judge gives the verdict on a reading, given how many gangs wait for room.
func Judge(r Reading, waiting int) Report {
	all := len(r.Usage)
	r.Usage = keep(r.Usage, func(u Usage) bool { return !u.longLived() || Recent(u.Last, r.At) })
	covered, measured := r.covered(r.Window), r.measured(r.Window)
	report := Report{Coverage: float64(covered) / float64(r.Window), Items: Rank(r.Usage), IdleGPUs: slices.Clone(r.IdleGPUs)}
	slices.SortFunc(report.IdleGPUs, func(a, b events.IdleGPU) int {
		return cmp.Or(cmp.Compare(b.IdleSeconds, a.IdleSeconds), compareOwners(a.Owner, b.Owner), cmp.Compare(a.GPU, b.GPU), cmp.Compare(a.Pod, b.Pod))
	})
	cpu, memory := totalOf(report.Items, CPU), totalOf(report.Items, Memory)
	window := Window(r.Window)
	ratios := fmt.Sprintf("over %s, %s", window, strings.Join(slices.Concat(cpu.describe("CPU"), memory.describe(Memory)), " and "))
	switch {
	case len(r.Usage) == 0 && all > 0:
		report.Verdict, report.Message = Unknown, fmt.Sprintf("every workload that was measured in the last %s has been gone for over %s", window, Window(recent))
	case len(report.Items) == 0:
		report.Verdict, report.Message = Unknown, fmt.Sprintf("no usage of CPU or memory was measured in the last %s, so the data covers 0%% of it", window)
	case report.Coverage < enoughCoverage:
		report.Verdict, report.Message = Unknown, fmt.Sprintf("the data covers %s of the last %s (%s), and a verdict needs half; %s",
			About(covered), window, percent(report.Coverage), r.remedy())
	case measured < evidenceIn(r.Window):
		report.Verdict, report.Message = Unknown, fmt.Sprintf("these workloads were measured for %s of the last %s, and a verdict needs %s; %s",
			About(measured), window, Window(evidenceIn(r.Window)), r.remedy())
	case cpu.requested == 0 && memory.requested == 0:
		report.Verdict, report.Message = Unknown, "no container has a request to compare with its usage"
	case cpu.oversized() || memory.oversized():
		report.Verdict, report.Message = Requests, ratios+"; cut the largest first"
	case waiting > 0:
		report.Verdict, report.Message = Coordination, fmt.Sprintf("%s, yet %s for room", ratios, count(waiting, "gang waits", "gangs wait"))
	default:
		report.Verdict, report.Message = Healthy, ratios+", and no gang waits for room"
	}
	if n := cpu.undersized + memory.undersized; n > 0 {
		report.Message += "; " + count(n, "request is", "requests are") + " too small"
	}
	if n := len(report.IdleGPUs); n > 0 {
		report.Message += "; " + count(n, "GPU is", "GPUs are") + " held but idle"
	}
	return report
}

// covered is the time with data in a window, since the first sample of the reading's own
// workloads. So the hours between a nightly job's runs count, and those before its first do not.
func (r Reading) covered(window time.Duration) time.Duration {
	start, from := r.At.Add(-window), r.At
	for _, u := range r.Usage {
		if u.Last.After(start) && u.First.Before(from) {
			from = u.First
		}
	}
	return min(r.Covered.Since(later(from, start)), window)
}

// measured is the time in a window in which any of the reading's own workloads was.
func (r Reading) measured(window time.Duration) time.Duration {
	var spans Spans
	for _, u := range r.Usage {
		spans = append(spans, u.measured()...)
	}
	return spans.Since(r.At.Add(-window))
}

// evidenceIn is less in proportion for a window under a day, so that a brief local run can be judged.
func evidenceIn(window time.Duration) time.Duration { return min(evidence, window/24) }

// remedy names the longest round window that has enough data. Each is at least half of the one before.
func (r Reading) remedy() string {
	for text := range strings.FieldsSeq("56d 28d 14d 7d 4d 2d 1d 12h 6h 3h 2h 1h 30m 15m 8m 4m 2m 1m 30s 15s 8s 4s 2s 1s") {
		d, _ := model.ParseDuration(text) // they are all valid
		if window := time.Duration(d); window < r.Window && float64(r.covered(window)) >= enoughCoverage*float64(window) &&
			r.measured(window) >= evidenceIn(window) {
			return "a window of " + text + " would do"
		}
	}
	return "no shorter window has enough either"
}

// total is in resource-seconds, over the containers that have a request.
type total struct {
	requested, used, freed float64
	undersized             int
}

func totalOf(items []Item, resource string) (t total) {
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

func (t total) oversized() bool {
	return t.requested > 0 && t.requested >= aboutTwice*t.used && t.freed >= worthCutting*t.requested
}

func (t total) describe(resource string) []string {
	switch {
	case t.requested == 0:
		return nil
	case t.requested > 1000*t.used:
		return []string{resource + " requests are over 1000 times p95 usage"}
	}
	return []string{fmt.Sprintf("%s requests are %.1f times p95 usage", resource, t.requested/t.used)}
}

func percent(part float64) string {
	if part < 0.01 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", math.Floor(100*part+1e-9))
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// IdleFor writes how long a GPU has been idle.
func IdleFor(g events.IdleGPU) string {
	text := About(time.Duration(g.IdleSeconds * float64(time.Second)))
	if g.AtLeast {
		return "at least " + text
	}
	return text
}

// About writes a duration in at most its two largest units, such as 11d3h.
func About(d time.Duration) string {
	unit := time.Second
	switch {
	case d >= 24*time.Hour:
		unit = time.Hour
	case d >= time.Hour:
		unit = time.Minute
	}
	return Window(d.Round(unit))
}

// Window writes a duration as Prometheus does, but 14 days as 14d and not 2w.
func Window(d time.Duration) string {
	if day := 24 * time.Hour; d >= day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return model.Duration(d).String()
}
