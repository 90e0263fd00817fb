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
)

// indexKeys has the worker index first, since a leader's pod-index is that of its group.
var indexKeys = []string{WorkerIndex, CompletionIndex, "volcano.sh/task-index", "training.kubeflow.org/replica-index", PodIndex}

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
	return cmp.Or(taskOf(pod), "worker")
}
