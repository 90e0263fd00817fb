package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// readGroupMinimum does what every kind of PodGroup has in common: it sets a minimum over the Pods of any controllers.
// The path is that of the field that gives the minimum.
func (b *builder) readGroupMinimum(minimum int, path string) {
	b.MinPath = path
	b.Roster.Min = max(minimum, 1)
	b.noteOverriddenKueueGroup()
	b.excludeFaultyPods()
	sortNewestRevisionFirst(b.Waiting)

	// A group that is created again finds the Pods of the previous group running. They count towards the minimum.
	inherited := filterPods(b.siblingsOfWaiting(b.pods.bound), func(pod *corev1.Pod) bool {
		boundFor := b.Objects.BoundFor(pod)
		return boundFor != "" && boundFor != b.workload.UID
	})
	// Succeeded Pods count only in place of Pods that will not be created. If the minimum is 4 and a Job
	// wants 3 more Pods, then 1 succeeded Pod counts, however many there are.
	neverCreated := max(b.Roster.Min-b.podsWantedByControllers(), 0)
	b.Roster.Done = len(inherited) + min(len(b.succeededSiblings()), neverCreated)

	if len(b.pods.all) == 1 && b.Roster.Min > 1 {
		traits := otherControllers[controllerOf(b.pods.all[0]).Kind]
		b.Roster.Remark = cmp.Or(traits.remarkOnSinglePod, b.Roster.Remark)
	}
}

// minimumInPods returns the minimum that the Pods of a group with no object give in an annotation. The newest Pod's counts,
// as a rollout may change it. It returns 0 if there is no Pod, or if that Pod has a fault.
func (b *builder) minimumInPods(annotation string) int {
	pods := slices.Concat(b.Waiting, b.pods.gated)
	if len(pods) == 0 {
		pods = b.pods.all
	}
	if len(pods) == 0 {
		return 0
	}
	newest := slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	finding := Finding{Pod: newest, Path: annotationPath(annotation)}
	value, annotated := newest.Annotations[annotation]
	if !annotated {
		b.addFault(finding, "this is missing; give every Pod of the group the number of Pods that must start together")
		return 0
	}
	// Pods with no controller have no rollout, so a difference is a mistake, and the smaller number would start part of the group.
	disagrees := func(pod *corev1.Pod) bool { return controllerOf(pod).UID == "" && pod.Annotations[annotation] != value }
	if others := filterPods(pods, disagrees); len(others) > 0 {
		other := firstByName(others)
		b.addFault(finding, "this is %q here, but %q on Pod %s; give every Pod of the group the same", value, other.Annotations[annotation], other.Name)
		return 0
	}
	return b.parseMinimum(finding, value)
}

// parseMinimum reads a minimum from an annotation. If that is no positive number, it adds a fault and returns 0.
func (b *builder) parseMinimum(where Finding, value string) int {
	minimum, err := strconv.ParseInt(value, 10, 32)
	if err != nil || minimum < 1 {
		b.addFault(where, "%q is not a number of Pods; use a whole number from 1, in quotes", value)
		return 0
	}
	return int(minimum)
}

// podsWantedByControllers estimates how many Pods the controllers of the waiting Pods want at once.
func (b *builder) podsWantedByControllers() int {
	waitingByController := map[Key]int{}
	for _, pod := range b.Waiting {
		owner := controllerOf(pod)
		waitingByController[Key{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: b.workload.Namespace, Name: owner.Name}]++
	}
	total := 0
	for controller, waiting := range waitingByController {
		total += b.podsWantedBy(controller, waiting)
	}
	return total
}

func (b *builder) podsWantedBy(controller Key, waiting int) int {
	k := kindOfKey(controller)
	if k == nil || k.podsWanted == nil {
		return waiting
	}
	object := k.object(b.Objects, controller)
	if object == nil {
		return waiting
	}
	return k.podsWanted(object, waiting)
}

// excludeFaultyPods leaves the waiting Pods with faults out of the gang, so that a bad rollout does not withdraw the valid Pods too.
// If no Pod is valid or bound, it excludes nothing, and readSpec reports the faults as those of the whole workload.
func (b *builder) excludeFaultyPods() {
	var valid, faulty []*corev1.Pod
	var faults, allFaults []Finding
	reasons := map[string]string{}
	for i, pod := range b.Waiting {
		// A Pod that is like the one before it has the same faults.
		if i == 0 || !jobfile.Alike(b.Waiting[i-1], pod, b.pool) {
			faults = podFaults(pod, b.podSettings(pod))
			allFaults = append(allFaults, faults...)
		}
		if len(faults) == 0 {
			valid = append(valid, pod)
			continue
		}
		faulty = append(faulty, pod)
		reasons[pod.Name] = faults[0].Path + ": " + faults[0].Message
	}
	if len(faulty) == 0 || len(valid)+len(b.pods.bound) == 0 {
		return
	}
	b.Waiting = valid
	b.pods.excluded = faulty
	b.Excluded = reasons
	b.Findings = append(b.Findings, allFaults...)
	example := faulty[0].Name
	b.Roster.Remark = fmt.Sprintf("%d left out for faults, such as Pod %s: %s", len(reasons), example, reasons[example])
}

// sortNewestRevisionFirst makes the Pods of a Deployment's newest revision the needed ones, because the Pods of
// an earlier revision may be the very ones that could not be placed. A revision is as old as its first Pod in the list.
func sortNewestRevisionFirst(pods []*corev1.Pod) {
	createdAt := map[types.UID]int64{}
	for _, pod := range pods {
		owner := controllerOf(pod)
		if _, seen := createdAt[owner.UID]; !seen && otherControllers[owner.Kind].isRevision {
			createdAt[owner.UID] = pod.CreationTimestamp.Unix()
		}
	}
	if len(createdAt) <= 1 {
		return
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Compare(createdAt[controllerOf(b).UID], createdAt[controllerOf(a).UID])
	})
}
