package local

import (
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

const (
	// summaryFormat is the version of a stored summary. A summary with another version is left out of the usage.
	summaryFormat = 1
	// A summary begins a new span after each spanLength, and merges old spans so as to have at most maxSpans.
	spanLength = time.Minute
	maxSpans   = 32
)

// subject says whose usage a summary is, and what the member requested.
type subject struct {
	Gang      string `json:"gang"`
	Namespace string `json:"namespace,omitempty"`
	Role      string `json:"role"`
	// CPU and Memory are the member's requests, in thousandths of a core and in bytes.
	CPU    int64 `json:"cpu,omitempty"`
	Memory int64 `json:"memory,omitempty"`
}

// summary is what one member has used. Its size does not grow with the member's age.
type summary struct {
	Format int `json:"format"`
	subject
	// Spans are oldest first. They let a report on a recent window leave out the beginning of a long run.
	Spans []span `json:"spans"`
}

// span is the usage in one stretch of a member's run. CPU is in thousandths of a core, and Memory in bytes.
type span struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	CPU    histogram `json:"cpu"`
	Memory histogram `json:"memory"`
}

// record adds what was used over an interval, which must follow the previous interval.
func (s *summary) record(from, to time.Time, milliCPU, memory, peakMemory int64) {
	needsNewSpan := len(s.Spans) == 0 || from.Sub(s.Spans[len(s.Spans)-1].From) >= spanLength
	if needsNewSpan {
		if len(s.Spans) >= maxSpans {
			s.mergeTwoSpans(to)
		}
		s.Spans = append(s.Spans, span{From: from.UTC()})
	}
	last := &s.Spans[len(s.Spans)-1]
	last.To = to.UTC()
	last.CPU.add(milliCPU, to.Sub(from))
	last.Memory.add(memory, to.Sub(from))
	last.Memory.Peak = max(last.Memory.Peak, peakMemory)
}

// mergeTwoSpans merges the two adjacent spans that are shortest for their age. For example, two hours from ten days ago
// are merged before two minutes from an hour ago. So a window's start falls in a span that is short compared with the window.
func (s *summary) mergeTwoSpans(now time.Time) {
	lengthOverAge := func(i int) float64 {
		length := s.Spans[i+1].To.Sub(s.Spans[i].From)
		age := now.Sub(s.Spans[i].From)
		return length.Seconds() / age.Seconds()
	}
	best := 0
	for i := range len(s.Spans) - 1 {
		if lengthOverAge(i) < lengthOverAge(best) {
			best = i
		}
	}
	first := &s.Spans[best]
	second := s.Spans[best+1]
	first.To = second.To
	first.CPU.merge(second.CPU, 1)
	first.Memory.merge(second.Memory, 1)
	s.Spans = slices.Delete(s.Spans, best+1, best+2)
}

// histogram says for how many seconds an amount stayed at each level, and the highest amount.
type histogram struct {
	Seconds advice.Histogram `json:"seconds"`
	Peak    int64            `json:"peak"`
}

// bucketOf returns the key of an amount in a histogram. Buckets are evenly spaced on a logarithmic scale.
func bucketOf(amount int64) int {
	return int(math.Round(math.Log(float64(max(amount, 1))) / advice.BucketWidth))
}

func (h *histogram) add(amount int64, duration time.Duration) {
	h.merge(histogram{Seconds: advice.Histogram{bucketOf(amount): duration.Seconds()}, Peak: amount}, 1)
}

// merge adds a fraction, from 0 to 1, of the other histogram's time. The other's peak counts in full.
func (h *histogram) merge(other histogram, fraction float64) {
	if h.Seconds == nil {
		h.Seconds = advice.Histogram{}
	}
	for bucket, seconds := range other.Seconds {
		h.Seconds[bucket] += fraction * seconds
	}
	h.Peak = max(h.Peak, other.Peak)
}

// measure compares the histogram with a request. Every amount is divided by unit, which is 1000 to get cores.
func (h histogram) measure(requested int64, unit float64) advice.Measure {
	peak := float64(h.Peak)
	return advice.Measure{
		Requested: float64(requested) / unit,
		P95:       min(h.Seconds.Quantile(0.95), peak) / unit,
		Peak:      peak / unit,
	}
}
