package advice

import (
	"maps"
	"math"
	"slices"
	"strconv"
)

const (
	// BucketWidth is in natural logarithms: 1%.
	BucketWidth = 0.01
	// least is what a smaller sample counts as, since zero has no logarithm.
	least = 0.0001
)

// Histogram counts samples by bucket.
//
// Percentiles of Pods cannot be combined into their workload's: their largest lets one
// bad hour speak for a fortnight, and their mean hides a busy replica. Counts add up.
type Histogram map[int]float64

func bucketOf(v float64) int { return int(math.Round(math.Log(max(v, least)) / BucketWidth)) }

// Observe counts a sample, if it is a number.
func (h Histogram) Observe(v float64) {
	if !math.IsNaN(v) && !math.IsInf(v, 0) {
		h[bucketOf(v)]++
	}
}

// Add counts another's samples too.
func (h Histogram) Add(other Histogram) {
	for bucket, count := range other {
		h[bucket] += count
	}
}

// Count is the number of samples.
func (h Histogram) Count() (n float64) {
	for _, count := range h {
		n += count
	}
	return n
}

// Quantile is the least value that at least q of the samples do not exceed, to within 1%.
func (h Histogram) Quantile(q float64) float64 {
	left := q*h.Count() - 1e-6
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		left -= h[bucket]
		if left <= 0 {
			return roundest(bucket)
		}
	}
	return 0
}

// roundest is the value in a bucket that has the fewest digits, so as to claim no more than is known.
func roundest(bucket int) float64 {
	middle := math.Exp(float64(bucket) * BucketWidth)
	for digits := 1; digits <= 3; digits++ {
		v, _ := strconv.ParseFloat(strconv.FormatFloat(middle, 'g', digits, 64), 64) // it reads what it wrote
		if bucketOf(v) == bucket {
			return v
		}
	}
	return middle
}
