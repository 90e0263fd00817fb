package manifest

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

type replicaSpec struct {
	Replicas *int32                 `json:"replicas"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type runPolicy struct {
	Scheduling struct {
		MinAvailable int32 `json:"minAvailable"`
	} `json:"schedulingPolicy"`
}

func pyTorchJob(s *source) {
	spec := decodeKnown[struct {
		Replicas map[string]replicaSpec `json:"pytorchReplicaSpecs"`
		Policy   runPolicy              `json:"runPolicy"`
	}](s.Field("spec"))
	s.hold(spec)
	s.replicas("spec.pytorchReplicaSpecs", spec.Replicas, "master", workload.ReplicaType)
}

// mpiJob leaves out the Job that stands between it and its launcher.
func mpiJob(s *source) {
	spec := decodeKnown[struct {
		Replicas map[string]replicaSpec `json:"mpiReplicaSpecs"`
		Launcher string                 `json:"launcherCreationPolicy"`
		Policy   runPolicy              `json:"runPolicy"`
	}](s.Field("spec"))
	if workers, ok := spec.Replicas["Worker"]; ok && workers.Replicas == nil {
		workers.Replicas = new(int32(0))
		spec.Replicas["Worker"] = workers
	}
	s.hold(spec)
	s.replicas("spec.mpiReplicaSpecs", spec.Replicas, "launcher", workload.JobRole)
	if _, ok := spec.Replicas["Launcher"]; ok && spec.Launcher == "WaitForWorkersReady" && len(s.batches) > 0 {
		s.batches[0].delay = &delay{at: s.at("spec.launcherCreationPolicy"), handled: true,
			why: "the launcher is made only once the workers run", cure: "take it out of the PodGroup's minimum, or do without the PodGroup"}
	}
}

func (s *source) replicas(path string, specs map[string]replicaSpec, leader, roleLabel string) {
	if len(specs) == 0 {
		s.At(path).Errorf("list its %s and its workers", leader)
	}
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		spec, role := specs[name], strings.ToLower(name)
		if role != leader && role != "worker" {
			s.At(path).Field(name).Errorf("a %s has only a %s and workers", s.kind, leader)
			continue
		}
		s.role(path+"."+name+".template", s.meta.Name+"-"+role, &spec.Template, s.count(path+"."+name+".replicas", spec.Replicas, 0),
			map[string]string{roleLabel: role}, workload.ReplicaIndex)
	}
}
