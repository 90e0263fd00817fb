package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// podsByState holds a workload's Pods, sorted by their state. The waiting Pods are in [Reading.Waiting].
type podsByState struct {
	all       []*corev1.Pod
	succeeded []*corev1.Pod

	// The Pods in these four lists are live; see isLive. All but those in otherScheduler ask for Muster.
	gated          []*corev1.Pod
	bound          []*corev1.Pod
	otherScheduler []*corev1.Pod
	// excluded are waiting Pods that the kind's read function has left out of the gang.
	excluded []*corev1.Pod

	// expected stand for Pods that a controller creates only once other Pods are bound. They have no UID, and are not in all.
	expected []*corev1.Pod

	// boundByOthers counts the Pods in bound that run outside the gang.
	boundByOthers int
	// running and failed count the Pods in those phases.
	running, failed int
}

// addPod adds one of the workload's Pods to the list for its state.
func (b *builder) addPod(pod *corev1.Pod) {
	b.pods.all = append(b.pods.all, pod)
	switch pod.Status.Phase {
	case corev1.PodRunning:
		b.pods.running++
	case corev1.PodSucceeded:
		b.pods.succeeded = append(b.pods.succeeded, pod)
	case corev1.PodFailed:
		b.pods.failed++
	}
	if !isLive(pod) {
		return
	}
	switch {
	case !b.isMusterScheduler(pod.Spec.SchedulerName):
		b.pods.otherScheduler = append(b.pods.otherScheduler, pod)
	case b.isStray(pod): // a stray needs a role and the same checks as a waiting Pod
		b.Waiting = append(b.Waiting, pod)
	case pod.Spec.NodeName != "":
		b.addBoundPod(pod)
	case len(pod.Spec.SchedulingGates) > 0:
		b.pods.gated = append(b.pods.gated, pod)
	default:
		b.Waiting = append(b.Waiting, pod)
	}
}

func (b *builder) addBoundPod(pod *corev1.Pod) {
	b.pods.bound = append(b.pods.bound, pod)
	if !b.Roster.HasBarePod && controllerOf(pod).UID == "" {
		b.Roster.HasBarePod = true
	}
	// A controller's Pods may have been bound for a PodGroup. A PodGroup decides for itself which of those count.
	boundFor := b.Objects.BoundFor(pod)
	boundForGroup := b.kind.podLink == linkByOwnerReference && boundFor != b.workload.UID
	if boundFor == "" || boundForGroup {
		b.pods.boundByOthers++
	}
}

func (b *builder) isMusterScheduler(schedulerName string) bool {
	return slices.Contains(b.Config.SchedulerNames, cmp.Or(schedulerName, corev1.DefaultSchedulerName))
}

// isStray reports whether the Pod was bound for this workload, and is missing from the gang's record.
// No stray is taken in on a Slurm pool, where a gang cannot run without its own Slurm job.
func (b *builder) isStray(pod *corev1.Pod) bool {
	if b.IsStray == nil || b.pool.Slurm != nil {
		return false
	}
	boundForWorkload := pod.Spec.NodeName != "" && b.Objects.BoundFor(pod) == b.workload.UID
	return boundForWorkload && b.IsStray(pod)
}

// isLive reports whether a Pod has not finished and is not being deleted.
func isLive(pod *corev1.Pod) bool {
	return !hasSucceeded(pod) && pod.Status.Phase != corev1.PodFailed && pod.DeletionTimestamp == nil
}

func hasSucceeded(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }

// livePods counts the workload's live Pods, other than the excluded ones.
func (b *builder) livePods() int {
	return len(b.Waiting) + len(b.pods.gated) + len(b.pods.bound) + len(b.pods.otherScheduler)
}

// hasTooFewPods reports whether the Pods that ask for Muster would be fewer than the minimum even if their gates were removed.
func (b *builder) hasTooFewPods() bool {
	// Done includes the Pods that others bound, but only after the kind's read function has run.
	done := max(b.Roster.Done, b.pods.boundByOthers)
	boundByMuster := len(b.pods.bound) - b.pods.boundByOthers
	toBeBound := len(b.Waiting) + len(b.pods.gated) + len(b.pods.expected)
	return done+boundByMuster+toBeBound < b.Roster.Min
}

// siblingsOfWaiting returns those of the given Pods that have the same controller as a waiting Pod.
// The others are taken to be left from an earlier run.
func (b *builder) siblingsOfWaiting(pods []*corev1.Pod) []*corev1.Pod {
	if len(pods) == 0 {
		return nil
	}
	controllers := sets.New[types.UID]()
	for _, pod := range b.Waiting {
		controllers.Insert(controllerOf(pod).UID)
	}
	controllers.Delete("") // Pods without a controller are not siblings
	return filterPods(pods, func(pod *corev1.Pod) bool { return controllers.Has(controllerOf(pod).UID) })
}

// succeededSiblings returns the siblings of the waiting Pods that have finished their work.
func (b *builder) succeededSiblings() []*corev1.Pod {
	return filterPods(b.siblingsOfWaiting(b.pods.succeeded), hasFinishedItsWork)
}

// hasFinishedItsWork is false for Pods that may have exited with 0 only because they were told to stop:
// those that are being deleted, and those never meant to end.
func hasFinishedItsWork(pod *corev1.Pod) bool {
	return hasSucceeded(pod) && pod.DeletionTimestamp == nil && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

// firstByName picks the same Pod in whatever order a cache lists the Pods. The list must not be empty.
func firstByName(pods []*corev1.Pod) *corev1.Pod {
	return slices.MinFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
}

// filterPods returns a new list of the Pods for which keep is true.
func filterPods(pods []*corev1.Pod, keep func(*corev1.Pod) bool) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !keep(pod) })
}

// groupPods sorts Pods into lists by a key, and keeps their order.
func groupPods(pods []*corev1.Pod, keyOf func(*corev1.Pod) string) map[string][]*corev1.Pod {
	groups := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		key := keyOf(pod)
		groups[key] = append(groups[key], pod)
	}
	return groups
}
