package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// VolcanoGroup is the annotation in which a Pod names its Volcano PodGroup.
const VolcanoGroup = "scheduling.k8s.io/group-name"

const volcanoOwnGroup = "scheduling.volcano.sh/group-name"

// volcanoKind is Volcano's PodGroup, which adds a queue and tasks to scheduler-plugins'.
var volcanoKind = &kind{
	apiVersion: "scheduling.volcano.sh/v1beta1", name: "PodGroup", resource: "podgroups",
	claim: func(pod *corev1.Pod) string {
		return cmp.Or(pod.Annotations[VolcanoGroup], pod.Annotations[volcanoOwnGroup])
	},
	read: readVolcano, status: volcanoStatus,
	advice: "; create it, or remove the annotation " + VolcanoGroup + " or " + volcanoOwnGroup + " from its Pods",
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

func readVolcano(s *reading) {
	var group volcanoPodGroup
	if !s.decode(&group) {
		return
	}
	if group.Spec.Queue != "default" { // which the CRD fills in
		s.queue = group.Spec.Queue
	}
	readPodGroup(s)
	if t := group.Spec.NetworkTopology; t != nil && t.Mode != "soft" {
		s.obstruct(Finding{Code: Unsupported, Path: "spec.networkTopology"},
			"Muster cannot honour a hard networkTopology; remove it, and annotate the Pods with %s", s.together("muster.dev/required-topology"))
	}
	if len(group.Spec.SubGroupPolicy) > 0 {
		s.obstruct(Finding{Code: Unsupported, Path: "spec.subGroupPolicy"},
			"Muster cannot honour a subGroupPolicy; remove it, and use minTaskMember or the annotation muster.dev/segment")
	}
	s.readTasks(group.Spec.MinTaskMember)
}

// readTasks moves the Pods that the tasks' minimums need to the front.
func (s *reading) readTasks(minimums map[string]int) {
	total := 0
	for _, n := range minimums {
		total += n
	}
	// Volcano does the same, and its Jobs whose tasks start in order rely on it.
	if total > s.Roster.Min {
		s.Findings = append(s.Findings, Finding{Code: Ignored, Path: "spec.minTaskMember", Message: "ignored, because these add up to more than minMember"})
	}
	if total == 0 || total > s.Roster.Min {
		return
	}
	var quorums []quorum
	for _, task := range slices.Sorted(maps.Keys(minimums)) {
		quorums = append(quorums, quorum{task, minimums[task]})
	}
	present := s.neededFirst(quorums)
	for _, q := range quorums {
		if present[q.role] < q.min {
			s.obstruct(Finding{Code: MembersMissing, Path: "spec.minTaskMember"}, "task %s has %d of the %d Pods that minTaskMember asks for",
				q.role, present[q.role], q.min)
		}
	}
}

var volcanoPhases = map[events.State]string{
	events.StateQueued: "Inqueue", events.StatePlaced: "Inqueue", events.StateBinding: "Inqueue",
	events.StateRunning: "Running", events.StateStopping: "Running", events.StateSucceeded: "Completed",
}

type volcanoProgress struct {
	progress
	Conditions []condition `json:"conditions"`
}

func volcanoStatus(s *reading, o *unstructured.Unstructured, g *gang.Record) *Status {
	state := s.state(g)
	status := volcanoProgress{progress: s.progress(cmp.Or(volcanoPhases[state], "Pending"))}
	if state == events.StateFailed && s.live() == 0 { // Volcano has no phase for failure
		status.Phase = "Completed"
	}
	if status.Phase == "Running" || status.Phase == "Completed" {
		status.Conditions = []condition{{Type: "Scheduled", Status: "True", Reason: "Scheduled"}}
	} else if reason, message := s.whyWaiting(g); reason != "" {
		status.Conditions = []condition{{Type: "Unschedulable", Status: "True", Reason: reason, Message: message}}
	}
	return patch(o, status)
}
