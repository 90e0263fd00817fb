package workload

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// sortByRank sorts Pods by index, then from oldest to newest, and then by name. Pods without an index come last.
func sortByRank(pods []*corev1.Pod) {
	type indexedPod struct {
		*corev1.Pod
		index int
	}
	indexed := make([]indexedPod, len(pods))
	for i, pod := range pods {
		index, err := strconv.Atoi(podIndex(pod))
		if err != nil {
			index = math.MaxInt
		}
		indexed[i] = indexedPod{Pod: pod, index: index}
	}
	slices.SortFunc(indexed, func(a, b indexedPod) int {
		if a.index != b.index {
			return cmp.Compare(a.index, b.index)
		}
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := range indexed {
		pods[i] = indexed[i].Pod
	}
}

// sortByRole sorts the waiting Pods into the order of the roles, and keeps their order within a role.
// The Pods of a role that is not listed come last.
func (b *builder) sortByRole(roles []string) {
	position := map[string]int{}
	for i, role := range roles {
		position[role] = i - len(roles) // negative, so that the 0 of an unlisted role sorts after it
	}
	slices.SortStableFunc(b.Waiting, func(x, y *corev1.Pod) int { return cmp.Compare(position[roleName(x)], position[roleName(y)]) })
}

// roleMinimum is the number of Pods of one role that a gang needs.
type roleMinimum struct {
	role string
	min  int
}

// moveNeededPodsFirst moves the waiting Pods that the minimums need before the extras. roleOf says which minimum a Pod counts towards.
// It returns the number of Pods in each role, including the bound, succeeded and expected ones.
func (b *builder) moveNeededPodsFirst(minimums []roleMinimum, roleOf func(*corev1.Pod) string) map[string]int {
	minimumOf := map[string]int{}
	for _, minimum := range minimums {
		minimumOf[minimum.role] = minimum.min
	}
	present := map[string]int{}
	for _, pod := range slices.Concat(b.pods.bound, b.succeededSiblings(), b.pods.expected) {
		present[roleOf(pod)]++
	}
	var needed, extras []*corev1.Pod
	for _, pod := range b.Waiting {
		role := roleOf(pod)
		present[role]++
		if present[role] <= minimumOf[role] {
			needed = append(needed, pod)
		} else {
			extras = append(extras, pod)
		}
	}
	b.Waiting = slices.Concat(needed, extras)
	return present
}

// requireRoles ranks the waiting Pods by role, and keeps the extras of one role from making up for the missing Pods of another.
// For example, 2 workers must not start a gang that needs 1 master and 1 worker. Roster.Min must be set before the call.
func (b *builder) requireRoles(minimums []roleMinimum) {
	var roles []string
	for _, minimum := range minimums {
		roles = append(roles, minimum.role)
	}
	b.sortByRole(roles)
	b.requireMinimums(minimums, roleName)
}

// requireMinimums is requireRoles for any division of the Pods. It keeps their order, apart from moving the extras last.
func (b *builder) requireMinimums(minimums []roleMinimum, roleOf func(*corev1.Pod) string) {
	present := b.moveNeededPodsFirst(minimums, roleOf)

	hasEnoughInTotal := len(b.Waiting)+len(b.pods.expected) >= b.Roster.Min
	hasStarted := len(b.pods.bound)+len(b.pods.succeeded) > 0
	if !hasEnoughInTotal || hasStarted {
		return
	}
	for _, minimum := range minimums {
		if count := present[minimum.role]; count < minimum.min {
			b.addObstacle(Finding{Code: MembersMissing, Path: b.MinPath}, "%s has %d of its %d Pods", minimum.role, count, minimum.min)
		}
	}
}
