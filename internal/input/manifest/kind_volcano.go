package manifest

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type volcanoPodGroupSpec struct {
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

func expandVolcanoPodGroup(s *source) {
	spec := decodeSpec[volcanoPodGroupSpec](s)
	s.checkCount("spec.minMember", spec.MinMember, 0)
	if spec.PriorityClass != "" {
		s.At("spec.priorityClassName").Warnf("this is ignored; a gang has the priority of its Pods")
	}
	s.addOwnGroup(spec)
}

// volcanoJobSpec leaves out the tasks, which are decoded one by one.
type volcanoJobSpec struct {
	SchedulerName   string           `json:"schedulerName"`
	MinAvailable    int32            `json:"minAvailable"`
	Queue           string           `json:"queue"`
	NetworkTopology *networkTopology `json:"networkTopology"`
}

type volcanoTask struct {
	Name            string                 `json:"name"`
	Replicas        int32                  `json:"replicas"`
	MinAvailable    *int32                 `json:"minAvailable"`
	Template        corev1.PodTemplateSpec `json:"template"`
	PartitionPolicy *yamldoc.Any           `json:"partitionPolicy"`
}

// expandVolcanoJob adds the PodGroup that Volcano's controller creates for a Job. On a cluster, Muster reads only that PodGroup.
func expandVolcanoJob(s *source) {
	spec := decodePartial[volcanoJobSpec](s.Field("spec"))
	taskCount := s.requireItems("spec.tasks", "task")
	minTaskMember := map[string]int32{}
	var minMember int32
	var subGroups []yamldoc.Any
	for i := range taskCount {
		task := s.addVolcanoTask(i, spec.SchedulerName)
		minTaskMember[task.Name] = ptr.Deref(task.MinAvailable, task.Replicas)
		minMember += minTaskMember[task.Name]
		if task.PartitionPolicy != nil { // the controller makes a subGroupPolicy of it
			subGroups = append(subGroups, *task.PartitionPolicy)
			policy := s.sub(fmt.Sprintf("spec.tasks[%d].partitionPolicy", i))
			s.body.origins = append(s.body.origins, origin{path: "spec.subGroupPolicy", from: policy})
		}
	}

	s.podGroupMinPath = "spec.minAvailable"
	s.checkCount(s.podGroupMinPath, &spec.MinAvailable, 0)
	if spec.MinAvailable > 0 {
		if spec.MinAvailable < minMember {
			minTaskMember = nil // Volcano ignores the tasks' minimums in this case
		}
		minMember = spec.MinAvailable
	}
	s.addChildObject("scheduling.volcano.sh/v1beta1", "PodGroup", s.meta.Name, &volcanoPodGroupSpec{
		MinMember:       &minMember,
		MinTaskMember:   minTaskMember,
		Queue:           spec.Queue,
		SubGroupPolicy:  subGroups,
		NetworkTopology: spec.NetworkTopology,
	})
}

// addVolcanoTask adds the Pods of task i, with the defaults and the annotations that Volcano gives them. It returns the task.
func (s *source) addVolcanoTask(i int, jobSchedulerName string) *volcanoTask {
	path := fmt.Sprintf("spec.tasks[%d]", i)
	task := decodePartial[volcanoTask](s.At(path))
	task.Name = cmp.Or(task.Name, fmt.Sprint("default", i))

	template := &task.Template
	template.Spec.SchedulerName = cmp.Or(template.Spec.SchedulerName, jobSchedulerName, "volcano")
	annotations := map[string]string{workload.VolcanoGroupAnnotation: s.meta.Name, workload.VolcanoTaskLabel: task.Name}
	maps.Copy(annotations, template.Annotations)
	template.Annotations = annotations

	count := s.checkCount(path+".replicas", &task.Replicas, 0)
	pods := s.addPods(controlledPods{
		templatePath: path + ".template",
		template:     template,
		count:        count,
		namePrefix:   s.meta.Name + "-" + task.Name,
		indexLabel:   workload.VolcanoTaskIndexLabel,
	})
	if dependsOn := s.sub(path + ".dependsOn"); dependsOn.Present() {
		pods.delay = &creationDelay{
			at:     dependsOn,
			reason: "a task with dependsOn is made only once others run",
			remedy: "lower minAvailable to the Pods of the tasks that come first",
		}
	}
	return task
}
