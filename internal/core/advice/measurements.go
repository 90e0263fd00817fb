package advice

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// minCoverage is the fraction of a window that must have data for a verdict.
const minCoverage = 0.5

// Measurements is what was measured in the Window that ends at At.
type Measurements struct {
	At     time.Time
	Window time.Duration
	// Covered are the times at which the sources were measuring anything at all. The spans may overlap.
	Covered  Spans
	Usage    []Usage
	IdleGPUs []events.IdleGPU
}

// ForQueue returns the part of the measurements that belongs to one queue.
func (m Measurements) ForQueue(queue string) Measurements {
	m.Usage = filter(m.Usage, func(u Usage) bool { return u.Queue == queue })
	m.IdleGPUs = filter(m.IdleGPUs, func(gpu events.IdleGPU) bool { return gpu.Queue == queue })
	return m
}

// withoutDeleted leaves out the long-lived workloads that have not run recently.
func (m Measurements) withoutDeleted() Measurements {
	m.Usage = filter(m.Usage, func(u Usage) bool { return !u.isLongLived() || IsRecent(u.Last, m.At) })
	return m
}

// filter returns a new list, because several questions share the same measurements.
func filter[T any](all []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// coveredTime returns how much of a window has data, counted from the first sample of the workloads in m.
// So the hours between the runs of a nightly job count, but the hours before its first run do not.
func (m Measurements) coveredTime(window time.Duration) time.Duration {
	windowStart := m.At.Add(-window)
	firstSample := m.At
	for _, u := range m.Usage {
		if u.Last.After(windowStart) && u.First.Before(firstSample) {
			firstSample = u.First
		}
	}
	return min(m.Covered.Since(later(firstSample, windowStart)), window)
}

// measuredTime returns for how much of a window at least one of the workloads in m was measured.
func (m Measurements) measuredTime(window time.Duration) time.Duration {
	var spans Spans
	for _, u := range m.Usage {
		spans = append(spans, u.measuredSpans()...)
	}
	return spans.Since(m.At.Add(-window))
}

// requiredMeasuredTime returns the measured time that a verdict needs. For a window shorter than a day it is
// shorter in proportion, so that a brief local run can be judged: a window of 2m needs 5s.
func requiredMeasuredTime(window time.Duration) time.Duration { return min(minMeasuredTime, window/24) }

// roundWindows are the windows that may be suggested. Each is at least half of the one before.
var roundWindows = []time.Duration{
	56 * day, 28 * day, 14 * day, 7 * day, 4 * day, 2 * day, day,
	12 * time.Hour, 6 * time.Hour, 3 * time.Hour, 2 * time.Hour, time.Hour,
	30 * time.Minute, 15 * time.Minute, 8 * time.Minute, 4 * time.Minute, 2 * time.Minute, time.Minute,
	30 * time.Second, 15 * time.Second, 8 * time.Second, 4 * time.Second, 2 * time.Second, time.Second,
}

// longestSufficientWindow returns the longest shorter window with enough data for a verdict, or 0 if there is none.
func (m Measurements) longestSufficientWindow() time.Duration {
	for _, window := range roundWindows {
		if window < m.Window && m.hasEnoughData(window) {
			return window
		}
	}
	return 0
}

func (m Measurements) hasEnoughData(window time.Duration) bool {
	isCovered := float64(m.coveredTime(window)) >= minCoverage*float64(window)
	return isCovered && m.measuredTime(window) >= requiredMeasuredTime(window)
}
