package workload

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

const podGroupLabel = "scheduling.x-k8s.io/pod-group"

// podGroupKind is scheduler-plugins' PodGroup: one gang, over any controllers.
var podGroupKind = &kind{
	apiVersion: "scheduling.x-k8s.io/v1alpha1", name: "PodGroup", resource: "podgroups",
	claim: func(pod *corev1.Pod) string { return pod.Labels[podGroupLabel] },
	read:  readPodGroup, status: podGroupStatus,
	advice: "; create it, or remove the label " + podGroupLabel + " from its Pods",
}

type podGroup struct {
	Spec struct {
		MinMember int `json:"minMember"`
		// The CRD has the first spelling, and some guides the second.
		ScheduleTimeout   int64 `json:"scheduleTimeoutSeconds"`
		SchedulingTimeout int64 `json:"schedulingTimeoutSeconds"`
	} `json:"spec"`
}

func (g podGroup) timeout() time.Duration {
	return duration(cmp.Or(g.Spec.ScheduleTimeout, g.Spec.SchedulingTimeout))
}

// readPodGroup reads what Volcano's PodGroup has too.
func readPodGroup(s *reading) {
	var group, applied podGroup
	if !s.decode(&group) {
		return
	}
	s.readGroupOf(group.Spec.MinMember, "spec.minMember")
	s.Roster.Spec.ScheduleTimeout = group.timeout()
	// The API server prunes a field that the CRD lacks, but kubectl keeps a copy of what it sent.
	if group.timeout() == 0 && json.Unmarshal([]byte(s.annotation(corev1.LastAppliedConfigAnnotation)), &applied) == nil {
		s.Roster.Spec.ScheduleTimeout = applied.timeout()
	}
}

var podGroupPhases = map[events.State]string{
	events.StatePlaced: "Scheduling", events.StateBinding: "Scheduling", events.StateRunning: "Running", events.StateStopping: "Running",
	events.StateSucceeded: "Finished", events.StateFailed: "Failed",
}

func podGroupStatus(s *reading, o *unstructured.Unstructured, g *gang.Record) *Status {
	return patch(o, s.progress(cmp.Or(podGroupPhases[s.state(g)], "Pending")), "status")
}
