package kube

import (
	"context"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// silentSince is zero while the node's kubelet reports, even that it is not ready.
func silentSince(n *corev1.Node) time.Time {
	if ready := readiness(n); ready != nil && ready.Status == corev1.ConditionUnknown {
		return ready.LastTransitionTime.Time
	}
	return time.Time{}
}

// giveUp deletes a member at once if its node has been silent for the timeout. An
// ordinary deletion would wait for ever for the kubelet to confirm it.
func (c *Cluster) giveUp(ctx context.Context, pod *corev1.Pod) (again time.Duration, err error) {
	node := c.nodes.Get("", pod.Spec.NodeName)
	a, h, ours := c.member(pod)
	if !ours || node == nil || silentSince(node).IsZero() {
		return 0, nil
	}
	timeout, healthy := *c.settings.NodeTimeout, pod.DeletionTimestamp == nil
	if healthy {
		timeout = max(timeout, toleratedSilence(pod))
	}
	if left := timeout - time.Since(silentSince(node)); left > 0 {
		return left, nil
	}
	// Kubelets return one by one, so each gets the whole timeout again once most are back.
	if healthy && time.Since(c.outage.lastSeen(c.nodes)) < timeout+outageCheck {
		t := &turn{Cluster: c}
		t.say(ctx, reference(pod), thisHour(a.String()), "", warning(reasonLeftRunning,
			"its node has stopped reporting, but so did most others; the fault may be the control plane's, so it is left running"))
		return min(recheck, timeout), t.err
	}
	node, err = get[corev1.Node](ctx, c.core, "nodes", "", node.Name)
	if err != nil || node != nil && silentSince(node).IsZero() {
		return 0, err
	}
	if healthy {
		h.Why = "its node has stopped reporting"
		if err := c.disrupt(ctx, a, h, pod); err != nil {
			return 0, err
		}
	}
	return 0, c.delete(ctx, "pods", pod, new(int64(0)))
}

// defaultToleration is the one that admission gives every Pod, and so is not its owner's choice.
const defaultToleration = 300

// toleratedSilence is how long a Pod's owner wants it to stay on a node that is unreachable.
func toleratedSilence(pod *corev1.Pod) (longest time.Duration) {
	for _, t := range pod.Spec.Tolerations {
		seconds := ptr.Deref(t.TolerationSeconds, math.MaxInt32)
		if t.Key == corev1.TaintNodeUnreachable && t.Effect != corev1.TaintEffectNoSchedule && seconds != defaultToleration {
			longest = max(longest, time.Duration(min(seconds, math.MaxInt32))*time.Second)
		}
	}
	return longest
}

// outageCheck is how often the silent nodes are counted, however many Pods ask.
const outageCheck = time.Second

// outage remembers when most nodes were last silent.
type outage struct {
	mu            sync.Mutex
	checked, seen time.Time
}

func (o *outage) lastSeen(nodes *informer[*corev1.Node]) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.checked) >= outageCheck {
		o.checked = time.Now()
		if mostAreSilent(nodes.All()) {
			o.seen = o.checked
		}
	}
	return o.seen
}

// mostAreSilent has the thresholds at which Kubernetes' node controller stops evicting.
func mostAreSilent(nodes []*corev1.Node) bool {
	silent := 0
	for _, node := range nodes {
		if !silentSince(node).IsZero() {
			silent++
		}
	}
	return silent > 1 && silent == len(nodes) || silent > 2 && 100*silent >= 55*len(nodes)
}
