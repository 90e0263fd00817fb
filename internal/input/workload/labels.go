package workload

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The labels in which controllers number their Pods. Each may be an annotation instead.
const (
	CompletionIndexLabel  = "batch.kubernetes.io/job-completion-index"
	WorkerIndexLabel      = leaderWorkerSetPrefix + "worker-index"
	PodIndexLabel         = "apps.kubernetes.io/pod-index"
	ReplicaIndexLabel     = "training.kubeflow.org/replica-index"
	VolcanoTaskIndexLabel = "volcano.sh/task-index"
)

// The labels in which controllers name the roles of their Pods. Volcano's may be an annotation instead.
const (
	VolcanoTaskLabel   = "volcano.sh/task-spec"
	ReplicatedJobLabel = jobSetPrefix + "replicatedjob-name"
	ReplicaTypeLabel   = "training.kubeflow.org/replica-type"
	JobRoleLabel       = "training.kubeflow.org/job-role"
	RayGroupLabel      = "ray.io/group"
)

// indexLabels are tried in order to find a Pod's index. The worker index comes before the pod-index,
// because the pod-index of a LeaderWorkerSet's leader is the index of its group.
var indexLabels = []string{WorkerIndexLabel, CompletionIndexLabel, VolcanoTaskIndexLabel, ReplicaIndexLabel, PodIndexLabel, KueueIndexLabel}

// roleLabels are tried in order to find the name of a Pod's role.
var roleLabels = []string{VolcanoTaskLabel, ReplicatedJobLabel, ReplicaTypeLabel, JobRoleLabel, RayGroupLabel, "spark-role"}

// perPodLabels differ between the Pods of one template. A role leaves them out, or each Pod would get a role of its own.
var perPodLabels = sets.New(indexLabels...).Insert(
	"statefulset.kubernetes.io/pod-name",
	subgroupIndexLabel,
	subgroupKeyLabel,
	"replica-index",
	"spark-exec-id",
	"ray.io/worker-group-replica-name",
	"ray.io/worker-group-replica-index",
	"ray.io/replica-host-index",
)

// workloadLabels are the labels that a controller gives to all of a workload's Pods, and that their affinities may select by.
// An expected Pod copies them from a waiting Pod.
var workloadLabels = []string{
	SetNameLabel,
	GroupIndexLabel,
	leaderWorkerSetPrefix + "group-key",
	jobSetPrefix + "jobset-name",
	jobSetPrefix + "jobset-uid",
	"training.kubeflow.org/job-name",
	kubeflowOperatorLabel,
}

// podIndex returns the number that a Pod's controller gave it, or "".
func podIndex(pod *corev1.Pod) string {
	for _, key := range indexLabels {
		if index := cmp.Or(pod.Labels[key], pod.Annotations[key]); index != "" {
			return index
		}
	}
	return ""
}

// roleName returns the name of a Pod's role, which is "worker" if no label names it.
func roleName(pod *corev1.Pod) string {
	if pod.Labels[WorkerIndexLabel] == "0" {
		return "leader"
	}
	if task := pod.Annotations[VolcanoTaskLabel]; task != "" {
		return task
	}
	for _, key := range roleLabels {
		if role := pod.Labels[key]; role != "" {
			return role
		}
	}
	return "worker"
}

// trimIndexSuffix removes the index that a controller appends to a name: "train-0" becomes "train". A name without "-" becomes "".
func trimIndexSuffix(name string) string { return name[:max(strings.LastIndex(name, "-"), 0)] }
