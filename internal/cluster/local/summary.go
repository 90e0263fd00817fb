package local

import (
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

const (
	// maxAmount is beyond any member's thousandths of a core, or bytes.
	maxAmount = 1 << 50
	// A span is begun each minute, and the old ones are joined to keep to maxSpans.
	spanLength = time.Minute
	maxSpans   = 32
)

// subject is what a member's usage is filed under, and compared with.
type subject struct {
	Gang      string `json:"gang"`
	Namespace string `json:"namespace,omitempty"`
	Role      string `json:"role"`
	// CPU and Memory are its requests.
	CPU    int64 `json:"cpu,omitempty"`
	Memory int64 `json:"memory,omitempty"`
}

// summary is what one member has used, in a size that does not grow with its life.
type summary struct {
	Format int `json:"format"`
	subject
	// Spans are oldest first. They let a window leave out a long life's beginning.
	Spans []span `json:"spans"`
}

// span is a stretch of a member's life. CPU is in thousandths of a core, and Memory in bytes.
type span struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	CPU    histogram `json:"cpu"`
	Memory histogram `json:"memory"`
}

// record adds what was used over an interval that follows the last.
func (s *summary) record(from, to time.Time, cpu, memory, peakMemory int64) {
	if n := len(s.Spans); n == 0 || from.Sub(s.Spans[n-1].From) >= spanLength {
		s.makeRoom(to)
		s.Spans = append(s.Spans, span{From: from.UTC()})
	}
	last := &s.Spans[len(s.Spans)-1]
	last.To = to.UTC()
	last.CPU.add(cpu, to.Sub(from))
	last.Memory.add(memory, to.Sub(from))
	last.Memory.Peak = max(last.Memory.Peak, peakMemory)
}

// makeRoom joins the two neighbours that are shortest for their age, so that
// the start of a short window is as sharp, for its length, as that of a long one.
func (s *summary) makeRoom(now time.Time) {
	if len(s.Spans) < maxSpans {
		return
	}
	blur := func(i int) float64 {
		return s.Spans[i+1].To.Sub(s.Spans[i].From).Seconds() / now.Sub(s.Spans[i].From).Seconds()
	}
	best := 0
	for i := range len(s.Spans) - 1 {
		if blur(i) < blur(best) {
			best = i
		}
	}
	kept, next := &s.Spans[best], s.Spans[best+1]
	kept.To = next.To
	kept.CPU.merge(next.CPU, 1)
	kept.Memory.merge(next.Memory, 1)
	s.Spans = slices.Delete(s.Spans, best+1, best+2)
}

// histogram is how long an amount stayed at each level.
type histogram struct {
	Seconds advice.Histogram `json:"seconds"`
	Peak    int64            `json:"peak"`
}

func bucket(amount int64) int {
	return int(math.Round(math.Log(float64(max(amount, 1))) / advice.BucketWidth))
}

func (h *histogram) add(amount int64, d time.Duration) {
	h.merge(histogram{Seconds: advice.Histogram{bucket(amount): d.Seconds()}, Peak: amount}, 1)
}

// merge adds a part, from 0 to 1, of the other's time.
func (h *histogram) merge(other histogram, part float64) {
	if h.Seconds == nil {
		h.Seconds = advice.Histogram{}
	}
	for n, seconds := range other.Seconds {
		h.Seconds[n] += part * seconds
	}
	h.Peak = max(h.Peak, other.Peak)
}

// measure compares with a request, in a unit that is so many of the histogram's.
func (h histogram) measure(requested int64, unit float64) advice.Measure {
	peak := float64(h.Peak)
	return advice.Measure{Requested: float64(requested) / unit, P95: min(h.Seconds.Quantile(0.95), peak) / unit, Peak: peak / unit}
}
