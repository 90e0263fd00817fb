package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

type raySpec struct {
	Autoscaling bool `json:"enableInTreeAutoscaling"`
	Head        struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"headGroupSpec"`
	Workers []struct {
		workload.RayWorkers `json:",inline"`
		Template            corev1.PodTemplateSpec `json:"template"`
	} `json:"workerGroupSpecs"`
}

func rayCluster(s *source) { s.hold(s.rayPods("spec")) }

// rayJob leaves out the RayCluster that stands between it and its Pods, and its submitter.
func rayJob(s *source) {
	if s.At("spec.clusterSelector").IsMap() && !s.At("spec.rayClusterSpec").Present() {
		return // it runs on a cluster that exists
	}
	s.hold(&struct {
		Cluster *raySpec `json:"rayClusterSpec"`
	}{s.rayPods("spec.rayClusterSpec")})
}

func (s *source) rayPods(path string) *raySpec {
	spec := decodeKnown[raySpec](s.At(path))
	s.role(path+".headGroupSpec.template", s.meta.Name+"-head", &spec.Head.Template, 1, map[string]string{workload.RayGroup: workload.RayHead}, "")
	for i := range spec.Workers {
		w := &spec.Workers[i]
		s.role(fmt.Sprintf("%s.workerGroupSpecs[%d].template", path, i), s.meta.Name+"-"+w.Name, &w.Template, w.Pods(), map[string]string{workload.RayGroup: w.Name}, "")
	}
	return spec
}
