package fit

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	// podsResource is the number of the resource "pods", of which every member takes one.
	podsResource = 0
	// unlimitedPods is the amount on a node that states none.
	unlimitedPods = 1 << 40
	// tolerance is the fraction of a total by which a floating-point sum may be off.
	tolerance = 1e-9
)

// resources numbers the resource names, and adds up the ready nodes' amounts.
type resources struct {
	names []string
	// incomplete says that names lacks a resource that some ready node has, or that is limited.
	incomplete bool
	// shared is false for the resources that are no part of a queue's share.
	shared []bool
	sums   []exactSum
	// total is sums as floating-point numbers, with 0 for the resources that are not shared.
	total []float64
	// buffer is what allocatable returns.
	buffer []int64
}

// Resources names the elements of every list of amounts. The caller must not change the result.
func (p *Pool) Resources() []string { return p.resources.names }

// Total is what the ready nodes have in all. It has 0 for "pods" and for claim capacities, which only
// limit placement. The caller must not change the result.
func (p *Pool) Total() []float64 { return p.resources.total }

func newResources(names []string) resources {
	r := resources{names: names}
	for i, name := range r.names {
		r.shared = append(r.shared, i != podsResource && !model.IsClaimCapacity(name))
	}
	r.sums = make([]exactSum, len(r.names))
	r.total = make([]float64, len(r.names))
	r.buffer = make([]int64, len(r.names))
	return r
}

// SetLimitedResources names resources that must be among [Pool.Resources] even if no node has them.
// Otherwise a limit would not count for gangs that wait for the first such node.
func (p *Pool) SetLimitedResources(names []string) {
	p.limitedResources = names
	if len(p.resources.withNames(names)) > len(p.resources.names) {
		p.resources.incomplete = true
	}
}

// withNamesOf returns the names, followed by those of a node's resources that are not among them.
func (r *resources) withNamesOf(n *Node) []string {
	return r.withNames(slices.Sorted(maps.Keys(n.spec.Allocatable)))
}

func (r *resources) withNames(others []string) []string {
	names := slices.Clone(r.names)
	for _, name := range others {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// allocatable returns a node's amounts, which are valid until the next call. It returns false if the node has other resources too.
func (r *resources) allocatable(n *Node) (amounts []int64, complete bool) {
	found := 0
	for i, name := range r.names {
		amount, stated := n.spec.Allocatable[name]
		if stated {
			found++
		} else if i == podsResource {
			amount = unlimitedPods
		}
		r.buffer[i] = max(amount, 0)
	}
	return r.buffer, found == len(n.spec.Allocatable)
}

func (r *resources) addToTotal(amounts []int64, sign int) {
	for i, amount := range amounts {
		if r.shared[i] {
			r.sums[i].add(int64(sign) * amount)
			r.total[i] = r.sums[i].float()
		}
	}
}

// exactSum is a 128-bit sum. An int64 could overflow, and a float64 would depend on the order in which nodes came and went.
type exactSum struct{ high, low uint64 }

func (s *exactSum) add(amount int64) {
	low, carry := bits.Add64(s.low, uint64(amount), 0)
	signExtension := uint64(amount >> 63)
	s.low = low
	s.high += signExtension + carry
}

func (s *exactSum) float() float64 { return float64(s.high)*(1<<64) + float64(s.low) }
