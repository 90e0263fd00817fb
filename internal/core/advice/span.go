package advice

import (
	"slices"
	"time"
)

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Spans are in any order, and may overlap.
type Spans []Span

// Joined has the same times in order, in as few spans as can be.
func (spans Spans) Joined() (joined Spans) {
	for _, span := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return a.From.Compare(b.From) }) {
		if last := len(joined) - 1; last >= 0 && !span.From.After(joined[last].To) {
			joined[last].To = later(joined[last].To, span.To)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

// Since is how much time they have after from.
func (spans Spans) Since(from time.Time) (total time.Duration) {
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
