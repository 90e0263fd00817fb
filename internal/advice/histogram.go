package advice

import (
	"maps"
	"math"
	"slices"
	"strconv"
)

// BucketWidth is the width of a bucket, in natural logarithms: 1%.
const BucketWidth = 0.01

// Histogram counts samples by bucket. A sample's is round(ln(value) / BucketWidth).
//
// Percentiles of Pods cannot be combined into their workload's: their largest lets one
// bad hour speak for a fortnight, and their mean hides a busy replica. Counts add up.
type Histogram map[int]float64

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
		if left -= h[bucket]; left <= 0 {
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
		if int(math.Round(math.Log(v)/BucketWidth)) == bucket {
			return v
		}
	}
	return middle
}
