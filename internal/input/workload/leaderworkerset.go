package workload

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// The labels and annotations that a LeaderWorkerSet gives its Pods, besides [WorkerIndex].
const (
	SetName    = leaderWorkerPrefix + "name"
	GroupIndex = leaderWorkerPrefix + "group-index"
	GroupSize  = leaderWorkerPrefix + "size"

	leaderWorkerPrefix = "leaderworkerset.sigs.k8s.io/"
)

// leaderWorkerSetKind makes a gang of each group. A group that is made again keeps
// its names and labels, so it goes by its leader's UID.
var leaderWorkerSetKind = &kind{
	apiVersion: "leaderworkerset.x-k8s.io/v1", name: "LeaderWorkerSet", resource: "leaderworkersets", byPod: true,
	claim: leaderName, read: readGroup, objectName: setName, workloadNames: groupNames, owns: inGroup,
	advice: "; if it is in a PodGroup, put its workers there too",
}

type leaderWorkerSet struct {
	Spec struct {
		Replicas      *int   `json:"replicas"`
		StartupPolicy string `json:"startupPolicy"`
		Group         struct {
			Size   int `json:"size"`
			Worker struct {
				Spec struct {
					SchedulerName string `json:"schedulerName"`
				} `json:"spec"`
			} `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

func leaderName(pod *corev1.Pod) string {
	set, group := pod.Labels[SetName], pod.Labels[GroupIndex]
	if set == "" || group == "" {
		return ""
	}
	return set + "-" + group
}

func setName(leader string) string { return leader[:max(strings.LastIndex(leader, "-"), 0)] }

// groupNames counts by the status too, which covers a surge and groups that are leaving.
func groupNames(set *unstructured.Unstructured) (names []string) {
	wanted, _, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	present, _, _ := unstructured.NestedInt64(set.Object, "status", "replicas")
	for i := range min(max(wanted, present, 1), model.MaxSize) {
		names = append(names, set.GetName()+"-"+strconv.FormatInt(i, 10))
	}
	return names
}

// inGroup gives the workers that are older than the present leader to its predecessor.
func inGroup(s *reading, pod *corev1.Pod) bool {
	if s.definer == nil {
		return true
	}
	older := pod.CreationTimestamp.Time.Before(s.definer.GetCreationTimestamp().Time)
	return older != s.current()
}

func readGroup(s *reading) {
	var set leaderWorkerSet
	known := s.decode(&set)
	s.Roster.Spec.JobSet, s.MinPath = setName(s.workload.Name), "spec.leaderWorkerTemplate.size"
	s.Roster.Min = max(set.Spec.Group.Size, 1)
	index, err := strconv.Atoi(strings.TrimPrefix(s.workload.Name, s.Roster.Spec.JobSet+"-"))
	s.Roster.WillBeRecreated = known && err == nil && s.object.GetDeletionTimestamp() == nil && index < ptr.Deref(set.Spec.Replicas, 1)
	if len(s.all) == 0 {
		return
	}
	// In a rollout, a group keeps the size that it was made with.
	leader := first(s.all)
	if size, err := strconv.Atoi(leader.Annotations[GroupSize]); err == nil && size > 0 {
		s.Roster.Min = size
	}

	s.readExclusive(leader)
	if set.Spec.StartupPolicy == "LeaderReady" && s.Roster.Min > 1 && leader.Spec.NodeName == "" {
		s.obstruct(Finding{Code: NeverComplete, Path: "spec.startupPolicy"},
			"startupPolicy: LeaderReady makes no worker until the leader runs, so the gang can never be complete; use LeaderCreated")
	}
	// Once there are workers they speak for themselves, since a webhook may change them.
	if !known || len(s.all) > 1 || !s.short() {
		return
	}
	if name := set.Spec.Group.Worker.Spec.SchedulerName; !s.ours(name) {
		s.otherScheduler(Finding{Path: workerTemplate + ".spec.schedulerName"}, "the workerTemplate", name)
	} else if s.pool.Slurm != nil && len(s.Waiting) > 0 {
		s.compareTemplates()
	}
}

const workerTemplate = "spec.leaderWorkerTemplate.workerTemplate"

// compareTemplates leaves a template's own faults to its Pods, in which a LimitRange may have mended them.
func (s *reading) compareTemplates() {
	var set struct {
		Spec struct {
			Group struct {
				Leader *corev1.Pod `json:"leaderTemplate"`
				Worker corev1.Pod  `json:"workerTemplate"`
			} `json:"leaderWorkerTemplate"`
		} `json:"spec"`
	}
	group := &set.Spec.Group
	if !s.decode(&set) || group.Leader == nil {
		return
	}
	group.Leader.Namespace, group.Worker.Namespace = s.workload.Namespace, s.workload.Namespace
	leader, worker := s.readPod(group.Leader), s.readPod(&group.Worker)
	if why := jobfile.Mismatch(worker.Spec.Placeholder, leader.Spec.Placeholder, "the leaderTemplate"); why != "" && len(leader.Errors)+len(worker.Errors) == 0 {
		s.fault(Finding{Path: workerTemplate}, "%s", why)
	}
}
