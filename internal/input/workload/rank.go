package workload

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The labels, or annotations, in which controllers number their Pods.
const (
	CompletionIndex = "batch.kubernetes.io/job-completion-index"
	WorkerIndex     = leaderWorkerPrefix + "worker-index"
	PodIndex        = "apps.kubernetes.io/pod-index"
	ReplicaIndex    = "training.kubeflow.org/replica-index"
)

// The labels in which controllers name their Pods' roles. Volcano's may be an annotation.
const (
	VolcanoTask   = "volcano.sh/task-spec"
	ReplicatedJob = jobSetPrefix + "replicatedjob-name"
	ReplicaType   = "training.kubeflow.org/replica-type"
	JobRole       = "training.kubeflow.org/job-role"
	RayGroup      = "ray.io/group"
)

// indexKeys has the worker index first, since a leader's pod-index is that of its group.
var indexKeys = []string{WorkerIndex, CompletionIndex, "volcano.sh/task-index", ReplicaIndex, PodIndex}

func indexOf(pod *corev1.Pod) string {
	for _, key := range indexKeys {
		if index := cmp.Or(pod.Labels[key], pod.Annotations[key]); index != "" {
			return index
		}
	}
	return ""
}

func sortByRank(pods []*corev1.Pod) {
	type ranked struct {
		index int
		*corev1.Pod
	}
	list := make([]ranked, len(pods))
	for i, pod := range pods {
		list[i] = ranked{math.MaxInt, pod}
		if index, err := strconv.Atoi(indexOf(pod)); err == nil {
			list[i].index = index
		}
	}
	slices.SortFunc(list, func(a, b ranked) int {
		if a.index != b.index {
			return cmp.Compare(a.index, b.index)
		}
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := range list {
		pods[i] = list[i].Pod
	}
}

func roleName(pod *corev1.Pod) string {
	if pod.Labels[WorkerIndex] == "0" {
		return "leader"
	}
	labels := pod.Labels
	return cmp.Or(pod.Annotations[VolcanoTask], labels[VolcanoTask], labels[ReplicatedJob], labels[ReplicaType], labels[JobRole],
		labels[RayGroup], labels["spark-role"], "worker")
}

// quorum is how many Pods of a role a gang needs.
type quorum struct {
	role string
	min  int
}

// inRoleOrder ranks the waiting Pods role by role.
func (s *reading) inRoleOrder(quorums []quorum) {
	order := map[string]int{}
	for i, q := range quorums {
		order[q.role] = i - len(quorums) // a role that is not listed goes last
	}
	slices.SortStableFunc(s.Waiting, func(a, b *corev1.Pod) int { return cmp.Compare(order[roleName(a)], order[roleName(b)]) })
}

// neededFirst moves the Pods that the quorums need to the front, and counts each role's.
func (s *reading) neededFirst(quorums []quorum) (present map[string]int) {
	present, minimums := map[string]int{}, map[string]int{}
	for _, q := range quorums {
		minimums[q.role] = q.min
	}
	for _, pod := range slices.Concat(s.bound, s.succeededPeers(), s.expected) {
		present[roleName(pod)]++
	}
	var needed, rest []*corev1.Pod
	for _, pod := range s.Waiting {
		role := roleName(pod)
		present[role]++
		if present[role] <= minimums[role] {
			needed = append(needed, pod)
		} else {
			rest = append(rest, pod)
		}
	}
	s.Waiting = slices.Concat(needed, rest)
	return present
}

// needRoles follows the minimum. It keeps one role's surplus from making up for another's lack.
func (s *reading) needRoles(quorums []quorum) {
	s.inRoleOrder(quorums)
	present := s.neededFirst(quorums)
	for _, q := range quorums {
		if present[q.role] < q.min && len(s.Waiting)+len(s.expected) >= s.Roster.Min && len(s.bound)+len(s.succeeded) == 0 {
			s.obstruct(Finding{Code: MembersMissing, Path: s.MinPath}, "%s has %d of its %d Pods", q.role, present[q.role], q.min)
		}
	}
}
