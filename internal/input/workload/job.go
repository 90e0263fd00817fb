package workload

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// jobKind makes one gang of the Pods that a Job runs at once, unless its spec.scheduling says otherwise.
var jobKind = &kind{
	endsWithAllocation: true,
	apiVersion:         "batch/v1", name: "Job", resource: "jobs", read: readJob, byOwner: true, partOf: []string{"JobSet", "MPIJob"},
	loose: func(o *unstructured.Unstructured) bool { return isLoose(o, "spec", "scheduling") },
}

type job struct {
	Spec struct {
		Parallelism *int       `json:"parallelism"`
		Completions *int       `json:"completions"`
		Suspend     bool       `json:"suspend"`
		Scheduling  scheduling `json:"scheduling"`
	} `json:"spec"`
	Status struct {
		Succeeded     int         `json:"succeeded"`
		FailedIndexes string      `json:"failedIndexes"`
		Conditions    []condition `json:"conditions"`
	} `json:"status"`
}

func readJob(s *reading) {
	var j job
	if !s.decode(&j) {
		return
	}
	d, asked := &s.Roster.Demand, j.Spec.Scheduling.Policy
	atOnce, now := j.wants(s.succeeded, s.live())
	d.Min, s.MinPath = cmp.Or(max(asked.Gang.MinCount, 0), atOnce), "spec.parallelism"
	if asked.Basic != nil {
		d.Min = 1
	}
	d.Done = max(d.Min-now, 0)
	if d.Min > atOnce && atOnce > 0 {
		d.Done = 0
		s.obstruct(Finding{Code: NeverComplete, Path: "spec.scheduling.schedulingPolicy.gang.minCount"},
			"minCount is %d, and the Job runs only %d Pods at once; lower it, or raise parallelism", d.Min, atOnce)
	}
	s.obey(j.Spec.Scheduling, "spec.scheduling")
	if label := s.annotation(exclusiveJobs); label != "" && s.annotation(byNodeSelector) == "" && len(s.Waiting) > 0 { // a JobSet's latecomer
		s.required = label
		s.expectFollowers("spec.template", s.Waiting[0], now-s.live())
	}
	s.follow(j.Status.Conditions, j.Spec.Suspend)
	if !d.Phase.Over() && ptr.Deref(j.Spec.Parallelism, 1) == 0 {
		s.withdraw("%s has a parallelism of 0", s.title())
	}
}

// wants is how many Pods the Job runs at once at the most, and how many now.
func (j *job) wants(succeeded []*corev1.Pod, live int) (atOnce, now int) {
	parallelism := ptr.Deref(j.Spec.Parallelism, 1)
	// The status lags behind the Pods, and outlives them.
	left, completed := parallelism, max(j.Status.Succeeded, countCompletions(succeeded))
	if j.Spec.Completions != nil {
		left = *j.Spec.Completions - completed - countIndexes(j.Status.FailedIndexes)
	} else if completed > 0 { // a work queue makes no more Pods
		left = live
	}
	atOnce = min(parallelism, ptr.Deref(j.Spec.Completions, parallelism))
	return atOnce, min(atOnce, max(left, 0))
}

// countCompletions counts an index once, though it may have had several Pods. It
// leaves a Pod that is being deleted to the Job, which may take it for a failure.
func countCompletions(succeeded []*corev1.Pod) int {
	seen := sets.New[string]()
	for _, pod := range succeeded {
		if pod.DeletionTimestamp == nil {
			seen.Insert(cmp.Or(indexOf(pod), pod.Name))
		}
	}
	return len(seen)
}

// countIndexes counts a list such as 1,3-5.
func countIndexes(list string) (n int) {
	for run := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(run, "-")
		low, lowErr := strconv.Atoi(from)
		high, highErr := strconv.Atoi(cmp.Or(to, from))
		if lowErr == nil && highErr == nil {
			n += high - low + 1
		}
	}
	return n
}
