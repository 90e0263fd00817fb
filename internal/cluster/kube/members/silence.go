package members

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// defaultTolerationSeconds is the toleration of an unreachable node that admission gives every Pod. It is not the owner's choice.
const defaultTolerationSeconds = 300

// giveUpIfNodeIsSilent force-deletes a member's Pod once its node has been silent for the node timeout.
// An ordinary deletion would wait for ever for the kubelet to confirm it.
//
// A Pod that is not already being deleted may still be doing its work, so it is given up more reluctantly:
// its own toleration may lengthen the timeout, and it is left running while most nodes are silent.
func (c *Cleaner) giveUpIfNodeIsSilent(ctx context.Context, pod *corev1.Pod) (requeueAfter time.Duration, err error) {
	node := c.Cache.Nodes.Get("", pod.Spec.NodeName)
	a, h, ours := c.Installation.Member(pod)
	if !ours || node == nil || !inspect.Silent(node) {
		return 0, nil
	}
	mayBeWorking := pod.DeletionTimestamp == nil
	timeout := *c.Settings.NodeTimeout
	if mayBeWorking {
		timeout = max(timeout, toleratedSilence(pod))
	}
	if left := timeout - time.Since(inspect.SilentSince(node)); left > 0 {
		return left, nil
	}
	// After an outage the kubelets return one by one, so each gets the whole timeout again once most are back.
	if mayBeWorking && c.Outages.OutageWithin(timeout) {
		return min(recheckPeriod, timeout), c.Recorder.LeftRunningInOutage(ctx, a, pod)
	}
	return 0, c.giveUp(ctx, a, h, pod)
}

// giveUp force-deletes a member's Pod, unless the API server says that the Pod's node is reporting again.
func (c *Cleaner) giveUp(ctx context.Context, a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) error {
	node, err := c.API.GetNode(ctx, pod.Spec.NodeName)
	if err != nil {
		return err
	}
	if node != nil && !inspect.Silent(node) {
		return nil
	}
	if pod.DeletionTimestamp == nil {
		h.Why = "its node has stopped reporting"
		if err := c.Stopper.markDisrupted(ctx, a, h, pod); err != nil {
			return err
		}
	}
	return c.API.ForceDeletePod(ctx, pod)
}

// toleratedSilence is how long a Pod's owner wants the Pod to stay on a node that is unreachable.
func toleratedSilence(pod *corev1.Pod) time.Duration {
	const forever = math.MaxInt32 // This many seconds are 68 years, and still fit in a Duration.
	var longest time.Duration
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.Key != corev1.TaintNodeUnreachable || toleration.Effect == corev1.TaintEffectNoSchedule {
			continue
		}
		if seconds := ptr.Deref(toleration.TolerationSeconds, forever); seconds != defaultTolerationSeconds {
			longest = max(longest, time.Duration(min(seconds, forever))*time.Second)
		}
	}
	return longest
}
