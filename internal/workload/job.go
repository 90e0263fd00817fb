package workload

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/gang"
)

// jobKind makes one gang of the Pods that a Job runs at once.
var jobKind = &kind{
	apiVersion: "batch/v1", name: "Job", resource: "jobs", read: readJob,
	claim: func(pod *corev1.Pod) string {
		if owner := controller(pod); owner.APIVersion == "batch/v1" && owner.Kind == "Job" {
			return owner.Name
		}
		return ""
	},
	owns: func(s *reading, pod *corev1.Pod) bool { return string(controller(pod).UID) == s.workload.UID },
}

type job struct {
	Spec struct {
		Parallelism *int `json:"parallelism"`
		Completions *int `json:"completions"`
		Suspend     bool `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Succeeded     int         `json:"succeeded"`
		FailedIndexes string      `json:"failedIndexes"`
		Conditions    []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// jobEndings has the conditions that a Job gets while its Pods still stop, and those that follow.
var jobEndings = map[string]gang.Phase{
	"SuccessCriteriaMet": gang.PhaseSucceeded, "Complete": gang.PhaseSucceeded,
	"FailureTarget": gang.PhaseFailed, "Failed": gang.PhaseFailed,
}

func readJob(s *reading) {
	var j job
	if !s.decode(&j) {
		return
	}
	d := &s.Roster.Demand
	atOnce, now := j.wants(s.succeeded, s.live())
	d.Min, d.Done, d.Phase, s.minPath = atOnce, atOnce-now, gang.PhaseOpen, "spec.parallelism"

	for _, c := range j.Status.Conditions {
		if phase := jobEndings[c.Type]; phase != "" && c.Status == string(corev1.ConditionTrue) {
			d.Phase, d.Cause = phase, s.title()+" "+string(phase)
			for _, detail := range []string{c.Reason, c.Message} {
				if detail != "" {
					d.Cause += ": " + detail
				}
			}
			return
		}
	}
	if j.Spec.Suspend {
		s.withdraw("%s is suspended", s.title())
	} else if ptr.Deref(j.Spec.Parallelism, 1) == 0 {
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
