package workload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

// replicaSetPod returns a Pod of a ReplicaSet that is in the PodGroup.
func replicaSetPod(name, set string, options ...podOption) *corev1.Pod {
	p := pod(name, append(options, inPodGroup)...)
	p.Spec.RestartPolicy = corev1.RestartPolicyAlways
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: set, UID: types.UID(set), Controller: new(true)}}
	return p
}

func readGroupOf2(t *testing.T, pods ...*corev1.Pod) workload.Reading {
	r := newReader(t, "", object(t, podGroupKey, "spec: {minMember: 2}"), pods...)
	return r.Read(r.Identify(podGroupKey))
}

func TestWhatCountsTowardsAPodGroupsMinimum(t *testing.T) {
	before := annotation("muster.dev/workload-uid", "predecessor")
	for name, test := range map[string]struct {
		pods []*corev1.Pod
		done int
	}{
		"not a service that was told to stop": {[]*corev1.Pod{replicaSetPod("a", "s", succeeded), replicaSetPod("b", "s")}, 0},
		"not a Job's first wave":              {[]*corev1.Pod{pod("a", inPodGroup, ofJob, succeeded), pod("b", inPodGroup, ofJob), pod("c", inPodGroup, ofJob)}, 0},
		"a predecessor's Pod":                 {[]*corev1.Pod{replicaSetPod("a", "s", running, before), replicaSetPod("b", "s")}, 1},
		"not under another controller":        {[]*corev1.Pod{replicaSetPod("a", "old", running, before), replicaSetPod("b", "s")}, 0},
	} {
		assert.Equal(t, test.done, readGroupOf2(t, test.pods...).Roster.Done, name)
	}
}

func TestARolloutsNewestPodsAreTheNeededOnes(t *testing.T) {
	roster := readGroupOf2(t, replicaSetPod("a", "old", createdAt(1)), replicaSetPod("b", "new", createdAt(2)), replicaSetPod("c", "old", createdAt(3))).Roster
	assert.Equal(t, "b", roster.Pods[0].Name)
}

func TestAPodGroupGoesOnWithoutAFaultyPod(t *testing.T) {
	read := readGroupOf2(t, replicaSetPod("a", "old"), replicaSetPod("b", "new", annotation("muster.dev/queue", "not a name")))
	assert.Empty(t, read.Faults)
	assert.Len(t, read.Roster.Pods, 1)
	assert.Len(t, read.Waiting, 2)
	assert.Contains(t, read.Excluded["b"], "muster.dev/queue")
}
