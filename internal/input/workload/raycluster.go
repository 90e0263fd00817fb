package workload

import (
	"math"

	"k8s.io/utils/ptr"
)

// RayHead is the [RayGroup] of a head.
const RayHead = "headgroup"

// rayClusterKind makes one gang of a head and its groups of workers.
var rayClusterKind = &kind{
	apiVersion: "ray.io/v1", name: "RayCluster", resource: "rayclusters", byOwner: true, partOf: []string{"RayJob"},
	read: func(s *reading) {
		var c rayCluster
		if s.decode(&c) {
			s.readRay(c.Spec, "spec")
		}
	},
}

type rayCluster struct {
	Spec raySpec `json:"spec"`
}

type raySpec struct {
	Suspend     bool         `json:"suspend"`
	Autoscaling bool         `json:"enableInTreeAutoscaling"`
	Workers     []RayWorkers `json:"workerGroupSpecs"`
}

// RayWorkers is the size of a group of workers.
type RayWorkers struct {
	Name        string `json:"groupName"`
	Suspend     bool   `json:"suspend"`
	Replicas    int32  `json:"replicas"`
	MinReplicas int32  `json:"minReplicas"`
	MaxReplicas *int32 `json:"maxReplicas"`
	Hosts       int32  `json:"numOfHosts"`
}

// Pods is how many KubeRay makes.
func (w RayWorkers) Pods() int {
	if w.Suspend {
		return 0
	}
	return int(max(min(max(w.Replicas, w.MinReplicas), ptr.Deref(w.MaxReplicas, math.MaxInt32)), 0)) * int(max(w.Hosts, 1))
}

// readRay needs no more of an autoscaled group than its minReplicas.
func (s *reading) readRay(c raySpec, path string) {
	quorums := []quorum{{RayHead, 1}}
	for _, w := range c.Workers {
		if c.Autoscaling {
			w.Replicas = 0
		}
		quorums = append(quorums, quorum{w.Name, w.Pods()})
	}
	for _, q := range quorums {
		s.Roster.Min += q.min
	}
	s.MinPath = path + ".workerGroupSpecs"
	s.needRoles(quorums)
	if c.Suspend {
		s.withdraw("%s is suspended", s.title())
	}
}
