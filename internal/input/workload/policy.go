package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// scheduling is what scheduling.k8s.io's two sorts of group have in common with a Job's spec.scheduling.
type scheduling struct {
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

func (c scheduling) label() string {
	if len(c.Constraints.Topology) == 0 {
		return ""
	}
	return c.Constraints.Topology[0].Key
}

// isLoose reports whether the [scheduling] at a path ties its Pods together in no way. It is
// asked for each change to a Pod, which is too often to decode the object.
func isLoose(o *unstructured.Unstructured, path ...string) bool {
	field := func(names ...string) any {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, slices.Concat(path, names)...)
		return value
	}
	topology, _ := field("schedulingConstraints", "topology").([]any)
	return field("schedulingPolicy", "basic") != nil && len(topology) == 0 && field("disruptionMode", "all") == nil
}

// policy is what a workload's objects ask of its gang.
type policy struct {
	// class, if it has a name or a value, is that of every Pod.
	class model.PriorityClass
	// required is a label whose value the whole gang shares, and pinned has those whose values are settled.
	required string
	pinned   map[string]string
	// groups gives those that a Pod is in. They stand for its affinity to Pods that share its groupKey label.
	groups   func(*corev1.Pod) []model.Group
	groupKey string
	// finite says that its Pods will end, whatever their restartPolicy.
	finite bool
}

// obey takes up all but the minimum.
func (s *reading) obey(c scheduling, path string) {
	s.rank(c)
	s.Roster.Spec.PreemptedWhole = c.Disruption.All != nil
	s.required = c.label()
	if s.required != "" {
		s.nativeOnly(Finding{Path: path + ".schedulingConstraints"}, "a topology constraint")
	}
}

func (s *reading) rank(c scheduling) {
	if c.PreemptionPolicy == corev1.PreemptNever {
		s.Roster.Spec.Preempts = model.PreemptNone
	}
	configured, _ := s.Config.Class(c.PriorityClassName)
	// Admission gives a group its class's value.
	s.class = configured
	if c.Priority != nil {
		s.class.Value = *c.Priority
	}
	s.class.Name = c.PriorityClassName
}

// nativeOnly keeps the gang waiting if its pool is Slurm's.
func (s *reading) nativeOnly(at Finding, what string) {
	at.Code = Unsupported
	if s.pool.Slurm != nil {
		s.obstruct(at, "Slurm cannot honour %s; remove it, or use a native pool. The annotation %ssegment keeps Pods close", what, model.SunkPrefix)
	}
}

// confine adds the policy's topology rules to a Pod's role.
func (s *reading) confine(role *model.Role, pod *corev1.Pod) {
	if s.required != "" && s.Roster.Spec.Topology.Required != s.required {
		role.Groups = []model.Group{{Label: s.required}} // beside the rule that its annotations give
	}
	if s.groups != nil {
		role.Groups = append(role.Groups, s.groups(pod)...)
	}
	role.Needs.Affinity = slices.DeleteFunc(role.Needs.Affinity, func(term model.PodTerm) bool {
		return slices.Contains(selectedLabels(term), s.groupKey) &&
			slices.ContainsFunc(role.Groups, func(group model.Group) bool { return group.Label == term.TopologyKey })
	})
	for _, label := range slices.Sorted(maps.Keys(s.pinned)) {
		role.Needs.Access = append(role.Needs.Access, corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{s.pinned[label]}}},
		}}})
	}
}

// requireTopology follows the Pods' annotations.
func (s *reading) requireTopology() {
	if t := &s.Roster.Spec.Topology; t.Segment == 0 && s.pool.Slurm == nil {
		t.Required = cmp.Or(t.Required, s.required)
	}
}
