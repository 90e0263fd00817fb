package kube

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// What Muster creates has these labels. A Binding's labels are dropped, so on a
// Pod they are annotations too.
const (
	labelInstallation = "muster.dev/installation"
	labelGang         = "muster.dev/gang"
)

// The annotations of a member's Pod.
const (
	annotationAttempt = "muster.dev/attempt"
	annotationRank    = "muster.dev/rank"
	annotationSize    = "muster.dev/size"
	annotationLeader  = "muster.dev/leader"
	// annotationBooked is what the member's slot holds, in JSON.
	annotationBooked = "muster.dev/booked"
	// annotationPodUID is on an adopted Pod, so that a copy of it is no member.
	annotationPodUID      = "muster.dev/pod-uid"
	annotationWorkloadUID = "muster.dev/workload-uid"
)

// podName is Armada's for a first attempt. Later ones count on, since the Pods of
// earlier ones stay for their logs.
func podName(a cluster.Attempt, rank int) string {
	return fmt.Sprintf("armada-%s-%d", ids.Job(a.ID, rank), a.Number-1)
}

func nameOf(a cluster.Attempt, h cluster.Handle) string {
	if h.Pod.UID != "" {
		return h.Pod.Name
	}
	return podName(a, h.Rank)
}

// marks are the annotations that make a Pod a member.
func (c *Cluster) marks(a cluster.Attempt, m cluster.Member) map[string]string {
	r := m.Record
	marks := map[string]string{
		labelInstallation: c.installation, labelGang: a.ID, annotationAttempt: a.String(),
		annotationRank: strconv.Itoa(m.Rank), annotationSize: strconv.Itoa(len(r.Members)),
		annotationLeader: nameOf(a, cluster.Handle{Pod: r.Members[0].Pod}), annotationBooked: string(mustJSON(m.Role().Needs.Requests)),
	}
	if r.Adopted() {
		marks[annotationPodUID], marks[annotationWorkloadUID], marks[annotationSize] = m.Pod.UID, r.Workload.UID, strconv.Itoa(r.Needed)
	}
	if id := r.SlurmJobID(); id != "" {
		marks[model.SlurmJobAnnotation] = id
	}
	return marks
}

func marked(pod *corev1.Pod) (a cluster.Attempt, rank int, ok bool) {
	a, ok = cluster.ParseAttempt(pod.Annotations[annotationAttempt])
	if !ok {
		return a, 0, false
	}
	rank, err := strconv.Atoi(pod.Annotations[annotationRank])
	return a, rank, err == nil
}

// created reports whether any installation made the Pod, for a submitted gang.
func created(pod *corev1.Pod) bool {
	a, rank, ok := marked(pod)
	return ok && pod.Name == podName(a, rank)
}

// member says whose a Pod is, if this installation created or bound it.
func (c *Cluster) member(pod *corev1.Pod) (a cluster.Attempt, h cluster.Handle, ok bool) {
	if pod.Annotations[labelInstallation] != c.installation {
		return a, h, false
	}
	h = cluster.Handle{Node: pod.Spec.NodeName, Namespace: pod.Namespace, Prepared: true}
	a, h.Rank, ok = marked(pod)
	if !ok || created(pod) {
		return a, h, ok
	}
	h.Pod.Name, h.Pod.UID = pod.Name, string(pod.UID)
	return a, h, pod.Annotations[annotationPodUID] == h.Pod.UID && h.Node != ""
}

func (c *Cluster) memberOf(a cluster.Attempt, pod *corev1.Pod) bool {
	its, _, ok := c.member(pod)
	return ok && its == a
}

// asks reports whether a Pod is for Muster to adopt.
func (c *Cluster) asks(pod *corev1.Pod) bool {
	return slices.Contains(c.config.SchedulerNames, pod.Spec.SchedulerName) && !created(pod) && c.settings.Covers(pod.Namespace)
}

// finished reports whether a Pod's containers have ended for good, or nothing will
// wait for them to: a finalizer alone is keeping it.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}
