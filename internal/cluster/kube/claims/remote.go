package claims

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// resolveRemote handles claims for remote devices, which placement cannot count. It allocates the claims in
// memory, and restricts their users to the nodes that can use the devices which it found.
//
// A gang that needs one such claim may go wherever that claim could be met. A gang that needs
// more than one is restricted to the first free devices, in the order of the nodes' names.
func (r *Reader) resolveRemote(inv *inventory, allNodes []*corev1.Node, pending []*pendingClaim) {
	if len(pending) == 0 {
		return
	}
	search := &remoteSearch{
		inventory: inv,
		nodes:     allNodes,
		allocator: r.NewAllocator(r.objects.ResourceClaims.All()),
		exhausted: sets.New[string](),
	}
	for _, claim := range pending {
		needed := 1
		if claim.perPod {
			needed = claim.users[0].Count * claim.copies
		}
		if len(pending) == 1 && needed == 1 {
			claim.restrictUsers(search.findEverywhere(claim.spec), needed)
		} else {
			claim.restrictUsers(search.findFirst(claim.spec, needed), needed)
		}
	}
}

// restrictUsers makes the claim's users wait if there are too few allocations, and otherwise restricts the users to the allocations' nodes.
func (c *pendingClaim) restrictUsers(found []resourcev1.AllocationResult, needed int) {
	selector := nodesOfAny(found)
	for _, m := range c.users {
		if len(found) < needed {
			m.waitFor("%s cannot be met yet: too few of its devices are free for the whole gang", c.description)
		} else {
			m.restrictTo(selector)
		}
	}
}

// nodesOfAny matches the nodes that can use any of the allocations. It is nil if there is no restriction.
func nodesOfAny(allocations []resourcev1.AllocationResult) *corev1.NodeSelector {
	if len(allocations) == 0 {
		return nil
	}
	terms := termSet{}
	for _, allocation := range allocations {
		if allocation.NodeSelector == nil {
			return nil
		}
		terms.add(allocation.NodeSelector)
	}
	return terms.selector()
}

// remoteSearch finds free remote devices for the claims of one gang. It never finds the same device twice.
// It ignores the allocator's errors, which checkSatisfiable reports.
type remoteSearch struct {
	inventory *inventory
	nodes     []*corev1.Node
	allocator *Allocator
	// exhausted has a key for each claim spec and set of devices in which nothing is left.
	exhausted sets.Set[string]
}

// findEverywhere allocates one claim from each distinct set of devices that a node can use.
func (s *remoteSearch) findEverywhere(spec *claimSpec) []resourcev1.AllocationResult {
	var found []resourcev1.AllocationResult
	tried := sets.New[string]()
	for _, node := range s.nodes {
		devices := s.inventory.devicesKey(node)
		if tried.Has(devices) {
			continue
		}
		tried.Insert(devices)
		allocations, _ := s.allocator.Allocate(node, spec.example)
		found = append(found, allocations...)
	}
	return found
}

// findFirst allocates up to needed claims, taking all that one node can use before it tries the next node.
func (s *remoteSearch) findFirst(spec *claimSpec, needed int) []resourcev1.AllocationResult {
	var found []resourcev1.AllocationResult
	for _, node := range s.nodes {
		if len(found) >= needed {
			break
		}
		key := spec.resource + s.inventory.devicesKey(node)
		for len(found) < needed && !s.exhausted.Has(key) {
			allocations, _ := s.allocator.Allocate(node, spec.example)
			if allocations == nil {
				s.exhausted.Insert(key)
			}
			found = append(found, allocations...)
		}
	}
	return found
}
