package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// census sorts a workload's Pods by their state. The waiting ones are in the [Reading].
type census struct {
	all, succeeded []*corev1.Pod
	// These have not finished and are not being deleted. Only foreign ones ask for another scheduler.
	gated, bound, foreign, excluded []*corev1.Pod
	// unheld counts the bound Pods that are not this installation's.
	unheld          int
	running, failed int
}

func (s *reading) count(pod *corev1.Pod) {
	s.all = append(s.all, pod)
	if pod.Status.Phase == corev1.PodRunning {
		s.running++
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		s.succeeded = append(s.succeeded, pod)
	case pod.Status.Phase == corev1.PodFailed:
		s.failed++
	case pod.DeletionTimestamp != nil:
	case !s.ours(pod.Spec.SchedulerName):
		s.foreign = append(s.foreign, pod)
	case s.isStray(pod):
		s.Waiting = append(s.Waiting, pod) // it needs a role, and the same checks
	case pod.Spec.NodeName != "":
		s.bound = append(s.bound, pod)
		s.Roster.HasBarePod = s.Roster.HasBarePod || controller(pod).UID == ""
		if s.Objects.HeldFor(pod) == "" {
			s.unheld++
		}
	case len(pod.Spec.SchedulingGates) > 0:
		s.gated = append(s.gated, pod)
	default:
		s.Waiting = append(s.Waiting, pod)
	}
}

// isStray is false on a Slurm pool, where a gang cannot run without its own job.
func (s *reading) isStray(pod *corev1.Pod) bool {
	return s.Stray != nil && s.pool.Slurm == nil && pod.Spec.NodeName != "" && s.Objects.HeldFor(pod) == s.workload.UID && s.Stray(pod)
}

// live counts the Pods that have not finished and are not being deleted.
func (s *reading) live() int { return len(s.Waiting) + len(s.gated) + len(s.bound) + len(s.foreign) }

func isLive(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && pod.DeletionTimestamp == nil
}

// first picks the same Pod in whatever order a cache lists them.
func first(pods []*corev1.Pod) *corev1.Pod {
	return slices.MinFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
}

// peers are those of the Pods that share a controller with a waiting one. The others
// are left from an earlier run.
func (s *reading) peers(pods []*corev1.Pod, counts func(*corev1.Pod) bool) (peers []*corev1.Pod) {
	controllers := map[types.UID]bool{}
	for i := 0; i < len(s.Waiting) && len(pods) > 0; i++ {
		controllers[controller(s.Waiting[i]).UID] = true
	}
	for _, pod := range pods {
		if uid := controller(pod).UID; uid != "" && controllers[uid] && counts(pod) {
			peers = append(peers, pod)
		}
	}
	return peers
}

// succeededPeers leaves out Pods that may have exited with 0 only because they were
// told to stop: those that are being deleted, and those that were never meant to end.
func (s *reading) succeededPeers() []*corev1.Pod {
	return s.peers(s.succeeded, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	})
}
