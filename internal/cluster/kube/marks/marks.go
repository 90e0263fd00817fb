package marks

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Everything that Muster creates has these labels. The API server drops a Binding's labels,
// so on a Pod they are annotations too.
const (
	labelInstallation = "muster.dev/installation"
	labelGang         = "muster.dev/gang"
)

// Everything that Muster creates has Armada's labels too.
const (
	// LabelJobID is the same in every attempt of a member, and LabelRunID differs in each.
	LabelJobID     = "armada_job_id"
	LabelRunID     = "armada_job_run_id"
	labelQueue     = "armada_queue_id"
	labelPodNumber = "armada_pod_number"
)

// These are the annotations of a member's Pod.
const (
	// AnnotationAttempt is on a member's Services and resource claims too.
	AnnotationAttempt = "muster.dev/attempt"
	annotationRank    = "muster.dev/rank"
	annotationSize    = "muster.dev/size"
	annotationLeader  = "muster.dev/leader"
	// annotationBooked is the room that the gang's record holds for the member, in JSON.
	annotationBooked = "muster.dev/booked"
	// annotationPodUID repeats an adopted Pod's own UID, so that a copy of the Pod is not taken for a member.
	annotationPodUID      = "muster.dev/pod-uid"
	annotationWorkloadUID = "muster.dev/workload-uid"
)

// HasAdoptedPod reports whether the member's Pod was made by a workload's controller, and not by Muster.
func HasAdoptedPod(h cluster.Handle) bool { return h.Pod.UID != "" }

// PodName is the name of a member's Pod, of either kind.
func PodName(a cluster.Attempt, h cluster.Handle) string {
	if HasAdoptedPod(h) {
		return h.Pod.Name
	}
	return CreatedPodName(a, h.Rank)
}

// CreatedPodName is the name that Muster gives a Pod. In the first attempt it is Armada's, which ends in -0.
// Later attempts end in -1, -2 and so on, because the Pods of earlier attempts are kept for their logs.
func CreatedPodName(a cluster.Attempt, rank int) string {
	return fmt.Sprintf("armada-%s-%d", ids.Job(a.ID, rank), a.Number-1)
}

// Created reports whether any installation of Muster created the Pod.
func Created(pod *corev1.Pod) bool {
	a, rank, ok := attemptAndRank(pod)
	return ok && pod.Name == CreatedPodName(a, rank)
}

func attemptAndRank(pod *corev1.Pod) (a cluster.Attempt, rank int, ok bool) {
	a, ok = Attempt(pod)
	if !ok {
		return a, 0, false
	}
	rank, err := strconv.Atoi(pod.Annotations[annotationRank])
	return a, rank, err == nil
}

// Attempt is the attempt that an object is marked with, by any installation.
func Attempt(object metav1.Object) (cluster.Attempt, bool) {
	return cluster.ParseAttempt(object.GetAnnotations()[AnnotationAttempt])
}

// RunID is the value of [LabelRunID].
func RunID(a cluster.Attempt, m cluster.Member) string {
	return strings.ToLower(ids.Event(m.JobID(), a.Number))
}

// GangSize is the size that a member's Pod gives for its gang.
func GangSize(pod *corev1.Pod) (int, error) { return strconv.Atoi(pod.Annotations[annotationSize]) }

// WorkloadUID is the UID of the workload that an adopted member's Pod was bound for.
func WorkloadUID(pod *corev1.Pod) string { return pod.Annotations[annotationWorkloadUID] }

// Booked is the room that the gang's record holds for a member's Pod.
func Booked(pod *corev1.Pod) model.Resources {
	var booked model.Resources
	// If the annotation is corrupt, the Pod's room is counted twice, which is safe.
	_ = json.Unmarshal([]byte(pod.Annotations[annotationBooked]), &booked)
	return booked
}

// PodOfService is the Pod that Muster created a Service for, as namespace/name.
// It is empty if the Service has no owner or is being deleted.
func PodOfService(service *corev1.Service) string {
	if len(service.OwnerReferences) == 0 || service.DeletionTimestamp != nil {
		return ""
	}
	return service.Namespace + "/" + service.OwnerReferences[0].Name
}
