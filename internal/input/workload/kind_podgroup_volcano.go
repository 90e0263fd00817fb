package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// VolcanoGroupAnnotation is the annotation in which a Pod names its Volcano PodGroup.
const VolcanoGroupAnnotation = "scheduling.k8s.io/group-name"

// VolcanoGroupAlias is another annotation with the same meaning.
const VolcanoGroupAlias = "scheduling.volcano.sh/group-name"

// volcanoAdmitted is the phase of a PodGroup whose Pods may be made.
const volcanoAdmitted = "Inqueue"

// volcanoPodGroupKind is Volcano's PodGroup. It is like that of scheduler-plugins, with a queue and a minimum for each task.
var volcanoPodGroupKind = &kind{
	apiVersion: "scheduling.volcano.sh/v1beta1",
	name:       "PodGroup",
	resource:   "podgroups",
	podLink:    linkByGroupName,
	read:       readVolcanoPodGroup,
	nameFromPod: func(pod *corev1.Pod) string {
		return cmp.Or(pod.Annotations[VolcanoGroupAnnotation], pod.Annotations[VolcanoGroupAlias])
	},
	mayHaveMaker:    true,
	readSettings:    readVolcanoSettings,
	admit:           admitVolcanoPodGroup,
	remedyIfMissing: "create it, or remove the annotation " + VolcanoGroupAnnotation + " or " + VolcanoGroupAlias + " from its Pods",
	status:          volcanoPodGroupStatus,
}

type volcanoPodGroup struct {
	Spec struct {
		Queue           string         `json:"queue"`
		MinTaskMember   map[string]int `json:"minTaskMember"`
		SubGroupPolicy  []struct{}     `json:"subGroupPolicy"`
		NetworkTopology *struct {
			Mode string `json:"mode"`
		} `json:"networkTopology"`
	} `json:"spec"`
}

func readVolcanoPodGroup(b *builder) {
	group, ok := decode[volcanoPodGroup](b, b.object)
	if !ok {
		return
	}
	readPluginsPodGroup(b)
	b.requireTasks(group.Spec.MinTaskMember)
}

func readVolcanoSettings(b *builder, o *unstructured.Unstructured) {
	group, ok := decode[volcanoPodGroup](b, o)
	if !ok {
		return
	}
	if group.Spec.Queue != "default" { // the CRD fills in "default" when the author names no queue
		b.policy.queue = group.Spec.Queue
	}
	readScheduleTimeout(b, o)
	if topology := group.Spec.NetworkTopology; topology != nil && topology.Mode != "soft" {
		alternative := "muster.dev/required-topology"
		if b.pool.Slurm != nil {
			alternative = model.SunkPrefix + "segment"
		}
		b.addObstacle(Finding{Code: Unsupported, Path: "spec.networkTopology"},
			"Muster cannot honour a hard networkTopology; remove it, and annotate the Pods with %s", alternative)
	}
	if len(group.Spec.SubGroupPolicy) > 0 {
		b.addObstacle(Finding{Code: Unsupported, Path: "spec.subGroupPolicy"},
			"Muster cannot honour a subGroupPolicy; remove it, and use minTaskMember or the annotation muster.dev/segment")
	}
}

// requireTasks ranks first the Pods that the tasks' minimums need, and keeps the gang waiting while a task has too few.
func (b *builder) requireTasks(minTaskMember map[string]int) {
	const path = "spec.minTaskMember"
	var minimums []roleMinimum
	total := 0
	for _, task := range slices.Sorted(maps.Keys(minTaskMember)) {
		minimums = append(minimums, roleMinimum{role: task, min: minTaskMember[task]})
		total += minTaskMember[task]
	}
	if total > b.Roster.Min {
		// Volcano ignores the minimums in this case too, and its Jobs whose tasks start in order rely on that.
		b.addFinding(Finding{Code: Ignored, Path: path, Message: "ignored, because these add up to more than minMember"})
		return
	}
	if total == 0 {
		return
	}
	present := b.moveNeededPodsFirst(minimums, roleName)
	for _, task := range minimums {
		if present[task.role] < task.min {
			b.addObstacle(Finding{Code: MembersMissing, Path: path},
				"task %s has %d of the %d Pods that minTaskMember asks for", task.role, present[task.role], task.min)
		}
	}
}

// volcanoPhases maps a gang's state to the PodGroup's phase. Every other state is Inqueue, and never Pending:
// Volcano's Job controller and Kubeflow's training operator make no Pod while their group is Pending.
var volcanoPhases = map[events.State]string{
	events.StateRunning:   "Running",
	events.StateStopping:  "Running",
	events.StateSucceeded: "Completed",
}

type volcanoStatus struct {
	phaseAndCounts
	Conditions []condition `json:"conditions"`
}

func volcanoPodGroupStatus(b *builder, o *unstructured.Unstructured, record *gang.Record) *Status {
	state := b.gangState(record)
	phase := cmp.Or(volcanoPhases[state], volcanoAdmitted)
	if state == events.StateFailed && b.livePods() == 0 { // Volcano has no phase for a failure
		phase = "Completed"
	}
	status := volcanoStatus{phaseAndCounts: b.phaseAndCounts(phase)}
	if phase == "Running" || phase == "Completed" {
		status.Conditions = []condition{{Type: "Scheduled", Status: "True", Reason: "Scheduled"}}
		return statusPatch(o, status)
	}
	reason, message := b.whyWaiting(record)
	if reason != "" {
		status.Conditions = []condition{{Type: "Unschedulable", Status: "True", Reason: reason, Message: message}}
	}
	return statusPatch(o, status)
}

// admitVolcanoPodGroup lets a controller make the Pods of a new group, if they will ask for Muster.
// Any other group is left for Volcano to admit, since it may run on the same cluster.
func admitVolcanoPodGroup(b *builder, o *unstructured.Unstructured) *Status {
	phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
	if phase != "" && phase != "Pending" {
		return nil
	}
	var names []string
	if maker := b.Objects.Object(makerOf(o)); maker != nil {
		names = schedulerNamesIn(maker.Object["spec"])
	}
	if len(names) == 0 { // the controllers fill this in
		names = []string{"volcano"}
	}
	if !slices.ContainsFunc(names, b.isMusterScheduler) {
		return nil
	}
	return statusPatch(o, phaseAndCounts{Phase: volcanoAdmitted})
}

// schedulerNamesIn returns the value of each field named schedulerName, at any depth of decoded JSON.
func schedulerNamesIn(value any) (names []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			names = append(names, schedulerNamesIn(item)...)
		}
	case map[string]any:
		if name, _ := value["schedulerName"].(string); name != "" {
			names = append(names, name)
		}
		for _, field := range value {
			names = append(names, schedulerNamesIn(field)...)
		}
	}
	return names
}
