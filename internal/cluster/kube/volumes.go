package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// claimNames are those of the Pod's volumes, generic ephemeral ones included.
func claimNames(pod *corev1.Pod) (names []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			names = append(names, pod.Name+"-"+v.Name)
		}
	}
	return names
}

// volumeObstacle says why a Pod's volumes might not follow it to just any node.
func (c *Cluster) volumeObstacle(pod *corev1.Pod) string {
	for _, name := range claimNames(pod) {
		claim := c.claims.get(pod.Namespace, name)
		if claim == nil {
			return fmt.Sprintf("the volume claim %s does not exist; create it", name)
		}
		switch volume := c.volumes.get("", claim.Spec.VolumeName); {
		case volume == nil:
			return fmt.Sprintf("the volume claim %s is not bound, and Muster cannot choose a node for one that waits for its first consumer", name)
		case volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil:
			return fmt.Sprintf("Muster cannot honour the node affinity of the volume of claim %s; use a volume that every node can reach", name)
		}
	}
	return ""
}
