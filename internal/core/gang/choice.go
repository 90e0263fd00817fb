package gang

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// selectPods makes the Pods that a placement has chosen the needed ones, if the gang has a choice.
// It reports false, and changes nothing, if they are not a minimum.
func (s *step) selectPods(slots []Slot) bool {
	choice := s.Adoption.Choice
	if choice == nil {
		return true
	}
	counts := make([]int, len(s.Roles))
	for _, slot := range slots {
		if slot.Role < 0 || slot.Role >= len(counts) {
			return false
		}
		counts[slot.Role]++
	}
	selected, others := firstOfEachRole(s.Adoption.Pending, counts)
	if len(selected) != len(slots) || !choice.IsMetBy(counts) {
		return false
	}
	s.Roles = model.WithCounts(s.Roles, counts)
	s.Adoption.Pending = slices.Concat(selected, others)
	return true
}

// firstOfEachRole divides Pods into the first counts[role] of each role, and the others.
func firstOfEachRole(pods []RosterPod, counts []int) (first, others []RosterPod) {
	taken := map[int]int{}
	for _, pod := range pods {
		if pod.Role < len(counts) && taken[pod.Role] < counts[pod.Role] {
			taken[pod.Role]++
			first = append(first, pod)
		} else {
			others = append(others, pod)
		}
	}
	return first, others
}

// isComposite reports whether the gang's Pods are in several PodGroups, each of which has a minimum of its own.
func (r *Record) isComposite() bool {
	return slices.ContainsFunc(r.Roles, func(role model.Role) bool { return role.PodGroup != r.Roles[0].PodGroup })
}

// dropUnselectedGroups takes the Pods of a composite's other groups out of a placed gang. They would join it
// one by one, and must start whole, as gangs of their own. They stay only if they can make up for a lost group.
func (s *step) dropUnselectedGroups() {
	if !s.isComposite() || (s.FullyBound() && s.anyMember((*Member).isGap)) {
		return
	}
	selected := sets.New[string]()
	for rank := range s.Members {
		selected.Insert(s.Roles[s.Members[rank].Role].PodGroup)
	}
	s.Adoption.Pending = slices.DeleteFunc(s.Adoption.Pending, func(pod RosterPod) bool { return !selected.Has(s.Roles[pod.Role].PodGroup) })
}
