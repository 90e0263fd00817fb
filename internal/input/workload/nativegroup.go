package workload

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// nativeGroupKind is Kubernetes' own PodGroup. It has a copy of all that its Workload's
// template says, so that is never read. One that a Job made for itself stands for the Job.
var nativeGroupKind = &kind{
	apiVersion: "scheduling.k8s.io/v1beta1", earlier: []string{"scheduling.k8s.io/v1alpha3"}, name: "PodGroup", resource: "podgroups",
	claim: groupName, read: readNativeGroup, partOf: []string{"Job"},
	loose:  func(o *unstructured.Unstructured) bool { return isLoose(o, "spec") },
	status: groupStatus(schedulingv1alpha3.PodGroupInitiallyScheduled),
	advice: "; create it",
}

type nativeGroup struct {
	Spec   scheduling      `json:"spec"`
	Status groupConditions `json:"status"`
}

type groupConditions struct {
	Conditions []metav1.Condition `json:"conditions"`
}

func groupName(pod *corev1.Pod) string {
	if pod.Spec.SchedulingGroup == nil {
		return ""
	}
	return ptr.Deref(pod.Spec.SchedulingGroup.PodGroupName, "")
}

// NativeGroup is the key of the scheduling.k8s.io PodGroup with that name.
func NativeGroup(namespace, name string) Key { return nativeGroupKind.key(namespace, name) }

func readNativeGroup(s *reading) {
	var group nativeGroup
	if s.decode(&group) {
		s.obey(group.Spec, "spec")
		s.readGroupOf(group.Spec.Policy.Gang.MinCount, "spec.schedulingPolicy.gang.minCount")
		s.joinTree()
	}
}

// groupStatus keeps the two conditions that are a scheduler's, and leaves any others.
func groupStatus(initiallyScheduled string) func(*reading, *unstructured.Unstructured, *gang.Record) *Status {
	return func(s *reading, o *unstructured.Unstructured, g *gang.Record) *Status {
		var group nativeGroup
		if !s.decodeOther(o, &group) {
			return nil
		}
		conditions, changed := &group.Status.Conditions, false
		set := func(kind string, status metav1.ConditionStatus, reason, message string) {
			changed = meta.SetStatusCondition(conditions, metav1.Condition{
				Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: o.GetGeneration(),
			}) || changed
		}
		bound := s.hasBound(o)
		switch reason, message := s.whyWaiting(g); {
		case meta.IsStatusConditionTrue(*conditions, initiallyScheduled): // it never goes back
		case bound && (g.State == "" || len(g.Bound) > 0):
			set(initiallyScheduled, metav1.ConditionTrue, "Scheduled", "its minimum is bound")
		case reason == "Invalid" || reason == string(events.ReasonStartFailed):
			set(initiallyScheduled, metav1.ConditionFalse, schedulingv1alpha3.PodGroupReasonSchedulerError, message)
		case reason != "":
			set(initiallyScheduled, metav1.ConditionFalse, schedulingv1alpha3.PodGroupReasonUnschedulable, message)
		}
		const disrupted = schedulingv1alpha3.DisruptionTarget
		if g.Reason == events.ReasonPreempted && s.kind != podKind {
			set(disrupted, metav1.ConditionTrue, schedulingv1alpha3.PodGroupReasonPreemptionByScheduler, g.Message)
		} else if was := meta.FindStatusCondition(*conditions, disrupted); g.FullyBound() && was != nil && was.Reason == schedulingv1alpha3.PodGroupReasonPreemptionByScheduler {
			set(disrupted, metav1.ConditionFalse, "Scheduled", "it has been placed again")
		}
		if !changed {
			return nil
		}
		// The list is replaced whole, so the patch must fail if another writer has changed it.
		data, _ := json.Marshal(struct { // text and times always encode
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   groupConditions   `json:"status"`
		}{metav1.ObjectMeta{ResourceVersion: o.GetResourceVersion()}, group.Status})
		return &Status{Resource: ResourceOf(o), Name: o.GetName(), Subresources: []string{"status"}, Patch: data}
	}
}

// hasBound reports whether any Pod of a group, or of its descendants, has been given a node.
func (r Reader) hasBound(o *unstructured.Unstructured) bool { return r.boundPod(o) != nil }

func (r Reader) boundPod(o *unstructured.Unstructured) *corev1.Pod {
	for _, group := range append(r.descendants(KeyOfObject(o), "", maxDepth), o) {
		bound := slices.DeleteFunc(slices.Clone(r.podsOf(group)), func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed
		})
		if len(bound) > 0 {
			return first(bound)
		}
	}
	return nil
}
