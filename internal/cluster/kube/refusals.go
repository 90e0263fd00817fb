package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// A node is avoided for firstAvoidance, which outlasts a Job's first pause before a
// replacement. That doubles with each refusal that follows, up to maxAvoidance.
const (
	firstAvoidance = 20 * time.Second
	maxAvoidance   = 30 * time.Minute
	refusalsKept   = 4 * time.Hour
)

// rejected reports whether a kubelet has failed the Pod without running any of it. Its
// admission has many reasons, and each release adds some, so they are not listed.
func rejected(pod *corev1.Pod) bool {
	ran := func(s corev1.ContainerStatus) bool {
		end := s.State.Terminated
		return s.State.Running != nil || s.LastTerminationState.Terminated != nil || end != nil && end.Reason != "ContainerStatusUnknown"
	}
	status := &pod.Status
	return status.Phase == corev1.PodFailed && status.Reason != "" && status.Reason != deadlineExceeded &&
		(strings.HasPrefix(status.Message, "Pod was rejected") || !slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), ran))
}

// refusalOf says which members the kubelet would refuse as it did this Pod. It covers no
// more than the reason shows, so that one team's Pod does not close a node to the others.
func refusalOf(pod *corev1.Pod) model.Refusal {
	needs, r := model.NeedsOf(pod), model.Refusal{Reason: pod.Status.Reason}
	devices := model.Resources{}
	for name := range needs.Requests {
		if strings.Contains(name, "/") {
			devices[name] = 1
		}
	}
	lacking, outOf := strings.CutPrefix(r.Reason, "OutOf")
	switch {
	case outOf:
		r.Requests = model.Resources{lacking: needs.Requests[lacking]}
	case r.Reason == "UnexpectedAdmissionError" && len(devices) > 0:
		r.Requests = devices
	case r.Reason == "Evicted" || r.Reason == "NodeShutdown":
	default:
		r.Requests, r.Exact, r.Features = needs.Requests, true, needs.Features
		r.Inherent = !slices.Contains([]string{"NodeAffinity", "NodePorts", "TaintToleration"}, r.Reason) // those follow a change to the node
	}
	return r
}

// refusals remembers the members that kubelets have refused. Their Pods mostly stay, so
// a process that has just started learns of them again.
type refusals struct {
	mu     sync.Mutex
	byNode map[string]map[types.UID]rejection
}

type rejection struct {
	model.Refusal
	at time.Time
}

func newRefusals() *refusals { return &refusals{byNode: map[string]map[types.UID]rejection{}} }

func (r *refusals) note(pod *corev1.Pod, now time.Time) {
	if !rejected(pod) {
		return
	}
	at := now
	if start := pod.Status.StartTime; start != nil && start.Time.Before(now) {
		at = start.Time
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	node := pod.Spec.NodeName
	if r.byNode[node] == nil {
		r.byNode[node] = map[types.UID]rejection{}
	}
	if _, known := r.byNode[node][pod.UID]; !known {
		r.byNode[node][pod.UID] = rejection{refusalOf(pod), at}
	}
}

// on lists those of a node's that placement must know of, and forgets the old ones.
func (r *refusals) on(node string, now time.Time) (list []model.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byNode[node], func(_ types.UID, old rejection) bool { return now.Sub(old.at) > refusalsKept })
	if len(r.byNode[node]) == 0 {
		delete(r.byNode, node)
		return nil
	}
	latest, pauses := map[string]model.Refusal{}, map[string]time.Duration{}
	for _, next := range slices.SortedFunc(maps.Values(r.byNode[node]), func(a, b rejection) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.Reason, b.Reason))
	}) {
		key := string(mustJSON(next.Refusal))
		if next.at.Before(latest[key].Until.Time) {
			continue // it was bound before the last refusal was known
		}
		pauses[key] = min(max(2*pauses[key], firstAvoidance), maxAvoidance)
		next.Until = metav1.NewTime(next.at.Add(pauses[key]).UTC())
		latest[key] = next.Refusal
	}
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		refusal := latest[key]
		refusal.Over = !refusal.Until.After(now)
		if !refusal.Over || refusal.Inherent {
			list = append(list, refusal)
		}
	}
	return list
}

// excuse keeps a Job from counting a member that its kubelet has refused, unless the Pod asks for
// a feature that may be the cause. The Job's controller waits a second before it looks at a
// Pod's change, and this nearly always comes first. If it comes second, it changes nothing.
func (c *Cluster) excuse(ctx context.Context, pod *corev1.Pod) error {
	if _, _, ours := c.member(pod); !ours || !rejected(pod) {
		return nil
	}
	finalizers, refusal := c.reader.Tracking(pod).Finalizers, refusalOf(pod)
	if len(finalizers) == 0 || refusal.Inherent && len(refusal.Features) > 0 {
		return nil
	}
	return ignore(c.patchPod(ctx, pod, metadataPatch{WithoutFinalizers: finalizers}), apierrors.IsNotFound)
}
