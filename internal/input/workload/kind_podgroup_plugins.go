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

// PluginsPodGroupLabel names a Pod's PodGroup of scheduler-plugins.
const PluginsPodGroupLabel = "scheduling.x-k8s.io/pod-group"

// pluginsPodGroupKind is the PodGroup of the scheduler-plugins project. It makes one gang of the Pods of any controllers.
var pluginsPodGroupKind = &kind{
	apiVersion:      "scheduling.x-k8s.io/v1alpha1",
	name:            "PodGroup",
	resource:        "podgroups",
	podLink:         linkByGroupName,
	read:            readPluginsPodGroup,
	nameFromPod:     func(pod *corev1.Pod) string { return pod.Labels[PluginsPodGroupLabel] },
	mayHaveMaker:    true,
	readSettings:    readScheduleTimeout,
	remedyIfMissing: "create it, or remove the label " + PluginsPodGroupLabel + " from its Pods",
	status:          pluginsPodGroupStatus,
}

type pluginsPodGroup struct {
	Spec struct {
		MinMember int `json:"minMember"`
		// The CRD has the first spelling, and some guides have the second.
		ScheduleTimeout   int64 `json:"scheduleTimeoutSeconds"`
		SchedulingTimeout int64 `json:"schedulingTimeoutSeconds"`
	} `json:"spec"`
}

func (g pluginsPodGroup) timeout() time.Duration {
	return boundedDuration(cmp.Or(g.Spec.ScheduleTimeout, g.Spec.SchedulingTimeout))
}

// readPluginsPodGroup also reads the fields that Volcano's PodGroup shares with this kind.
func readPluginsPodGroup(b *builder) {
	group, ok := decode[pluginsPodGroup](b, b.object)
	if !ok {
		return
	}
	b.kind.readSettings(b, b.object)
	b.readGroupMinimum(group.Spec.MinMember, "spec.minMember")
}

func readScheduleTimeout(b *builder, o *unstructured.Unstructured) {
	group, _ := decode[pluginsPodGroup](b, o)
	b.Roster.Spec.ScheduleTimeout = cmp.Or(group.timeout(), lastAppliedTimeout(o))
}

// lastAppliedTimeout returns the timeout in kubectl's copy of what it sent, or 0.
// That copy keeps the spelling that the CRD lacks, which the API server prunes from the spec.
func lastAppliedTimeout(o *unstructured.Unstructured) time.Duration {
	var applied pluginsPodGroup
	if err := json.Unmarshal([]byte(o.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied); err != nil {
		return 0
	}
	return applied.timeout()
}

// pluginsPhases maps a gang's state to the PodGroup's phase. Every other state is Pending.
var pluginsPhases = map[events.State]string{
	events.StatePlaced:    "Scheduling",
	events.StateBinding:   "Scheduling",
	events.StateRunning:   "Running",
	events.StateStopping:  "Running",
	events.StateSucceeded: "Finished",
	events.StateFailed:    "Failed",
}

// phaseAndCounts is the status of this kind, and part of the status of Volcano's PodGroup.
type phaseAndCounts struct {
	Phase     string `json:"phase"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
}

func (b *builder) phaseAndCounts(phase string) phaseAndCounts {
	return phaseAndCounts{Phase: phase, Running: b.pods.running, Succeeded: len(b.pods.succeeded), Failed: b.pods.failed}
}

func pluginsPodGroupStatus(b *builder, o *unstructured.Unstructured, record *gang.Record) *Status {
	phase := cmp.Or(pluginsPhases[b.gangState(record)], "Pending")
	return statusPatch(o, b.phaseAndCounts(phase), "status")
}
