package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// VirtualNodes returns the nodes that the configuration of a local or simulated cluster describes.
func VirtualNodes(groups []config.NodeGroup) []model.Node {
	var virtual []model.Node
	for _, group := range groups {
		allocatable := model.ResourcesOf(group.Resources)
		for _, name := range group.Names() {
			labels := map[string]string{corev1.LabelHostname: name}
			maps.Copy(labels, group.Labels)
			virtual = append(virtual, model.Node{
				Name:        name,
				Ready:       true,
				Cordoned:    group.Cordoned,
				Labels:      labels,
				Taints:      group.Taints,
				Allocatable: allocatable,
			})
		}
	}
	return virtual
}
