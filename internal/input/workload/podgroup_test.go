package workload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

func replica(name, set string, changes ...change) *corev1.Pod {
	p := pod(name, append(changes, grouped)...)
	p.Spec.RestartPolicy = corev1.RestartPolicyAlways
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: set, UID: types.UID(set), Controller: new(true)}}
	return p
}

func readGroupOf2(t *testing.T, pods ...*corev1.Pod) workload.Reading {
	r := reader(t, "", object(t, podGroupKey, "spec: {minMember: 2}"), pods...)
	return r.Read(r.Identify(podGroupKey))
}

func TestWhatCountsTowardsAPodGroupsMinimum(t *testing.T) {
	before := note("muster.dev/workload-uid", "predecessor")
	for name, test := range map[string]struct {
		pods []*corev1.Pod
		done int
	}{
		"not a service that was told to stop": {[]*corev1.Pod{replica("a", "s", succeeded), replica("b", "s")}, 0},
		"not a Job's first wave":              {[]*corev1.Pod{pod("a", grouped, ofJob, succeeded), pod("b", grouped, ofJob), pod("c", grouped, ofJob)}, 0},
		"a predecessor's Pod":                 {[]*corev1.Pod{replica("a", "s", running, before), replica("b", "s")}, 1},
		"not under another controller":        {[]*corev1.Pod{replica("a", "old", running, before), replica("b", "s")}, 0},
	} {
		assert.Equal(t, test.done, readGroupOf2(t, test.pods...).Roster.Done, name)
	}
}

func TestARolloutsNewestPodsAreTheNeededOnes(t *testing.T) {
	roster := readGroupOf2(t, replica("a", "old", made(1)), replica("b", "new", made(2)), replica("c", "old", made(3))).Roster
	assert.Equal(t, "b", roster.Pods[0].Name)
}

func TestAPodGroupGoesOnWithoutAFaultyPod(t *testing.T) {
	read := readGroupOf2(t, replica("a", "old"), replica("b", "new", note("muster.dev/queue", "not a name")))
	assert.Empty(t, read.Faults)
	assert.Len(t, read.Roster.Pods, 1)
	assert.Len(t, read.Waiting, 2)
	assert.Contains(t, read.Excluded["b"], "muster.dev/queue")
}
