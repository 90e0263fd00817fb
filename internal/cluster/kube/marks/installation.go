package marks

import (
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Installation is the id of one installation of Muster. Several installations may share a cluster.
// Each treats the others' members as Pods of another scheduler.
type Installation string

// Selector is the label selector for the objects that this installation created.
func (i Installation) Selector() string { return labelInstallation + "=" + string(i) }

// Labels are for every object that is created for a member.
func (i Installation) Labels(a cluster.Attempt, m cluster.Member) map[string]string {
	return map[string]string{
		labelInstallation: string(i),
		labelGang:         a.ID,
		LabelJobID:        m.JobID(),
		LabelRunID:        RunID(a, m),
		labelPodNumber:    "0",
		labelQueue:        strings.TrimRight(a.Queue, "_-"), // A label's value may not end in these characters.
	}
}

// PodAnnotations are the annotations that make a Pod a member.
func (i Installation) PodAnnotations(a cluster.Attempt, m cluster.Member) map[string]string {
	r := m.Record
	booked, _ := json.Marshal(m.Role().Needs.Requests) // A map of integers always encodes.
	annotations := map[string]string{
		labelInstallation: string(i),
		labelGang:         a.ID,
		AnnotationAttempt: a.String(),
		annotationRank:    strconv.Itoa(m.Rank),
		annotationSize:    strconv.Itoa(len(r.Members)),
		annotationLeader:  PodName(a, cluster.Handle{Rank: 0, Pod: r.Members[0].Pod}),
		annotationBooked:  string(booked),
	}
	if HasAdoptedPod(m.Handle) {
		annotations[annotationPodUID] = m.Pod.UID
		annotations[annotationWorkloadUID] = r.Workload.UID
		annotations[annotationSize] = strconv.Itoa(r.Needed)
	}
	if id := r.SlurmJobID(); id != "" {
		annotations[model.SlurmJobAnnotation] = id
	}
	return annotations
}

// Member says which member a Pod is. ok is false unless this installation created or bound the Pod.
func (i Installation) Member(pod *corev1.Pod) (a cluster.Attempt, h cluster.Handle, ok bool) {
	if pod.Annotations[labelInstallation] != string(i) {
		return a, h, false
	}
	a, rank, ok := attemptAndRank(pod)
	if !ok {
		return a, h, false
	}
	h = cluster.Handle{Rank: rank, Node: pod.Spec.NodeName, Namespace: pod.Namespace, Prepared: true}
	if pod.Name == CreatedPodName(a, rank) {
		return a, h, true
	}
	h.Pod.Name = pod.Name
	h.Pod.UID = string(pod.UID)
	isOriginal := pod.Annotations[annotationPodUID] == h.Pod.UID
	return a, h, isOriginal && h.Node != ""
}

// IsMember reports whether this installation created or bound the Pod.
func (i Installation) IsMember(pod *corev1.Pod) bool {
	_, _, ok := i.Member(pod)
	return ok
}

// IsMemberOf reports whether this installation created or bound the Pod for that attempt.
func (i Installation) IsMemberOf(a cluster.Attempt, pod *corev1.Pod) bool {
	marked, _, ok := i.Member(pod)
	return ok && marked == a
}

// ClaimAnnotations are for a resource claim that is reserved for an attempt.
func (i Installation) ClaimAnnotations(a cluster.Attempt) map[string]string {
	return map[string]string{labelInstallation: string(i), AnnotationAttempt: a.String()}
}

// ClaimHolder is the attempt for which this installation last reserved a resource claim. The claim may be nil.
func (i Installation) ClaimHolder(claim *resourcev1.ResourceClaim) (a cluster.Attempt, ok bool) {
	if claim == nil || claim.Annotations[labelInstallation] != string(i) {
		return a, false
	}
	return Attempt(claim)
}

// ReservedClaim reports whether this installation has reserved the resource claim for any attempt. The claim may be nil.
func (i Installation) ReservedClaim(claim *resourcev1.ResourceClaim) bool {
	_, ok := i.ClaimHolder(claim)
	return ok
}

// ReservedClaimFor reports whether this installation last reserved the resource claim for that attempt. The claim may be nil.
func (i Installation) ReservedClaimFor(a cluster.Attempt, claim *resourcev1.ResourceClaim) bool {
	holder, ok := i.ClaimHolder(claim)
	return ok && holder == a
}
