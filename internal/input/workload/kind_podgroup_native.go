package workload

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// nativePodGroupKind is Kubernetes' own PodGroup. It has a copy of everything in its Workload's template,
// so the Workload is never read. If a Job controls the PodGroup, the Pods belong to the Job's workload.
var nativePodGroupKind = &kind{
	apiVersion:       "scheduling.k8s.io/v1beta1",
	name:             "PodGroup",
	resource:         "podgroups",
	podLink:          linkByGroupName,
	read:             readNativePodGroup,
	olderAPIVersions: []string{"scheduling.k8s.io/v1alpha3"},
	nameFromPod:      nativeGroupName,
	parentKinds:      []string{"Job"},
	mayBeInComposite: true,
	asksForNoGang:    nativeGroupAsksForNoGang,
	remedyIfMissing:  "create it",
	status:           nativeGroupStatus(schedulingv1alpha3.PodGroupInitiallyScheduled),
}

// nativeGroup is a PodGroup or a CompositePodGroup of scheduling.k8s.io.
type nativeGroup struct {
	Spec   schedulingSpec        `json:"spec"`
	Status nativeGroupConditions `json:"status"`
}

type nativeGroupConditions struct {
	Conditions []metav1.Condition `json:"conditions"`
}

// NativeGroupKey returns the key of the scheduling.k8s.io PodGroup with that name.
func NativeGroupKey(namespace, name string) Key { return nativePodGroupKind.key(namespace, name) }

// nativeGroupName returns the name of the PodGroup that a Pod names in its spec, or "".
func nativeGroupName(pod *corev1.Pod) string {
	if pod.Spec.SchedulingGroup == nil {
		return ""
	}
	return ptr.Deref(pod.Spec.SchedulingGroup.PodGroupName, "")
}

func nativeGroupAsksForNoGang(o *unstructured.Unstructured) bool {
	return isUnconstrainedBasic(o, "spec")
}

func readNativePodGroup(b *builder) {
	group, ok := decode[nativeGroup](b, b.object)
	if !ok {
		return
	}
	b.applyScheduling(group.Spec, "spec")
	b.readGroupMinimum(group.Spec.Policy.Gang.MinCount, "spec.schedulingPolicy.gang.minCount")
	place := b.readAncestors()
	b.policy.inComposite = map[string]placeInComposite{b.workload.Name: place}
}

// nativeGroupStatus returns a status function that keeps the two conditions that are a scheduler's, and leaves any others alone.
// The type of the "initially scheduled" condition differs between a PodGroup and a CompositePodGroup.
func nativeGroupStatus(scheduledType string) statusFunc {
	return func(b *builder, o *unstructured.Unstructured, record *gang.Record) *Status {
		group, ok := decode[nativeGroup](b, o)
		if !ok {
			return nil
		}
		conditions := group.Status.Conditions
		var wanted []metav1.Condition
		if !meta.IsStatusConditionTrue(conditions, scheduledType) { // once true, it stays true
			wanted = b.scheduledCondition(scheduledType, o, record)
		}
		wanted = append(wanted, b.disruptionCondition(conditions, record)...)
		return conditionsPatch(o, conditions, wanted)
	}
}

// scheduledCondition returns the "initially scheduled" condition, or nothing while there is nothing to say.
func (b *builder) scheduledCondition(conditionType string, o *unstructured.Unstructured, record *gang.Record) []metav1.Condition {
	recordAgrees := record.State == "" || len(record.Bound) > 0
	if recordAgrees && b.anyBoundPod(o) != nil {
		return []metav1.Condition{{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Scheduled", Message: "its minimum is bound"}}
	}
	gangReason, message := b.whyWaiting(record)
	if gangReason == "" {
		return nil
	}
	reason := schedulingv1alpha3.PodGroupReasonUnschedulable
	if gangReason == reasonInvalid || gangReason == string(events.ReasonStartFailed) {
		reason = schedulingv1alpha3.PodGroupReasonSchedulerError
	}
	return []metav1.Condition{{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: message}}
}

// disruptionCondition returns the DisruptionTarget condition, or nothing if the current conditions need no change.
// The preemption of a lone Pod is not that of its whole group.
func (b *builder) disruptionCondition(current []metav1.Condition, record *gang.Record) []metav1.Condition {
	const (
		conditionType = schedulingv1alpha3.DisruptionTarget
		preempted     = schedulingv1alpha3.PodGroupReasonPreemptionByScheduler
	)
	if record.Reason == events.ReasonPreempted && b.kind != podKind {
		return []metav1.Condition{{Type: conditionType, Status: metav1.ConditionTrue, Reason: preempted, Message: record.Message}}
	}
	previous := meta.FindStatusCondition(current, conditionType)
	if previous != nil && previous.Reason == preempted && record.FullyBound() {
		const message = "it has been placed again"
		return []metav1.Condition{{Type: conditionType, Status: metav1.ConditionFalse, Reason: "Scheduled", Message: message}}
	}
	return nil
}

// conditionsPatch returns the patch that sets the wanted conditions among an object's conditions, or nil if that changes nothing.
func conditionsPatch(o *unstructured.Unstructured, conditions, wanted []metav1.Condition) *Status {
	anyChanged := false
	for _, c := range wanted {
		c.ObservedGeneration = o.GetGeneration()
		changed := meta.SetStatusCondition(&conditions, c)
		anyChanged = anyChanged || changed
	}
	if !anyChanged {
		return nil
	}
	var body struct {
		Metadata metav1.ObjectMeta     `json:"metadata"`
		Status   nativeGroupConditions `json:"status"`
	}
	// A merge patch replaces the whole list, so the patch must fail if another writer has changed the object.
	body.Metadata.ResourceVersion = o.GetResourceVersion()
	body.Status.Conditions = conditions
	patch, _ := json.Marshal(body) // text and times always encode
	return &Status{Resource: ResourceOf(o), Name: o.GetName(), Subresources: []string{"status"}, Patch: patch}
}
