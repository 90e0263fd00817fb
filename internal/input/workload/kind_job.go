package workload

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// GroupTemplateAnnotation names the template, in its parent's Workload, from which a Job's PodGroup is made.
const GroupTemplateAnnotation = "scheduling.k8s.io/group-template-name"

// jobKind makes one gang of the Pods that a Job runs at once, unless the Job's spec.scheduling says otherwise.
var jobKind = &kind{
	apiVersion:  "batch/v1",
	name:        "Job",
	resource:    "jobs",
	podLink:     linkByOwnerReference,
	read:        readJob,
	parentKinds: []string{"JobSet", "MPIJob"},
	childIsOwnGang: func(job, group *unstructured.Unstructured) bool {
		return jobAsksForNoGang(job) && !nativeGroupAsksForNoGang(group)
	},
	asksForNoGang:      jobAsksForNoGang,
	indexesAreUnique:   true,
	podsWanted:         jobPodsWanted,
	trackingLabels:     jobTrackingLabels,
	endsWithAllocation: true,
}

func jobAsksForNoGang(o *unstructured.Unstructured) bool {
	return isUnconstrainedBasic(o, "spec", "scheduling")
}

// annotationsOnly is the metadata of an object or a template, without the fields that are not read.
type annotationsOnly struct {
	Annotations map[string]string `json:"annotations"`
}

type batchJob struct {
	Metadata annotationsOnly `json:"metadata"`
	Spec     struct {
		Parallelism *int           `json:"parallelism"`
		Completions *int           `json:"completions"`
		Suspend     bool           `json:"suspend"`
		Scheduling  schedulingSpec `json:"scheduling"`
		Template    struct {
			Metadata annotationsOnly `json:"metadata"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Succeeded     int         `json:"succeeded"`
		FailedIndexes string      `json:"failedIndexes"`
		Conditions    []condition `json:"conditions"`
	} `json:"status"`
}

func readJob(b *builder) {
	job, ok := b.decodeJob(b.object)
	if !ok {
		return
	}
	minimum := b.jobMinimum(&job, "")
	wanted := job.wantedPods(b.pods.succeeded, b.livePods())
	b.MinPath = "spec.parallelism"
	b.Roster.Min = minimum
	b.Roster.Done = job.notAwaited(minimum, wanted)
	b.applyScheduling(job.Spec.Scheduling, "spec.scheduling")

	// A JobSet's Job that is a gang of its own carries the JobSet's annotations for exclusive placement.
	if topologyKey := b.exclusiveJobTopology(nil); topologyKey != "" && len(b.Waiting) > 0 {
		b.policy.requiredTopology = topologyKey
		b.expectFollowers("spec.template", b.Waiting[0], wanted-b.livePods())
	}

	b.readPhase(job.Status.Conditions, job.Spec.Suspend)
	if !b.Roster.Phase.Over() && job.parallelism() == 0 {
		b.withdraw("%s has a parallelism of 0", b.title())
	}
}

func (j *batchJob) parallelism() int { return ptr.Deref(j.Spec.Parallelism, 1) }

// maxPods returns the most Pods that the Job ever runs at once.
func (j *batchJob) maxPods() int {
	return min(j.parallelism(), ptr.Deref(j.Spec.Completions, j.parallelism()))
}

// decodeJob decodes a Job. If its controller has made its PodGroup from a parent's Workload, that group's
// spec takes the place of the Job's spec.scheduling, as it does for kube-scheduler.
func (b *builder) decodeJob(o *unstructured.Unstructured) (batchJob, bool) {
	job, ok := decode[batchJob](b, o)
	if !ok || job.Metadata.Annotations[GroupTemplateAnnotation] == "" {
		return job, ok
	}
	for _, child := range b.descendants(KeyOfObject(o), string(o.GetUID()), 1) {
		if !nativeGroupAsksForNoGang(child) {
			group, _ := decode[nativeGroup](b, child)
			job.Spec.Scheduling = group.Spec
		}
	}
	return job, true
}

// jobMinimum returns how many of a Job's Pods must start together. The path is that of the Job in the workload, with a final dot, or "".
func (b *builder) jobMinimum(job *batchJob, path string) int {
	policy := job.Spec.Scheduling.Policy
	if policy.Basic != nil {
		return min(1, job.maxPods())
	}
	minimum, name, field := policy.Gang.MinCount, "minCount", "spec.scheduling.schedulingPolicy.gang.minCount"
	if minimum == 0 {
		minimum = b.kaiMinimum(path, job.Metadata.Annotations, job.Spec.Template.Metadata.Annotations)
		name, field = KAIMinimumAnnotation, annotationPath(KAIMinimumAnnotation)
	}
	if most := job.maxPods(); most > 0 && minimum > most {
		b.addObstacle(Finding{Code: NeverComplete, Path: path + field},
			"%s is %d, and the Job runs only %d Pods at once; lower it, or raise parallelism", name, minimum, most)
	}
	return cmp.Or(minimum, job.maxPods())
}

// notAwaited returns how many of a minimum the Job will make no Pod for, because their work is done.
func (j *batchJob) notAwaited(minimum, wanted int) int {
	if most := j.maxPods(); most > 0 && minimum > most {
		return 0
	}
	return max(minimum-wanted, 0)
}

// wantedPods returns how many Pods the Job wants to run at present, given its succeeded Pods and the number of its live Pods.
func (j *batchJob) wantedPods(succeeded []*corev1.Pod, live int) int {
	// The status lags behind the Pods, but it still counts Pods that have been deleted.
	completed := max(j.Status.Succeeded, countCompletions(succeeded))
	remaining := j.parallelism()
	if j.Spec.Completions != nil {
		remaining = *j.Spec.Completions - completed - countIndexes(j.Status.FailedIndexes)
	} else if completed > 0 { // a Job without completions creates no more Pods once one has succeeded
		remaining = live
	}
	return min(j.maxPods(), max(remaining, 0))
}

// countCompletions counts each index once, though it may have had several Pods. It leaves out
// a Pod that is being deleted, because the Job may count that Pod as a failure.
func countCompletions(succeeded []*corev1.Pod) int {
	completions := sets.New[string]()
	for _, pod := range succeeded {
		if pod.DeletionTimestamp == nil {
			completions.Insert(cmp.Or(podIndex(pod), pod.Name))
		}
	}
	return completions.Len()
}

// countIndexes counts the indexes in a list of ranges. For example, "1,3-5" has 4.
func countIndexes(list string) int {
	count := 0
	for indexRange := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(indexRange, "-")
		low, lowErr := strconv.Atoi(from)
		high, highErr := strconv.Atoi(cmp.Or(to, from))
		if lowErr == nil && highErr == nil {
			count += high - low + 1
		}
	}
	return count
}

func jobPodsWanted(o *unstructured.Unstructured, waiting int) int {
	job, err := convert[batchJob](o)
	if err != nil {
		return waiting
	}
	return max(waiting, job.wantedPods(nil, waiting))
}

// jobTrackingLabels returns the labels in a Job's selector, if a rule in its podFailurePolicy can fail the Job.
// Such a rule applies to every Pod that the Job selects, with or without the tracking finalizer.
func jobTrackingLabels(objects Objects, key Key) []string {
	o := objects.Object(key)
	if o == nil {
		return nil
	}
	job, err := convert[batchv1.Job](o)
	if err != nil {
		return nil
	}
	if job.Spec.PodFailurePolicy == nil || job.Spec.Selector == nil {
		return nil
	}
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		if rule.Action == batchv1.PodFailurePolicyActionFailJob {
			return slices.Sorted(maps.Keys(job.Spec.Selector.MatchLabels))
		}
	}
	return nil
}
