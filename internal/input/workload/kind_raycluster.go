package workload

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RayHead is the value of the [RayGroupLabel] label on the head's Pod.
const RayHead = "headgroup"

// rayClusterKind makes one gang of the head and its groups of workers.
var rayClusterKind = &kind{
	apiVersion:    "ray.io/v1",
	name:          "RayCluster",
	resource:      "rayclusters",
	podLink:       linkByOwnerReference,
	podGroupOwner: metav1.TypeMeta{APIVersion: "ray.io/v1", Kind: "RayCluster"},
	read:          readRayCluster,
	restart:       restartRayJob,
	parentKinds:   []string{"RayJob"},
}

type rayCluster struct {
	Spec rayClusterSpec `json:"spec"`
}

type rayClusterSpec struct {
	Suspend      bool             `json:"suspend"`
	Autoscaling  bool             `json:"enableInTreeAutoscaling"`
	WorkerGroups []RayWorkerGroup `json:"workerGroupSpecs"`
}

// RayWorkerGroup has the fields that set the size of a group of Ray workers.
type RayWorkerGroup struct {
	Name        string `json:"groupName"`
	Suspend     bool   `json:"suspend"`
	Replicas    int32  `json:"replicas"`
	MinReplicas int32  `json:"minReplicas"`
	MaxReplicas *int32 `json:"maxReplicas"`
	Hosts       int32  `json:"numOfHosts"`
}

// PodCount returns the number of Pods that KubeRay creates for the group.
func (g RayWorkerGroup) PodCount() int {
	if g.Suspend {
		return 0
	}
	replicas := max(g.Replicas, g.MinReplicas)
	if g.MaxReplicas != nil {
		replicas = min(replicas, *g.MaxReplicas)
	}
	return int(max(replicas, 0)) * int(max(g.Hosts, 1))
}

func readRayCluster(b *builder) {
	cluster, ok := decode[rayCluster](b, b.object)
	if ok {
		b.readRayClusterSpec(cluster.Spec, "spec")
	}
}

// readRayClusterSpec makes the gang need the head and every worker. With autoscaling, it needs only the minReplicas of each group.
func (b *builder) readRayClusterSpec(spec rayClusterSpec, path string) {
	minimums := []roleMinimum{{role: RayHead, min: 1}}
	for _, group := range spec.WorkerGroups {
		if spec.Autoscaling {
			group.Replicas = 0
		}
		minimums = append(minimums, roleMinimum{role: group.Name, min: group.PodCount()})
	}
	for _, minimum := range minimums {
		b.Roster.Min += minimum.min
	}
	b.MinPath = path + ".workerGroupSpecs"
	b.requireRoles(minimums)
	if spec.Suspend {
		b.withdrawAsSuspended()
	}
}
