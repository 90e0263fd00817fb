package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// podChoice is a [model.Choice] whose Pods have no roles yet.
type podChoice struct {
	min    int
	groups []podChoice
	pods   []*corev1.Pod
}

func (c podChoice) hasSurplus() bool {
	return len(c.groups)+len(c.pods) > c.min || slices.ContainsFunc(c.groups, podChoice.hasSurplus)
}

func (c podChoice) withRoles(roleOf map[*corev1.Pod]int) model.Choice {
	choice := model.Choice{Min: c.min}
	for _, group := range c.groups {
		choice.Groups = append(choice.Groups, group.withRoles(roleOf))
	}
	position := map[int]int{}
	for _, pod := range c.pods {
		role := roleOf[pod]
		if _, listed := position[role]; !listed {
			position[role] = len(choice.Pods)
			choice.Pods = append(choice.Pods, model.RoleCount{Role: role})
		}
		choice.Pods[position[role]].Count++
	}
	return choice
}

// listChoice tells the engine which Pods may make up the minimum, if that can make a difference. It is given each waiting Pod's role.
// Among Pods that are all alike it does only under a required topology or in a composite, where room should be left for the others.
func (b *builder) listChoice(roleIndexes []int) {
	roster, choice := &b.Roster, b.policy.choice
	if choice == nil && b.policy.anyPodsWillDo {
		choice = &podChoice{min: max(roster.Min-roster.Done, 1), pods: b.Waiting}
	}
	if choice == nil || !choice.hasSurplus() {
		return
	}
	matters := len(roster.Roles) > 1 || roster.Spec.Topology.Required != "" || roster.Roles[0].Composite != ""
	startsAfresh := len(b.pods.bound)+len(b.pods.expected)+len(roster.Strays) == 0
	engineCanChoose := b.pool.Slurm == nil && roster.Spec.Topology.Segment == 0 && len(roster.Roles) <= model.MaxChoiceRoles
	if !matters || !startsAfresh || !engineCanChoose {
		return
	}
	roleOf := make(map[*corev1.Pod]int, len(b.Waiting))
	for i, pod := range b.Waiting {
		roleOf[pod] = roleIndexes[i]
	}
	roster.Choice = new(choice.withRoles(roleOf))
}
