package advice

import (
	"maps"
	"math"
	"slices"
	"strconv"
)

const (
	// BucketWidth is the width of a bucket on the scale of natural logarithms. Each bucket is about 1% above the one before.
	BucketWidth = 0.01
	// minSample is the value that any smaller sample counts as, because zero has no logarithm.
	minSample = 0.0001
)

// Histogram counts samples by bucket.
//
// The percentiles of Pods cannot be combined into that of their workload: their maximum lets one bad hour
// decide for two weeks, and their mean hides a busy replica. The counts in histograms can simply be added.
type Histogram map[int]float64

func bucketOf(value float64) int {
	return int(math.Round(math.Log(max(value, minSample)) / BucketWidth))
}

// Observe counts a sample. It ignores NaN and the infinities.
func (h Histogram) Observe(value float64) {
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		h[bucketOf(value)]++
	}
}

// Add adds the counts of another histogram to h.
func (h Histogram) Add(other Histogram) {
	for bucket, count := range other {
		h[bucket] += count
	}
}

// Count returns the number of samples.
func (h Histogram) Count() float64 {
	var total float64
	for _, count := range h {
		total += count
	}
	return total
}

// Quantile returns, to within 1%, the least value that at least the fraction q of the samples do not exceed.
// It returns 0 if there are no samples.
func (h Histogram) Quantile(q float64) float64 {
	const roundingError = 1e-6
	remaining := q*h.Count() - roundingError
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		remaining -= h[bucket]
		if remaining <= 0 {
			return roundValueIn(bucket)
		}
	}
	return 0
}

// roundValueIn returns the value in a bucket that has the fewest digits, so that the result looks no more precise than it is.
func roundValueIn(bucket int) float64 {
	middle := math.Exp(float64(bucket) * BucketWidth)
	for digits := 1; digits <= 3; digits++ {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(middle, 'g', digits, 64), 64) // FormatFloat's output always parses
		if bucketOf(rounded) == bucket {
			return rounded
		}
	}
	return middle
}
