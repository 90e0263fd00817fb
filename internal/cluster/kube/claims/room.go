package claims

import (
	"maps"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Capacity is what each node's devices add to its allocatable. It also names the resources that stand for claims.
func (r *Reader) Capacity() (byNode map[string]model.Resources, counted sets.Set[string]) {
	s, asks := r.stock(), r.asks()
	byNode = map[string]model.Resources{}
	if len(asks)+len(s.classes) == 0 {
		return nil, nil
	}
	for _, node := range r.Nodes.All() {
		capacity := model.Resources{}
		for name, c := range s.classes {
			if c.counted() {
				capacity[model.DevicePrefix+name] = int64(len(c.devices[node.Name]))
			}
		}
		for name, a := range asks {
			capacity[name] = r.room(s, a, node, nil).copies
		}
		maps.DeleteFunc(capacity, none)
		byNode[node.Name] = capacity
	}
	return byNode, sets.KeySet(asks)
}

func none(_ string, amount int64) bool { return amount <= 0 }

// Taken is, for each node that matches, what these claims take of its capacity beyond what its members
// have booked. A claim's own resource is reduced only where the classes' counts would promise too much,
// so that room which a gang holds can still be reserved, or preempted.
func (r *Reader) Taken(claims []*resourcev1.ResourceClaim, match func(node string) bool, booked func(node string) model.Resources) map[string]model.Resources {
	if len(claims) == 0 {
		return nil
	}
	byPool := map[[2]string][]resourcev1.DeviceRequestAllocationResult{}
	for _, claim := range byName(claims) {
		for _, result := range claim.Status.Allocation.Devices.Results {
			pool := [2]string{result.Driver, result.Pool}
			byPool[pool] = append(byPool[pool], result)
		}
	}
	s, asks, byNode := r.stock(), r.asks(), map[string]model.Resources{}
	for name, slices := range s.local {
		node := r.Nodes.Get("", name)
		if node == nil || !match(name) {
			continue
		}
		var results []resourcev1.DeviceRequestAllocationResult
		seen := map[[2]string]bool{}
		for _, slice := range slices {
			if pool := [2]string{slice.Spec.Driver, slice.Spec.Pool.Name}; !seen[pool] {
				results, seen[pool] = append(results, byPool[pool]...), true
			}
		}
		if len(results) == 0 {
			continue
		}
		members := booked(name)
		taken, free := s.takenByClass(name, results, members)
		for resource, a := range asks {
			if s.isRemote(a) {
				continue
			}
			left := r.room(s, a, node, nil).copies - members[resource]
			promised := left
			for class, count := range s.counts(a) {
				promised = min(promised, free[class]/count)
			}
			if now := r.room(s, a, node, results).copies; now < promised {
				taken[resource] = left - now
			}
		}
		maps.DeleteFunc(taken, none)
		if len(taken) > 0 {
			byNode[name] = taken
		}
	}
	return byNode
}

func (s *stock) takenByClass(node string, results []resourcev1.DeviceRequestAllocationResult, booked model.Resources) (taken, free model.Resources) {
	given := sets.New[structured.DeviceID]()
	for _, result := range results {
		if takes(result) {
			given.Insert(deviceOf(result))
		}
	}
	taken, free = model.Resources{}, model.Resources{}
	for name, c := range s.classes {
		if resource := model.DevicePrefix + name; c.counted() {
			used := int64(given.Intersection(sets.New(c.devices[node]...)).Len())
			taken[resource], free[resource] = used-booked[resource], int64(len(c.devices[node]))-max(used, booked[resource])
		}
	}
	return taken, free
}

// NodeOf is the one node that reaches a claim's devices, or "".
func NodeOf(claim *resourcev1.ResourceClaim) string {
	if a := claim.Status.Allocation; a != nil && a.NodeSelector != nil {
		for _, term := range a.NodeSelector.NodeSelectorTerms {
			if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) > 0 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return ""
}
