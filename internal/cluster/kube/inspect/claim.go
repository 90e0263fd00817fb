package inspect

import (
	resourcev1 "k8s.io/api/resource/v1"
)

// Consumer is the Pod or PodGroup that a resource claim is reserved for.
type Consumer = resourcev1.ResourceClaimConsumerReference

// IsPodGroup reports whether a resource claim's consumer is a PodGroup.
func IsPodGroup(consumer Consumer) bool { return consumer.Resource == "podgroups" }

// Allocated reports whether the claim has its devices. The claim may be nil.
func Allocated(claim *resourcev1.ResourceClaim) bool {
	return claim != nil && claim.Status.Allocation != nil
}

// AllocatedNode returns the name of the only node that can use the claim's devices, or "".
func AllocatedNode(claim *resourcev1.ResourceClaim) string {
	if !Allocated(claim) || claim.Status.Allocation.NodeSelector == nil {
		return ""
	}
	for _, term := range claim.Status.Allocation.NodeSelector.NodeSelectorTerms {
		if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) > 0 {
			return term.MatchFields[0].Values[0]
		}
	}
	return ""
}
