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

// The labels and the annotation that a LeaderWorkerSet gives its Pods, besides [WorkerIndexLabel].
const (
	SetNameLabel        = leaderWorkerSetPrefix + "name"
	GroupIndexLabel     = leaderWorkerSetPrefix + "group-index"
	GroupSizeAnnotation = leaderWorkerSetPrefix + "size"
)

const (
	leaderWorkerSetPrefix = "leaderworkerset.sigs.k8s.io/"
	workerTemplatePath    = "spec.leaderWorkerTemplate.workerTemplate"
)

// leaderWorkerSetKind makes one gang of each group of a leader and its workers. A group that is created again
// keeps its names and labels, so the workload is identified by the UID of the leader.
var leaderWorkerSetKind = &kind{
	apiVersion:                   "leaderworkerset.x-k8s.io/v1",
	name:                         "LeaderWorkerSet",
	resource:                     "leaderworkersets",
	podLink:                      linkByLeaderPod,
	read:                         readLeaderWorkerGroup,
	nameFromPod:                  leaderNameOf,
	ownsPod:                      leaderOwnsPod,
	objectName:                   trimIndexSuffix,
	workloadNames:                leaderNames,
	indexesAreUnique:             true,
	displayName:                  "the leader of LeaderWorkerSet group",
	remedyIfMissing:              "if it is in a PodGroup, put its workers there too",
	otherSchedulerIsFaultOnSlurm: true,
}

// leaderWorkerSet leaves out most of the templates, which only a few cases need.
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

// leaderNameOf returns the name of the leader of a Pod's group, or "" if the Pod is in no group.
func leaderNameOf(pod *corev1.Pod) string {
	set, group := pod.Labels[SetNameLabel], pod.Labels[GroupIndexLabel]
	if set == "" || group == "" {
		return ""
	}
	return set + "-" + group
}

// leaderNames returns the name of each group's leader. It counts the replicas in the status too,
// which include the surge of a rollout and the groups that are being removed.
func leaderNames(set *unstructured.Unstructured) []string {
	wanted, _, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	present, _, _ := unstructured.NestedInt64(set.Object, "status", "replicas")
	var names []string
	for i := range min(max(wanted, present, 1), model.MaxSize) {
		names = append(names, set.GetName()+"-"+strconv.FormatInt(i, 10))
	}
	return names
}

// leaderOwnsPod gives the workers that are older than the current leader to the previous leader, and the rest to the current one.
func leaderOwnsPod(b *builder, pod *corev1.Pod) bool {
	if b.keyHolder == nil {
		return true
	}
	predatesLeader := pod.CreationTimestamp.Time.Before(b.keyHolder.GetCreationTimestamp().Time)
	if b.isCurrent() {
		return !predatesLeader
	}
	return predatesLeader
}

// readLeaderWorkerGroup goes on even without the LeaderWorkerSet, because the Pods carry the size of their group.
func readLeaderWorkerGroup(b *builder) {
	set, hasSet := decode[leaderWorkerSet](b, b.object)
	b.MinPath = "spec.leaderWorkerTemplate.size"
	b.Roster.Min = max(set.Spec.Group.Size, 1)
	b.Roster.Spec.JobSet = trimIndexSuffix(b.workload.Name)
	b.Roster.WillBeRecreated = hasSet && b.setWantsGroup(&set)
	if len(b.pods.all) == 0 {
		return
	}
	leader := firstByName(b.pods.all)
	// In a rollout, a group keeps the size that it was created with.
	if size, err := strconv.Atoi(leader.Annotations[GroupSizeAnnotation]); err == nil && size > 0 {
		b.Roster.Min = size
	}
	b.readExclusivePlacement(leader)
	if set.Spec.StartupPolicy == "LeaderReady" && b.Roster.Min > 1 && leader.Spec.NodeName == "" {
		b.addObstacle(Finding{Code: NeverComplete, Path: "spec.startupPolicy"},
			"startupPolicy: LeaderReady makes no worker until the leader runs, so the gang can never be complete; use LeaderCreated")
	}
	// Once workers exist, they are checked instead of their template, because a webhook may have changed them.
	if hasSet && len(b.pods.all) == 1 && b.hasTooFewPods() {
		b.checkWorkerTemplate(&set)
	}
}

// setWantsGroup reports whether the LeaderWorkerSet would create this group again if the group were deleted.
func (b *builder) setWantsGroup(set *leaderWorkerSet) bool {
	name := b.workload.Name
	index, err := strconv.Atoi(strings.TrimPrefix(name, trimIndexSuffix(name)+"-"))
	if err != nil {
		return false
	}
	return b.object.GetDeletionTimestamp() == nil && index < ptr.Deref(set.Spec.Replicas, 1)
}

func (b *builder) checkWorkerTemplate(set *leaderWorkerSet) {
	if scheduler := set.Spec.Group.Worker.Spec.SchedulerName; !b.isMusterScheduler(scheduler) {
		b.reportOtherScheduler(Finding{Path: workerTemplatePath + ".spec.schedulerName"}, "the workerTemplate", scheduler)
		return
	}
	if b.pool.Slurm != nil && len(b.Waiting) > 0 {
		b.checkTemplatesMatchOnSlurm()
	}
}

// leaderWorkerTemplates is a LeaderWorkerSet with its two templates decoded as Pods.
type leaderWorkerTemplates struct {
	Spec struct {
		Group struct {
			Leader *corev1.Pod `json:"leaderTemplate"`
			Worker corev1.Pod  `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

// checkTemplatesMatchOnSlurm checks that the leader and the workers ask for the same placeholder job.
func (b *builder) checkTemplatesMatchOnSlurm() {
	set, ok := decode[leaderWorkerTemplates](b, b.object)
	templates := &set.Spec.Group
	if !ok || templates.Leader == nil {
		return
	}
	templates.Leader.Namespace = b.workload.Namespace
	templates.Worker.Namespace = b.workload.Namespace
	leader, worker := b.podSettings(templates.Leader), b.podSettings(&templates.Worker)
	if len(leader.Errors)+len(worker.Errors) > 0 {
		return // a LimitRange may correct these faults in the Pods, which are checked when they exist
	}
	if why := jobfile.Mismatch(worker.Spec.Placeholder, leader.Spec.Placeholder, "the leaderTemplate"); why != "" {
		b.addFault(Finding{Path: workerTemplatePath}, "%s", why)
	}
}
