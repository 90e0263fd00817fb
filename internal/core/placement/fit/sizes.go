package fit

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// nearlyEqual is the ratio up to which two members count as being of one size.
const nearlyEqual = 1.1

// SizesOf measures members that might give way to the request, each as a fraction of the pool.
//
// Sizes that are nearly equal all become the least of them, so that a little more memory does not outweigh days of work.
// Comparing with a tolerance instead would be no order, and rounding would part 32 CPUs from 33.
func (r *Request) SizesOf(shapes sets.Set[*Shape]) map[*Shape]float64 {
	bySize := map[float64][]*Shape{}
	for shape := range shapes {
		size := r.sizeOf(shape)
		bySize[size] = append(bySize[size], shape)
	}
	sizes, least := make(map[*Shape]float64, len(shapes)), 0.0
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		if size > least*nearlyEqual {
			least = size
		}
		for _, shape := range bySize[size] {
			sizes[shape] = least
		}
	}
	return sizes
}

// sizeOf counts only the GPUs that the request asks for, if the member has any. Its CPUs and memory merely serve them.
func (r *Request) sizeOf(shape *Shape) (size float64) {
	resources := &r.pool.resources
	for i, total := range resources.total {
		if total > 0 && r.minAmounts[i] > 0 && isGPU(resources.names[i]) {
			size = max(size, float64(shape.amounts[i])/total)
		}
	}
	if size == 0 {
		return shape.Size()
	}
	return size
}
