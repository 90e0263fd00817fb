package advice

import (
	"slices"
	"time"
)

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Spans may be in any order, and may overlap.
type Spans []Span

// Joined returns the same times as a sorted list in which no two spans overlap or touch.
func (spans Spans) Joined() Spans {
	byStart := func(a, b Span) int { return a.From.Compare(b.From) }
	var joined Spans
	for _, span := range slices.SortedFunc(slices.Values(spans), byStart) {
		if len(joined) == 0 || span.From.After(joined[len(joined)-1].To) {
			joined = append(joined, span)
			continue
		}
		last := &joined[len(joined)-1]
		last.To = later(last.To, span.To)
	}
	return joined
}

// Since returns how much time the spans cover after from. Time that several spans cover counts once.
func (spans Spans) Since(from time.Time) time.Duration {
	var total time.Duration
	for _, span := range spans.Joined() {
		total += max(0, span.To.Sub(later(from, span.From)))
	}
	return total
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
