package manifest

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

// replicaSpec and runPolicy are the same in each of Kubeflow's jobs.
type replicaSpec struct {
	Replicas *int32                 `json:"replicas"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type runPolicy struct {
	Scheduling struct {
		MinAvailable int32 `json:"minAvailable"`
	} `json:"schedulingPolicy"`
}

type pyTorchJobSpec struct {
	Replicas  map[string]replicaSpec `json:"pytorchReplicaSpecs"`
	RunPolicy runPolicy              `json:"runPolicy"`
}

func expandPyTorchJob(s *source) {
	spec := decodePartial[pyTorchJobSpec](s.Field("spec"))
	s.addOwnObject(spec)
	s.addKubeflowPods("spec.pytorchReplicaSpecs", spec.Replicas, "master", workload.ReplicaTypeLabel)
}

type mpiJobSpec struct {
	Replicas               map[string]replicaSpec `json:"mpiReplicaSpecs"`
	LauncherCreationPolicy string                 `json:"launcherCreationPolicy"`
	RunPolicy              runPolicy              `json:"runPolicy"`
}

// expandMPIJob makes the MPIJob control the launcher's Pod directly. On a cluster, a Job stands between them.
func expandMPIJob(s *source) {
	spec := decodePartial[mpiJobSpec](s.Field("spec"))
	if workers, ok := spec.Replicas["Worker"]; ok && workers.Replicas == nil {
		workers.Replicas = new(int32(0)) // the operator's default
		spec.Replicas["Worker"] = workers
	}
	s.addOwnObject(spec)
	podSets := s.addKubeflowPods("spec.mpiReplicaSpecs", spec.Replicas, "launcher", workload.JobRoleLabel)
	if launcher := podSets["Launcher"]; launcher != nil && spec.LauncherCreationPolicy == "WaitForWorkersReady" {
		launcher.delay = &creationDelay{
			at:             s.sub("spec.launcherCreationPolicy"),
			reason:         "the launcher is made only once the workers run",
			remedy:         "take it out of the PodGroup's minimum, or do without the PodGroup",
			onlyInPodGroup: true,
		}
	}
}

// addKubeflowPods adds the Pods of the replica specs at a path, and returns them by the type of replica.
// Each type must be leaderRole or "worker", in any case. The Pods have their role in roleLabel.
func (s *source) addKubeflowPods(path string, specs map[string]replicaSpec, leaderRole, roleLabel string) map[string]*podSet {
	if len(specs) == 0 {
		s.At(path).Errorf("list its %s and its workers", leaderRole)
	}
	podSets := map[string]*podSet{}
	for _, replicaType := range slices.Sorted(maps.Keys(specs)) {
		role := strings.ToLower(replicaType)
		if role != leaderRole && role != "worker" {
			s.At(path).Field(replicaType).Errorf("a %s has only a %s and workers", s.kind, leaderRole)
			continue
		}
		spec := specs[replicaType]
		specPath := path + "." + replicaType
		count := s.checkCount(specPath+".replicas", spec.Replicas, 0)
		podSets[replicaType] = s.addPods(controlledPods{
			templatePath: specPath + ".template",
			template:     &spec.Template,
			count:        count,
			controller:   &s.body,
			namePrefix:   s.meta.Name + "-" + role,
			labels:       map[string]string{roleLabel: role},
			indexLabel:   workload.ReplicaIndexLabel,
		})
	}
	return podSets
}
