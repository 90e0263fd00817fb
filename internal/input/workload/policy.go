package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// policy is what a workload's objects ask of its gang, beyond what its Pods ask. The read function of a kind fills it in.
type policy struct {
	// queue, if set, replaces the namespace as the gang's default queue.
	queue string
	// class, if it has a name or a value, replaces the priority class of every Pod.
	class model.PriorityClass
	// requiredTopology is a node label whose value all of the gang's nodes must share.
	requiredTopology string
	// fixedDomains maps node labels to the values that the gang's nodes must have.
	fixedDomains map[string]string
	// groupsOf returns the groups that a Pod is in. The members of a group must share the value of a node label.
	groupsOf func(*corev1.Pod) []model.Group
	// groupAffinityLabel is a Pod label. The groups replace each affinity term that selects by it and has the same topology key.
	groupAffinityLabel string
	// anyPodsWillDo says that any of the waiting Pods may make up the minimum, and choice that some groups of them may.
	anyPodsWillDo bool
	choice        *podChoice
	// inComposite has what the roles of each PodGroup in a composite have from it, by the PodGroup's name.
	inComposite map[string]placeInComposite
	// runsToCompletion says that the Pods will end, whatever their restartPolicy.
	runsToCompletion bool
}

// applyRequiredTopology puts the policy's required topology in the spec, unless the Pods' annotations have asked for
// a required topology or for segments. In that case constrainRole puts it in the roles.
func (b *builder) applyRequiredTopology() {
	topology := &b.Roster.Spec.Topology
	if topology.Segment == 0 && b.pool.Slurm == nil {
		topology.Required = cmp.Or(topology.Required, b.policy.requiredTopology)
	}
}

// constrainRole adds the policy's rules to the role of a Pod.
func (b *builder) constrainRole(role *model.Role, pod *corev1.Pod) {
	if required := b.policy.requiredTopology; required != "" && required != b.Roster.Spec.Topology.Required {
		role.Groups = []model.Group{{Label: required}}
	}
	if b.policy.groupsOf != nil {
		role.Groups = append(role.Groups, b.policy.groupsOf(pod)...)
	}
	place := b.policy.inComposite[nativeGroupName(pod)]
	role.Groups = append(role.Groups, place.topology...)
	role.PreemptedWith = place.preemptedWith
	if place.root != "" {
		role.Composite = place.root
		role.PodGroup = nativeGroupName(pod)
	}
	role.Needs.Affinity = slices.DeleteFunc(role.Needs.Affinity, func(term model.PodTerm) bool {
		selectsOwnGroup := slices.Contains(selectedLabels(term), b.policy.groupAffinityLabel)
		hasSameTopology := func(group model.Group) bool { return group.Label == term.TopologyKey }
		return selectsOwnGroup && slices.ContainsFunc(role.Groups, hasSameTopology)
	})
	for _, label := range slices.Sorted(maps.Keys(b.policy.fixedDomains)) {
		keepToDomain(&role.Needs, label, b.policy.fixedDomains[label])
	}
}

func keepToDomain(needs *model.Needs, label, value string) {
	if own, selects := needs.NodeSelector[label]; selects && own != value {
		needs.Unsupported = fmt.Sprintf("its composite runs in %s=%s, but its nodeSelector asks for %s", label, value, own)
	}
	selector := map[string]string{label: value}
	maps.Copy(selector, needs.NodeSelector)
	needs.NodeSelector = selector
}
