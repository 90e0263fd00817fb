package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// schedulingSpec has the fields that Kubernetes' PodGroup and CompositePodGroup share with the spec.scheduling of a Job.
type schedulingSpec struct {
	Policy struct {
		Basic *struct{} `json:"basic"`
		Gang  struct {
			MinCount      int `json:"minCount"`
			MinGroupCount int `json:"minGroupCount"`
		} `json:"gang"`
	} `json:"schedulingPolicy"`
	Constraints struct {
		Topology []struct {
			Key string `json:"key"`
		} `json:"topology"`
	} `json:"schedulingConstraints"`
	Disruption struct {
		All *struct{} `json:"all"`
	} `json:"disruptionMode"`
	PriorityClassName string                  `json:"priorityClassName"`
	Priority          *int32                  `json:"priority"`
	PreemptionPolicy  corev1.PreemptionPolicy `json:"preemptionPolicy"`
}

// topologyKey returns the node label of the topology constraint, or "".
func (s schedulingSpec) topologyKey() string {
	if len(s.Constraints.Topology) == 0 {
		return ""
	}
	return s.Constraints.Topology[0].Key
}

// isUnconstrainedBasic reports whether the [schedulingSpec] at a path asks nothing of its Pods as a group: it has the basic policy,
// no topology constraint, and no disruption mode "all". It runs for each change to a Pod, which is too often to decode the object.
func isUnconstrainedBasic(o *unstructured.Unstructured, path ...string) bool {
	field := func(names ...string) any {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, slices.Concat(path, names)...)
		return value
	}
	topology, _ := field("schedulingConstraints", "topology").([]any)
	return field("schedulingPolicy", "basic") != nil && len(topology) == 0 && field("disruptionMode", "all") == nil
}

// applyScheduling applies everything in the [schedulingSpec] at a path except its minimum.
func (b *builder) applyScheduling(scheduling schedulingSpec, path string) {
	b.applyPriority(scheduling)
	b.Roster.Spec.PreemptedWhole = scheduling.Disruption.All != nil
	b.policy.anyPodsWillDo = true
	b.policy.requiredTopology = scheduling.topologyKey()
	if b.policy.requiredTopology != "" {
		b.requireNativePool(path+".schedulingConstraints", "a topology constraint")
	}
}

// applyPriority applies the priority and the preemption policy of a [schedulingSpec].
func (b *builder) applyPriority(scheduling schedulingSpec) {
	if scheduling.PreemptionPolicy == corev1.PreemptNever {
		b.Roster.Spec.Preempts = model.PreemptNone
	}
	class, _ := b.Config.Class(scheduling.PriorityClassName)
	if scheduling.Priority != nil { // admission has copied the value of the cluster's PriorityClass
		class.Value = *scheduling.Priority
	}
	b.policy.class = class
}
