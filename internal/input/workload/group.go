package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// readGroupOf reads what every sort of PodGroup has: a minimum, over any controllers.
func (s *reading) readGroupOf(least int, path string) {
	s.Roster.Min, s.MinPath = max(least, 1), path
	s.excludeFaulty()
	newestRevisionFirst(s.Waiting)
	// A group that was made again finds its predecessor's Pods running.
	inherited := s.peers(s.bound, func(pod *corev1.Pod) bool {
		holder := s.Objects.HeldFor(pod)
		return holder != "" && holder != s.workload.UID
	})
	// Succeeded Pods make up only for those that will not come.
	s.Roster.Done = len(inherited) + min(len(s.succeededPeers()), max(0, s.Roster.Min-s.wanted()))
	if len(s.all) == 1 && s.Roster.Min > 1 && controller(s.all[0]).Kind == "StatefulSet" {
		s.Roster.Remark = "a StatefulSet makes one Pod at a time unless its podManagementPolicy is Parallel"
	}
}

// wanted is how many Pods the waiting ones' controllers want at once, as far as can be told.
func (s *reading) wanted() (n int) {
	waiting := map[metav1.OwnerReference]int{}
	for _, pod := range s.Waiting {
		owner := controller(pod)
		waiting[metav1.OwnerReference{Kind: owner.Kind, Name: owner.Name}]++
	}
	for owner, count := range waiting {
		var j job
		if o := jobKind.object(s.Objects, Key{Namespace: s.workload.Namespace, Name: owner.Name}); owner.Kind == jobKind.name && o != nil &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &j) == nil {
			_, wanted := j.wants(nil, count)
			count = max(count, wanted)
		}
		n += count
	}
	return n
}

// excludeFaulty keeps a bad rollout from taking the group's sound Pods with it. If
// none is sound, the faults are the whole workload's.
func (s *reading) excludeFaulty() {
	var sound []*corev1.Pod
	var faults, all []Finding
	excluded := map[string]string{}
	for i, pod := range s.Waiting {
		if i == 0 || !jobfile.Alike(s.Waiting[i-1], pod, s.pool) {
			faults = findings(pod, s.readPod(pod))
			all = append(all, faults...)
		}
		if len(faults) == 0 {
			sound = append(sound, pod)
		} else {
			excluded[pod.Name] = faults[0].Path + ": " + faults[0].Message
		}
	}
	if len(excluded) > 0 && len(sound)+len(s.bound) > 0 {
		s.excluded = slices.DeleteFunc(s.Waiting, func(pod *corev1.Pod) bool { return excluded[pod.Name] == "" })
		s.Waiting, s.Excluded, s.Findings = sound, excluded, append(s.Findings, all...)
		s.Roster.Remark = fmt.Sprintf("%d left out for faults, such as Pod %s: %s", len(excluded), s.excluded[0].Name, excluded[s.excluded[0].Name])
	}
}

// newestRevisionFirst makes a Deployment's latest Pods the needed ones. Its earlier
// ones may be the very Pods that could not be placed.
func newestRevisionFirst(pods []*corev1.Pod) {
	began := map[types.UID]int64{}
	for _, pod := range slices.Backward(pods) {
		if owner := controller(pod); owner.Kind == "ReplicaSet" {
			began[owner.UID] = -pod.CreationTimestamp.Unix()
		}
	}
	if len(began) > 1 {
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(began[controller(a).UID], began[controller(b).UID]) })
	}
}
