package workload

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// listPods puts the waiting Pods, the expected Pods and their roles in the roster.
func (b *builder) listPods() {
	if len(b.Waiting) == 0 {
		return
	}
	pods := slices.Concat(b.Waiting, b.pods.expected)
	roleIndexes := b.listRoles(pods)
	for i, pod := range pods {
		entry := gang.RosterPod{
			Pod:  gang.Pod{Name: pod.Name, UID: string(pod.UID), Index: b.slotName(pod)},
			Role: roleIndexes[i],
		}
		if isExpected(pod) || pod.Spec.NodeName == "" {
			b.Roster.Pods = append(b.Roster.Pods, entry)
		} else {
			b.listStray(entry, pod.Spec.NodeName)
		}
	}
	b.moveExpectedBeforeExtras()
	b.listChoice(roleIndexes)
}

func isExpected(pod *corev1.Pod) bool { return pod.UID == "" }

func (b *builder) listStray(stray gang.RosterPod, nodeName string) {
	stray.Node = nodeName
	b.Roster.Strays = append(b.Roster.Strays, stray)
	if node := b.Objects.Node(nodeName); node != nil {
		b.Roster.Domain = node.Labels[b.Roster.Spec.Topology.Required]
	}
}

// moveExpectedBeforeExtras puts the expected Pods among the needed ones, however many Pods wait.
// With a minimum of 3, the waiting Pods a, b and c, and the expected Pod x, the order becomes a, b, x, c.
func (b *builder) moveExpectedBeforeExtras() {
	roster := &b.Roster
	waiting := len(b.Waiting) - len(roster.Strays)
	needed := max(roster.Min-roster.Done-len(b.pods.expected), 1)
	if needed >= waiting {
		return
	}
	extras, expected := roster.Pods[needed:waiting], roster.Pods[waiting:]
	roster.Pods = slices.Concat(roster.Pods[:needed], expected, extras)
}

// listRoles puts each distinct role of the Pods in the roster. It returns the index of each Pod's role there.
func (b *builder) listRoles(pods []*corev1.Pod) []int {
	roles := b.rolesOf(pods)
	indexes := make([]int, len(pods))
	indexByJSON := map[string]int{}
	for i, pod := range pods {
		// A Pod nearly always has the same role as the Pod before it, and comparing is cheaper than encoding.
		if i > 0 && reflect.DeepEqual(&roles[i], &roles[i-1]) {
			indexes[i] = indexes[i-1]
			continue
		}
		encoded, _ := json.Marshal(roles[i]) // a role with no template always encodes
		index, listed := indexByJSON[string(encoded)]
		if !listed {
			index = len(b.Roster.Roles)
			indexByJSON[string(encoded)] = index
			b.addRole(roles[i], pod)
		}
		indexes[i] = index
	}
	return indexes
}

func (b *builder) addRole(role model.Role, firstPod *corev1.Pod) {
	b.Roster.Roles = append(b.Roster.Roles, role)
	if why := role.Needs.Unsupported; why != "" && !isExpected(firstPod) {
		b.addFinding(Finding{Code: Unsupported, Pod: firstPod, Path: "spec", Message: why})
	}
}

// rolesOf returns a role for each Pod.
func (b *builder) rolesOf(pods []*corev1.Pod) []model.Role {
	// For Slurm's rules, the first Pod stands for a leader and the last for its workers.
	leader, worker := pods[0], pods[len(pods)-1]
	placeholder := b.Roster.Spec.Placeholder
	roles := make([]model.Role, len(pods))
	for i, pod := range pods {
		roles[i] = b.roleOf(pod)
		if needs := &roles[i].Needs; placeholder != nil && needs.Unsupported == "" {
			needs.Unsupported = needs.UnsupportedOnSlurm(placeholder, pod, leader, worker)
		}
	}
	omitted := unselectedPerPodLabels(roles)
	for i, pod := range pods {
		roles[i].Labels = labelsWithout(pod.Labels, omitted)
	}
	b.Objects.ReadClaims(pods, roles)
	return roles
}

// roleOf returns the role of a Pod, without its labels and its claims.
func (b *builder) roleOf(pod *corev1.Pod) model.Role {
	role := model.Role{
		Name:      roleName(pod),
		Class:     b.classOf(pod),
		Needs:     model.NeedsOf(pod),
		Namespace: pod.Namespace,
	}
	role.Needs.Cluster = b.Cluster.Name
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		role.TimeLimit = boundedDuration(*seconds)
	}
	b.constrainRole(&role, pod)
	return role
}

// unselectedPerPodLabels returns the perPodLabels that no affinity or spread constraint of the roles selects by.
func unselectedPerPodLabels(roles []model.Role) sets.Set[string] {
	labels := perPodLabels.Clone()
	for i := range roles {
		needs := &roles[i].Needs
		for _, term := range slices.Concat(needs.Affinity, needs.AntiAffinity) {
			labels.Delete(selectedLabels(term)...)
		}
		for _, spread := range needs.Spread {
			labels.Delete(selectedLabels(spread.PodTerm)...)
		}
	}
	return labels
}

func labelsWithout(labels map[string]string, omitted sets.Set[string]) map[string]string {
	kept := make(map[string]string, len(labels))
	for key, value := range labels {
		if !omitted.Has(key) {
			kept[key] = value
		}
	}
	return kept
}

// selectedLabels returns the keys of the labels that a term selects by.
func selectedLabels(term model.PodTerm) []string {
	if term.Selector == nil {
		return nil
	}
	var keys []string
	for _, expression := range term.Selector.MatchExpressions {
		keys = append(keys, expression.Key)
	}
	return slices.AppendSeq(keys, maps.Keys(term.Selector.MatchLabels))
}

// slotName returns a name that the Pod's replacement will have too, or "" if the Pod has no index.
// A gang may span several controllers and roles, each of which counts its Pods from 0.
func (b *builder) slotName(pod *corev1.Pod) string {
	index := podIndex(pod)
	if index == "" || b.kind.indexesAreUnique {
		return index
	}
	return controllerOf(pod).Name + "/" + roleName(pod) + "/" + index
}

// boundedDuration converts seconds to a duration between 0 and the longest that a job file may give.
func boundedDuration(seconds int64) time.Duration {
	const maxSeconds = int64(yamldoc.MaxDuration / time.Second)
	return time.Duration(min(max(seconds, 0), maxSeconds)) * time.Second
}
