package manifest

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type volcanoSpec struct {
	MinMember       *int32              `json:"minMember"`
	MinResources    corev1.ResourceList `json:"minResources"`
	MinTaskMember   map[string]int32    `json:"minTaskMember"`
	Queue           string              `json:"queue"`
	PriorityClass   string              `json:"priorityClassName"`
	SubGroupPolicy  []yamldoc.Any       `json:"subGroupPolicy"`
	NetworkTopology *networkTopology    `json:"networkTopology"`
}

type networkTopology struct {
	Mode     string `json:"mode"`
	Tier     int32  `json:"highestTierAllowed"`
	TierName string `json:"highestTierName"`
}

func volcanoPodGroup(s *source) {
	spec := decodeSpec[volcanoSpec](s)
	s.count("spec.minMember", spec.MinMember, 0)
	if spec.PriorityClass != "" {
		s.At("spec.priorityClassName").Warnf("this is ignored; a gang has the priority of its Pods")
	}
	s.hold(spec)
}

type volcanoTask struct {
	Name         string                 `json:"name"`
	Replicas     int32                  `json:"replicas"`
	MinAvailable *int32                 `json:"minAvailable"`
	Template     corev1.PodTemplateSpec `json:"template"`
}

// volcanoJob's controller makes a PodGroup, which is all that Muster reads on a cluster.
func volcanoJob(s *source) {
	spec := decodeKnown[struct {
		SchedulerName   string           `json:"schedulerName"`
		MinAvailable    int32            `json:"minAvailable"`
		Queue           string           `json:"queue"`
		NetworkTopology *networkTopology `json:"networkTopology"`
	}](s.Field("spec"))
	group := volcanoSpec{MinMember: new(int32(0)), MinTaskMember: map[string]int32{}, Queue: spec.Queue, NetworkTopology: spec.NetworkTopology}
	for i := range s.items("spec.tasks", "task") {
		path := fmt.Sprintf("spec.tasks[%d]", i)
		task := decodeKnown[volcanoTask](s.At(path))
		task.Name = cmp.Or(task.Name, fmt.Sprint("default", i))
		template := &task.Template
		template.Spec.SchedulerName = cmp.Or(template.Spec.SchedulerName, spec.SchedulerName, "volcano")
		annotations := map[string]string{workload.VolcanoGroup: s.meta.Name, workload.VolcanoTask: task.Name}
		maps.Copy(annotations, template.Annotations)
		template.Annotations = annotations

		b := s.role(path+".template", s.meta.Name+"-"+task.Name, template, s.count(path+".replicas", &task.Replicas, 0), nil, "volcano.sh/task-index")
		if at := s.at(path + ".dependsOn"); at.Present() {
			b.delay = &delay{at: at, why: "a task with dependsOn is made only once others run", cure: "lower minAvailable to the Pods of the tasks that come first"}
		}
		group.MinTaskMember[task.Name] = *cmp.Or(task.MinAvailable, &task.Replicas)
		*group.MinMember += group.MinTaskMember[task.Name]
	}
	if s.count("spec.minAvailable", &spec.MinAvailable, 0) > 0 {
		if spec.MinAvailable < *group.MinMember {
			group.MinTaskMember = nil // Volcano ignores them
		}
		group.MinMember = &spec.MinAvailable
	}
	s.make("scheduling.volcano.sh/v1beta1", "PodGroup", s.meta.Name, &group)
}
