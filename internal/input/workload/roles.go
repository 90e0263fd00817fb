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

// perPodLabels differ between the Pods of one template, and would give each a role of its own.
var perPodLabels = sets.New(indexKeys...).Insert(
	"statefulset.kubernetes.io/pod-name", subgroupIndex, subgroupKey,
	"replica-index", "spark-exec-id", "ray.io/worker-group-replica-name", "ray.io/worker-group-replica-index", "ray.io/replica-host-index",
)

// listPods puts the waiting and the expected Pods, and their roles, in the roster.
func (s *reading) listPods() {
	if len(s.Waiting) == 0 {
		return
	}
	pods := slices.Concat(s.Waiting, s.expected)
	roles := s.rolesOf(pods)
	roster, known, last := &s.Roster, map[string]int{}, 0
	for i, pod := range pods {
		// Neighbours are nearly always alike, and comparing is cheaper than encoding.
		if i == 0 || !reflect.DeepEqual(&roles[i], &roster.Roles[last]) {
			encoded, _ := json.Marshal(roles[i]) // a role with no template always encodes
			var ok bool
			last, ok = known[string(encoded)]
			if !ok {
				last, known[string(encoded)] = len(roster.Roles), len(roster.Roles)
				s.addRole(roles[i], pod)
			}
		}
		candidate := gang.RosterPod{Pod: gang.Pod{Name: pod.Name, UID: string(pod.UID), Index: s.slot(pod)}, Role: last}
		if pod.UID == "" || pod.Spec.NodeName == "" {
			roster.Pods = append(roster.Pods, candidate)
			continue
		}
		candidate.Node = pod.Spec.NodeName
		roster.Strays = append(roster.Strays, candidate)
		if node := s.Objects.Node(candidate.Node); node != nil {
			roster.Domain = node.Labels[roster.Spec.Topology.Required]
		}
	}
	// The expected are among the needed, whatever the surplus.
	if waiting, needed := len(s.Waiting)-len(roster.Strays), max(roster.Min-roster.Done-len(s.expected), 1); needed < waiting {
		roster.Pods = slices.Concat(roster.Pods[:needed], roster.Pods[waiting:], roster.Pods[needed:waiting])
	}
}

func (s *reading) rolesOf(pods []*corev1.Pod) []model.Role {
	roles, dropped := make([]model.Role, len(pods)), perPodLabels.Clone()
	for i, pod := range pods {
		role := &roles[i]
		*role = model.Role{Name: roleName(pod), Class: s.classOf(pod), Needs: model.NeedsOf(pod), Namespace: pod.Namespace}
		if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
			role.TimeLimit = duration(*seconds)
		}
		s.confine(role, pod)
		needs := &role.Needs
		needs.Cluster = s.Cluster.Name
		if p := s.Roster.Spec.Placeholder; p != nil && needs.Unsupported == "" {
			// The first and the last stand for a leader and its workers.
			needs.Unsupported = needs.UnsupportedOnSlurm(p, pod, pods[0], pods[len(pods)-1])
		}
		for _, term := range slices.Concat(needs.Affinity, needs.AntiAffinity) {
			dropped.Delete(selectedLabels(term)...)
		}
		for _, spread := range needs.Spread {
			dropped.Delete(selectedLabels(spread.PodTerm)...)
		}
	}
	for i, pod := range pods {
		roles[i].Labels = make(map[string]string, len(pod.Labels))
		for key, value := range pod.Labels {
			if !dropped.Has(key) {
				roles[i].Labels[key] = value
			}
		}
	}
	s.Objects.ReadClaims(pods, roles)
	return roles
}

func (s *reading) addRole(role model.Role, pod *corev1.Pod) {
	s.Roster.Roles = append(s.Roster.Roles, role)
	if why := role.Needs.Unsupported; why != "" && pod.UID != "" {
		s.Findings = append(s.Findings, Finding{Code: Unsupported, Pod: pod, Path: "spec", Message: why})
	}
}

// selectedLabels are those that a term selects by.
func selectedLabels(term model.PodTerm) (keys []string) {
	if term.Selector == nil {
		return nil
	}
	for _, expression := range term.Selector.MatchExpressions {
		keys = append(keys, expression.Key)
	}
	return slices.AppendSeq(keys, maps.Keys(term.Selector.MatchLabels))
}

// slot is what a Pod's replacement will share with it. A gang may span
// controllers and roles, each of which counts from 0.
func (s *reading) slot(pod *corev1.Pod) string {
	index := indexOf(pod)
	if index == "" || s.kind == jobKind || s.kind.byPod {
		return index
	}
	return controller(pod).Name + "/" + roleName(pod) + "/" + index
}

func duration(seconds int64) time.Duration {
	return time.Duration(min(max(seconds, 0), int64(yamldoc.MaxDuration/time.Second))) * time.Second
}
