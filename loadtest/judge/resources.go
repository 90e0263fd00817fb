package judge

import (
	"fmt"
	"math"
	"strings"
)

// Resource is an index into [Resources].
type Resource int

// The resources. Only GPU is an extended one.
const (
	CPU Resource = iota
	Memory
	GPU
)

var allResources = [...]Resource{CPU, Memory, GPU}

func (r Resource) String() string { return [...]string{"cpu", "memory", "gpu"}[r] }

// Resources has an amount of each resource, in any unit that a run keeps to.
type Resources [len(allResources)]int64

// plus returns the sum of a and n times b.
func (a Resources) plus(b Resources, n int) Resources {
	for r := range a {
		a[r] += b[r] * int64(n)
	}
	return a
}

// roomFor is how many such members fit in a.
func (a Resources) roomFor(member Resources) int {
	count := int64(math.MaxInt32)
	for r, amount := range member {
		if amount > 0 {
			count = min(count, max(0, a[r])/amount)
		}
	}
	return int(count)
}

func (a Resources) String() string {
	var parts []string
	for _, r := range allResources {
		if a[r] != 0 {
			parts = append(parts, fmt.Sprint(a[r], " ", r))
		}
	}
	return strings.Join(parts, ", ")
}
