package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

type rayClusterSpec struct {
	Autoscaling bool `json:"enableInTreeAutoscaling"`
	Head        struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"headGroupSpec"`
	WorkerGroups []struct {
		workload.RayWorkerGroup `json:",inline"`
		Template                corev1.PodTemplateSpec `json:"template"`
	} `json:"workerGroupSpecs"`
}

type rayJobSpec struct {
	Cluster *rayClusterSpec `json:"rayClusterSpec"`
}

func expandRayCluster(s *source) {
	spec := decodePartial[rayClusterSpec](s.Field("spec"))
	s.addRayPods("spec", spec)
	s.addOwnObject(spec)
}

// expandRayJob makes the RayJob control the Pods directly. On a cluster, a RayCluster stands between them.
// The submitter's Pod is left out.
func expandRayJob(s *source) {
	const clusterPath = "spec.rayClusterSpec"
	usesExistingCluster := s.At("spec.clusterSelector").IsMap() && !s.At(clusterPath).Present()
	if usesExistingCluster {
		s.whyNoGang = "a RayJob with a clusterSelector runs on the gang of that RayCluster"
		return
	}
	cluster := decodePartial[rayClusterSpec](s.At(clusterPath))
	s.addRayPods(clusterPath, cluster)
	s.addOwnObject(&rayJobSpec{Cluster: cluster})
}

// addRayPods adds the head and the workers of the cluster spec at a path.
func (s *source) addRayPods(path string, spec *rayClusterSpec) {
	s.addPods(controlledPods{
		templatePath: path + ".headGroupSpec.template",
		template:     &spec.Head.Template,
		count:        1,
		namePrefix:   s.meta.Name + "-head",
		labels:       map[string]string{workload.RayGroupLabel: workload.RayHead},
	})
	for i := range spec.WorkerGroups {
		group := &spec.WorkerGroups[i]
		s.addPods(controlledPods{
			templatePath: fmt.Sprintf("%s.workerGroupSpecs[%d].template", path, i),
			template:     &group.Template,
			count:        group.PodCount(),
			namePrefix:   s.meta.Name + "-" + group.Name,
			labels:       map[string]string{workload.RayGroupLabel: group.Name},
		})
	}
}
