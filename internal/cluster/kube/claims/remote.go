package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// planRemote is for devices that several nodes reach, which placement cannot count. It tries
// the claims out, and limits their users to where that found devices. A gang with one such
// claim may go wherever it could be met. One with more goes where the first that are free are.
func (r *Reader) planRemote(s *stock, nodes []*corev1.Node, wants []*want) {
	if len(wants) == 0 {
		return
	}
	ledger, full := r.NewLedger(r.ResourceClaims.All()), map[string]bool{}
	for _, w := range wants {
		needed, found, reach, anywhere := 1, 0, map[string]corev1.NodeSelectorTerm{}, false
		if w.each {
			needed = w.users[0].Count
		}
		alone := len(wants) == 1 && needed == 1
		for i := 0; i < len(nodes) && (alone || found < needed); i++ {
			for view := w.resource + s.view(nodes[i]); (alone || found < needed) && !full[view]; {
				allocations, _ := ledger.Allocate(nodes[i], w.claim) // an error has been told of already
				full[view] = alone || allocations == nil
				if allocations == nil {
					break
				}
				found++
				if allocations[0].NodeSelector == nil {
					anywhere = true
					continue
				}
				for _, term := range allocations[0].NodeSelector.NodeSelectorTerms {
					reach[term.String()] = term
				}
			}
		}
		for _, m := range w.users {
			if found < needed {
				m.await("%s cannot be met yet: too few of its devices are free for the whole gang", w.title)
			} else if !anywhere && found > 0 {
				m.limit(anyOf(reach))
			}
		}
	}
}

// anyOf takes terms by their text.
func anyOf(terms map[string]corev1.NodeSelectorTerm) *corev1.NodeSelector {
	nodes := new(corev1.NodeSelector)
	for _, text := range slices.Sorted(maps.Keys(terms)) {
		nodes.NodeSelectorTerms = append(nodes.NodeSelectorTerms, terms[text])
	}
	return nodes
}
