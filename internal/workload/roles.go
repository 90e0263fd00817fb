package workload

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/yamldoc"
)

// perPodLabels differ between the Pods of one template, and would give each a role of its own.
var perPodLabels = sets.New(indexKeys...).Insert(
	"statefulset.kubernetes.io/pod-name", leaderWorkerPrefix+"subgroup-index", leaderWorkerPrefix+"subgroup-key",
	"replica-index", "spark-exec-id",
)

// listPods puts the waiting Pods and their roles in the roster.
func (s *reading) listPods() {
	needs := make([]gang.Needs, len(s.Waiting))
	dropped := perPodLabels.Clone()
	for i, pod := range s.Waiting {
		needs[i] = gang.NeedsOf(pod)
		needs[i].Cluster, needs[i].Unsupported = s.Cluster.Name, cmp.Or(s.Objects.Obstacle(pod), needs[i].Unsupported)
		if p := s.Roster.Spec.Placeholder; p != nil && needs[i].Unsupported == "" {
			// The first and the last stand for a leader and its workers.
			needs[i].Unsupported = needs[i].BeyondSlurm(p, pod, s.Waiting[0], s.Waiting[len(s.Waiting)-1])
		}
		keepSelected(dropped, slices.Concat(needs[i].Affinity, needs[i].AntiAffinity))
	}

	roster, known, last := &s.Roster, map[string]int{}, 0
	for i, pod := range s.Waiting {
		// Neighbours are nearly always alike, and comparing is cheaper than encoding.
		if role := s.roleOf(pod, needs[i], dropped); i == 0 || !reflect.DeepEqual(&role, &roster.Roles[last]) {
			encoded, _ := json.Marshal(role) // a role with no template always encodes
			var ok bool
			if last, ok = known[string(encoded)]; !ok {
				last, known[string(encoded)] = len(roster.Roles), len(roster.Roles)
				s.addRole(role, pod)
			}
		}
		roster.Pods = append(roster.Pods, gang.Candidate{Pod: gang.Pod{Name: pod.Name, UID: string(pod.UID), Index: s.slot(pod)}, Role: last})
	}
}

func (s *reading) addRole(role gang.Role, pod *corev1.Pod) {
	s.Roster.Roles = append(s.Roster.Roles, role)
	if why := role.Needs.Unsupported; why != "" {
		s.Findings = append(s.Findings, Finding{Code: Unsupported, Pod: pod, Path: "spec", Message: why})
	}
}

// keepSelected spares the labels that the terms select by.
func keepSelected(dropped sets.Set[string], terms []gang.PodTerm) {
	for _, term := range terms {
		if term.Selector == nil {
			continue
		}
		for key := range term.Selector.MatchLabels {
			delete(dropped, key)
		}
		for _, expression := range term.Selector.MatchExpressions {
			delete(dropped, expression.Key)
		}
	}
}

func (s *reading) roleOf(pod *corev1.Pod, needs gang.Needs, dropped sets.Set[string]) gang.Role {
	role := gang.Role{Name: roleName(pod), Class: s.classOf(pod), Needs: needs, Namespace: pod.Namespace, Labels: make(map[string]string, len(pod.Labels))}
	for key, value := range pod.Labels {
		if !dropped.Has(key) {
			role.Labels[key] = value
		}
	}
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		role.TimeLimit = duration(*seconds)
	}
	return role
}

// slot is what a Pod's replacement will share with it. A PodGroup may span
// controllers and tasks, each of which counts from 0.
func (s *reading) slot(pod *corev1.Pod) string {
	index := indexOf(pod)
	if index == "" || s.kind.owns != nil {
		return index
	}
	return controller(pod).Name + "/" + roleName(pod) + "/" + index
}

func duration(seconds int64) time.Duration {
	return time.Duration(min(max(seconds, 0), int64(yamldoc.MaxDuration/time.Second))) * time.Second
}
