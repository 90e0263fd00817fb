package workload_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func readOnSlurm(t *testing.T, key workload.Key, fields string, pods ...*corev1.Pod) workload.Reading {
	r := newReader(t, "pools: [{name: default, slurm: {url: 'http://slurm', tokenFile: jwt}}]", object(t, key, fields), pods...)
	return r.Read(r.Identify(key))
}

func slurmRequests(cpu string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.TerminationGracePeriodSeconds = new(int64(20))
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse("100Mi")}
	}
}

func TestPlaceholderOfAJob(t *testing.T) {
	options := []podOption{ofJob, slurmRequests("1"), annotation(model.SunkPrefix+"segment", "2"), func(p *corev1.Pod) {
		p.Spec.ActiveDeadlineSeconds = new(int64(60))
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	}}
	read := readOnSlurm(t, jobKey, "spec: {parallelism: 2}", pod("a", options...), pod("b", append(options, annotation(model.SunkPrefix+"slurm-job-id", "7"))...))
	require.Empty(t, read.Faults)
	assert.Equal(t, &model.Placeholder{CPUs: 1, MemoryMiB: 100, Segment: 2}, read.Roster.Spec.Placeholder)
	assert.Contains(t, read.Roster.Roles[0].Needs.Unsupported, "host port")
}

func TestFaultsOnSlurm(t *testing.T) {
	const pair = "spec: {parallelism: 2, minMember: 2, leaderWorkerTemplate: {size: 2}}"
	const template = "{spec: {schedulerName: %s, terminationGracePeriodSeconds: 20, containers: [{resources: {requests: {cpu: %d, memory: 1Mi}}}]}}"
	set := func(scheduler string, cpu int) string {
		return fmt.Sprintf("spec: {leaderWorkerTemplate: {size: 2, leaderTemplate: "+template+", workerTemplate: "+template+"}}", "muster", 1, scheduler, cpu)
	}
	one := slurmRequests("1")
	qos := func(value string) podOption { return annotation(model.SunkPrefix+"qos", value) }
	unset := func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = nil }
	pinned := func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = p.Spec.Containers[0].Resources.Requests }
	for name, test := range map[string]struct {
		key    workload.Key
		object string
		pods   []*corev1.Pod
		want   string
	}{
		"the same once rounded": {podGroupKey, pair, pods(pod("a", inPodGroup, one), pod("b", inPodGroup, slurmRequests("500m"))), ""},
		"unlike a bound Pod":    {podGroupKey, pair, pods(pod("a", inPodGroup, one, running), pod("b", inPodGroup, slurmRequests("2"))), ""},
		"two shapes":            {podGroupKey, pair, pods(pod("a", inPodGroup, one), pod("b", inPodGroup, slurmRequests("2"))), "Pod ml/b: spec: cpu is 2 here, but 1 for Pod a"},
		"two values":            {jobKey, pair, pods(pod("a", ofJob, one, qos("x")), pod("b", ofJob, one, qos("y"))), "qos is y here, but x for Pod a"},
		"the default grace":     {jobKey, pair, pods(pod("a", ofJob, one), pod("b", ofJob, one, unset)), "a grace period of 30s, Kubernetes' default, could"},
		"pinned":                {podKey, "", pods(pod("a", one, pinned)), "spec.containers[0].resources.limits.cpu: with Guaranteed QoS"},
		"topology":              {podKey, "", pods(pod("a", one, annotation("muster.dev/required-topology", "rack"))), "Slurm chooses the nodes"},
		"a leader, waiting":     {leaderKey, set("muster", 1), pods(groupMember(0, one)), ""},
		"a larger worker":       {leaderKey, set("muster", 2), pods(groupMember(0, one), groupMember(1, slurmRequests("2"))), "cpu is 2 here, but 1 for Pod train-0"},
		"a larger template":     {leaderKey, set("muster", 2), pods(groupMember(0, one)), "workerTemplate: cpu is 2 here, but 1 for the leaderTemplate"},
		"an earlier revision":   {leaderKey, set("muster", 2), pods(groupMember(0, one), groupMember(1, one)), ""},
		"a foreign template":    {leaderKey, set("other", 1), pods(groupMember(0, one)), "the workerTemplate asks for the scheduler other"},
		"a foreign worker":      {leaderKey, pair, pods(groupMember(0, one), groupMember(1, one, otherScheduler)), "Pod train-0-1 asks for the scheduler default-scheduler"},
		"a foreign leader":      {leaderKey, pair, pods(groupMember(0, one, otherScheduler), groupMember(1, one)), "Pod train-0 asks for the scheduler default-scheduler"},
	} {
		t.Run(name, func(t *testing.T) {
			read := readOnSlurm(t, test.key, test.object, test.pods...)
			assert.Len(t, read.Faults, min(len(test.want), 1))
			assert.Contains(t, read.Roster.Cause, test.want)
		})
	}
}

func TestRecurs(t *testing.T) {
	for name, test := range map[string]struct {
		object string
		pods   []*corev1.Pod
		gone   bool
		want   bool
	}{
		"one by default":     {object: "spec: {}", pods: pods(groupMember(0)), want: true},
		"a deleted leader":   {object: "spec: {replicas: 2}", pods: pods(groupMember(0, deleted)), want: true},
		"no Pod left":        {object: "spec: {replicas: 1}", want: true},
		"a new leader":       {object: "spec: {replicas: 1}", pods: pods(groupMember(0, uid("next"))), want: true},
		"scaled away":        {object: "spec: {replicas: 0}", pods: pods(groupMember(0))},
		"a set that is gone": {pods: pods(groupMember(0))},
		"a set that goes":    {object: "spec: {replicas: 1}", pods: pods(groupMember(0)), gone: true},
	} {
		set := object(t, leaderKey, test.object)
		if test.gone {
			set.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
		}
		r := newReader(t, "", set, test.pods...)
		w := r.Identify(leaderKey)
		w.UID = "uid-train-0"
		assert.Equal(t, test.want, r.Read(w).Roster.WillBeRecreated, name)
	}
}
