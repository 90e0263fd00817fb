package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// hardware sorts a pool's ready nodes into kinds, by their extended resources. It catches up from the pool's log when it is read.
type hardware struct {
	// seen is the pool's node revision that the kinds are for.
	seen int
	// revision rises when a kind gains its first node or loses its last.
	revision int
	// extended has the numbers of the extended resources.
	extended []int
	kinds    []*nodeKind
	// byNode has nil for a node that is not ready.
	byNode []*nodeKind
}

// nodeKind is the nodes that have the same amount of each extended resource.
type nodeKind struct {
	// amounts are those of one of the nodes. Only the extended ones are true of all.
	amounts []int64
	nodes   int
}

func (h *hardware) refresh(p *Pool) {
	changed, complete := p.changes.since(h.seen)
	if !complete {
		*h = hardware{revision: h.revision + 1, extended: p.resources.matching(model.IsExtended)}
	}
	h.seen = p.NodeRevision()
	h.byNode = extend(h.byNode, len(p.nodes))
	for _, node := range changed {
		h.update(p, node)
	}
	if !complete {
		for node := range p.nodes {
			h.update(p, int32(node))
		}
	}
}

func (h *hardware) update(p *Pool, node int32) {
	before := h.byNode[node]
	h.byNode[node] = nil
	if n := p.nodes[node]; n != nil && n.Ready() {
		h.byNode[node] = h.kindOf(p.empty.freeOn(node))
		h.byNode[node].nodes++
	}
	if before == nil {
		return
	}
	before.nodes--
	if before.nodes == 0 {
		h.kinds = slices.DeleteFunc(h.kinds, func(k *nodeKind) bool { return k == before })
		h.revision++
	}
}

// kindOf finds or adds a kind.
func (h *hardware) kindOf(allocatable []int64) *nodeKind {
	for _, kind := range h.kinds {
		if !slices.ContainsFunc(h.extended, func(r int) bool { return kind.amounts[r] != allocatable[r] }) {
			return kind
		}
	}
	kind := &nodeKind{amounts: slices.Clone(allocatable)}
	h.kinds = append(h.kinds, kind)
	h.revision++
	return kind
}

// scarceFor lists the extended resources that a shape does not ask for, and that only some of the nodes with those it does ask for have.
//
// A resource that all of them have is mostly one that nobody waits for, such as a device plugin's thousand handles
// on /dev/kvm. GPUs are the exception: work that needs none should not strand them even if every node has some.
func (h *hardware) scarceFor(s *Shape) (scarce []scarceResource) {
	names := s.pool.resources.names
	needsGPU := slices.ContainsFunc(h.extended, func(r int) bool { return s.amounts[r] > 0 && isGPU(names[r]) })
	kinds := slices.DeleteFunc(slices.Clone(h.kinds), func(k *nodeKind) bool {
		return slices.ContainsFunc(h.extended, func(r int) bool { return k.amounts[r] < s.amounts[r] })
	})
	for _, r := range h.extended {
		most, someLackIt := int64(0), false
		for _, kind := range kinds {
			most = max(most, kind.amounts[r])
			someLackIt = someLackIt || kind.amounts[r] == 0
		}
		isScarce := someLackIt || isGPU(names[r]) && !needsGPU
		if s.amounts[r] == 0 && most > 0 && isScarce {
			scarce = append(scarce, scarceResource{number: r, isGPU: isGPU(names[r]), weight: weightOfWholeNode / float64(most)})
		}
	}
	return scarce
}

// gpuNames are parts of the names of GPUs, of their slices, and of the accelerators that take their place.
var gpuNames = []string{"gpu", "nvidia.com/mig-", "google.com/tpu", "aws.amazon.com/neuron", "habana.ai/gaudi"}

func isGPU(name string) bool {
	return slices.ContainsFunc(gpuNames, func(part string) bool { return strings.Contains(strings.ToLower(name), part) })
}

func isCPUOrMemory(name string) bool {
	return name == string(corev1.ResourceCPU) || name == string(corev1.ResourceMemory)
}

// matching lists the numbers of the resources whose names match.
func (r *resources) matching(matches func(name string) bool) (numbers []int) {
	for number, name := range r.names {
		if matches(name) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
