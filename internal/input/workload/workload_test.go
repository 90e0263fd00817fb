package workload_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func TestOf(t *testing.T) {
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want workload.Key
	}{
		"alone":                    {pod("a"), podKey},
		"a Job's":                  {pod("a", ofJob), jobKey},
		"another API's Job":        {pod("a", ofJob, func(p *corev1.Pod) { p.OwnerReferences[0].APIVersion = "batch.volcano.sh/v1alpha1" }), podKey},
		"a leader":                 {groupMember(0), leaderKey},
		"a worker":                 {groupMember(3), leaderKey},
		"a PodGroup over a Job":    {pod("a", ofJob, inPodGroup), podGroupKey},
		"Volcano over a group":     {groupMember(1, inVolcano), volcanoKey},
		"Volcano's other spelling": {pod("a", annotation("scheduling.volcano.sh/group-name", "train")), volcanoKey},
	} {
		assert.Equal(t, c.want, workload.KeyNamedBy(c.pod), name)
	}
}

func TestConcerning(t *testing.T) {
	r := newReader(t, "", nil)
	assert.Equal(t, []workload.Key{jobKey}, r.AffectedByObject(object(t, jobKey, "spec: {}")))
	keys := r.AffectedByObject(object(t, leaderKey, "spec: {replicas: 2}, status: {replicas: 3}"))
	require.Len(t, keys, 3)
	assert.Equal(t, leaderKey, keys[0])
}

func TestJob(t *testing.T) {
	const four = "spec: {parallelism: 4, completions: 4}"
	runReadCases(t, jobKey, []readCase{
		{name: "no Pods yet", object: four, want: "min 4 | open"},
		{name: "defaults", object: "spec: {}", pods: pods(pod("a", ofJob)), want: "min 1 a | open"},
		{name: "fewer completions", object: "spec: {parallelism: 4, completions: 2}", want: "min 2 | open"},
		{name: "indexes are numbers", object: four, pods: pods(pod("a", ofJob, index(10)), pod("b", ofJob, index(9))), want: "min 4 b a | open"},
		{name: "oldest first", object: four, pods: pods(pod("a", ofJob, createdAt(2)), pod("b", ofJob, createdAt(1))), want: "min 4 b a | open"},
		{name: "a late replacement counts the Pod that succeeded", object: four,
			pods: pods(pod("a", ofJob, succeeded), pod("b", ofJob, failed), pod("c", ofJob, running), pod("d", ofJob, running), pod("e", ofJob)),
			want: "min 4 done 1 e | open"},
		{name: "a success outlives its Pod", object: four + ", status: {succeeded: 3}", pods: pods(pod("a", ofJob)), want: "min 4 done 3 a | open"},
		{name: "later Pods are as many as the first", object: "spec: {parallelism: 3, completions: 9}, status: {succeeded: 3}", want: "min 3 | open"},
		{name: "the last Pods are fewer", object: "spec: {parallelism: 3, completions: 5}, status: {succeeded: 3}", want: "min 3 done 1 | open"},
		{name: "failed indexes do not come back", object: four + `, status: {failedIndexes: "0,2-3"}`, want: "min 4 done 3 | open"},
		{name: "a work queue makes no more", object: "spec: {parallelism: 4}, status: {succeeded: 1}", pods: pods(pod("a", ofJob)), want: "min 4 done 3 a | open"},
		{name: "a replacement beside a terminating Pod", object: four,
			pods: pods(pod("a", ofJob, index(0), running, deleted), pod("b", ofJob, index(0)), pod("c", ofJob, deleted)), want: "min 4 b | open"},
		{name: "bound by another installation", object: four,
			pods: pods(pod("a", ofJob, running, annotation("muster.dev/installation", "there")), pod("b", ofJob)), want: "min 4 done 1 b | open"},
		{name: "gated", object: four, pods: pods(pod("a", ofJob, gated), pod("b", ofJob)), want: "min 4 b | open | 1 held back by scheduling gates, such as quota"},
		{name: "its predecessor's Pods", object: four, pods: pods(pod("a", ofJobWithUID("old")), pod("b", ofJob)), want: "min 4 b | open"},
		{name: "replaced", object: four, uid: "old", pods: pods(pod("a", ofJobWithUID("old")), pod("b", ofJob)),
			want: "min 0 (a) | withdrawn | Job ml/train was deleted, and another has its name"},
		{name: "gone", uid: "uid", want: "min 0 | withdrawn | Job ml/train was deleted"},
		{name: "going", object: four + `, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`, want: "min 4 | withdrawn | Job ml/train was deleted"},
		{name: "suspended", object: "spec: {suspend: true}", pods: pods(pod("a", ofJob)), want: "min 1 (a) | withdrawn | Job ml/train is suspended"},
		{name: "scaled to nothing", object: "spec: {parallelism: 0}", want: "min 0 | withdrawn | Job ml/train has a parallelism of 0"},
		{name: "resumed", object: `status: {conditions: [{type: Suspended, status: "False"}, {type: Failed, status: "False"}]}`, want: "min 1 | open"},
		{name: "succeeded", object: `status: {conditions: [{type: SuccessCriteriaMet, status: "True"}]}`, want: "min 1 | succeeded | Job ml/train succeeded"},
		{name: "failed", object: `status: {conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded, message: too often}]}`,
			want: "min 1 | failed | Job ml/train failed: BackoffLimitExceeded: too often"},
		{name: "too large", object: "spec: {parallelism: 20001}",
			want: "min 20001 | withdrawn | Job ml/train: spec.parallelism: the gang has 20001 members, and maxGangSize is 20000; use fewer"},
	})
}

func TestLeaderWorkerSet(t *testing.T) {
	const three = "spec: {leaderWorkerTemplate: {size: 3, workerTemplate: {spec: {schedulerName: muster}}}}"
	const title = "the leader of LeaderWorkerSet group ml/train-0"
	recreated := func() []*corev1.Pod {
		return pods(groupMember(0, createdAt(5)), groupMember(1, createdAt(5)), groupMember(2, createdAt(1)))
	}
	runReadCases(t, leaderKey, []readCase{
		{name: "whole", object: three, pods: pods(groupMember(10), groupMember(2), groupMember(0)), want: "min 3 train-0 train-0-2 train-0-10"},
		{name: "by its Pods alone", pods: pods(groupMember(0, annotation(workload.GroupSizeAnnotation, "2"))), want: "min 2 train-0"},
		{name: "resized in a rollout", object: three, pods: pods(groupMember(0, annotation(workload.GroupSizeAnnotation, "2"))), want: "min 2 train-0"},
		{name: "recreated: the new group", object: three, pods: recreated(), want: "min 3 train-0 train-0-1"},
		{name: "recreated: the old group", object: three, pods: recreated(), uid: "old",
			want: "min 3 (train-0-2) | withdrawn | " + title + " was deleted, and another has its name"},
		{name: "leader going", object: three, pods: pods(groupMember(0, deleted), groupMember(1)), want: "min 3 (train-0-1) | withdrawn | " + title + " was deleted"},
		{name: "no leader", object: three, pods: pods(groupMember(1)), want: "min 3 (train-0-1) | withdrawn | " + title + " does not exist..."},
		{name: "LeaderReady", object: "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2}}", pods: pods(groupMember(0)),
			want: "min 2 train-0 | startupPolicy: LeaderReady makes no worker..."},
		{name: "LeaderReady with no workers", object: "spec: {startupPolicy: LeaderReady}", pods: pods(groupMember(0)), want: "min 1 train-0"},
		{name: "a template for another scheduler", object: "spec: {leaderWorkerTemplate: {size: 2}}", pods: pods(groupMember(0)),
			want: "min 2 train-0 | the workerTemplate asks for the scheduler default-scheduler, so the gang can never be complete; give every member the schedulerName muster"},
		{name: "a webhook sets the scheduler", object: "spec: {leaderWorkerTemplate: {size: 3}}", pods: pods(groupMember(0), groupMember(1)), want: "min 3 train-0 train-0-1"},
		{name: "a leader for another scheduler", object: three, pods: pods(groupMember(0, otherScheduler, running), groupMember(1), groupMember(2)),
			want: "min 3 train-0-1 train-0-2 | Pod train-0 asks for the scheduler default-scheduler..."},
	})

	r := newReader(t, "", object(t, leaderKey, three), groupMember(0), groupMember(1), groupMember(2))
	read := r.Read(r.Identify(leaderKey))
	assert.Equal(t, "uid-train-0", read.Roster.Spec.Workload.UID)
	assert.Equal(t, "train", read.Roster.Spec.JobSet)
	assert.Equal(t, &corev1.ObjectReference{APIVersion: leaderKey.APIVersion, Kind: leaderKey.Kind, Namespace: "ml", Name: "train", UID: "uid"}, read.Subject)
	require.Len(t, read.Roster.Roles, 2)
	assert.Equal(t, "leader", read.Roster.Roles[0].Name)
	assert.Equal(t, gang.RosterPod{Pod: gang.Pod{Name: "train-0-2", UID: "uid-train-0-2", Index: "2"}, Role: 1}, read.Roster.Pods[2])
}

func TestPodGroup(t *testing.T) {
	const two = "spec: {minMember: 2}"
	runReadCases(t, podGroupKey, []readCase{
		{name: "surplus", object: two, pods: pods(pod("a", inPodGroup), pod("b", inPodGroup), pod("c", inPodGroup)), want: "min 2 a b c"},
		{name: "no minimum", object: "spec: {}", want: "min 1"},
		{name: "missing", pods: pods(pod("a", inPodGroup)),
			want: "min 0 (a) | withdrawn | PodGroup ml/train does not exist; create it, or remove the label scheduling.x-k8s.io/pod-group from its Pods"},
		{name: "the old group takes nothing of the new", object: "spec: {minMember: 4}", uid: "old", pods: pods(pod("a", inPodGroup), pod("b", inPodGroup)),
			want: "min 0 | withdrawn | PodGroup ml/train was deleted, and another has its name"},
		{name: "its Pods were deleted by hand", object: two, pods: pods(pod("a", inPodGroup, deleted)), want: "min 2"},
		{name: "a peer has succeeded", object: two, pods: pods(pod("a", inPodGroup, ofJob, succeeded), pod("b", inPodGroup, ofJob)), want: "min 2 done 1 b"},
		{name: "an earlier run has succeeded", object: two, pods: pods(pod("a", inPodGroup, ofJobWithUID("old"), succeeded), pod("b", inPodGroup, ofJob)), want: "min 2 b"},
		{name: "bare Pods are no peers", object: two, pods: pods(pod("a", inPodGroup, succeeded), pod("b", inPodGroup)), want: "min 2 b"},
		{name: "it needs another scheduler's Pod", object: two, pods: pods(pod("a", inPodGroup, otherScheduler), pod("b", inPodGroup)), want: "min 2 b | Pod a asks for the scheduler..."},
		{name: "it can do without one", object: two, pods: pods(pod("a", inPodGroup, otherScheduler), pod("b", inPodGroup), pod("c", inPodGroup)), want: "min 2 b c"},
		{name: "a StatefulSet's first Pod", object: two, pods: pods(pod("a", inPodGroup, ofJob, func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "StatefulSet" })),
			want: "min 2 a | a StatefulSet makes one Pod at a time..."},
		{name: "the wrong type", object: "spec: {minMember: two}", want: "min 0 | withdrawn | PodGroup ml/train: spec: a field has the wrong type..."},
	})
}

func TestScheduleTimeout(t *testing.T) {
	for fields, want := range map[string]time.Duration{
		"spec: {}":                             0,
		"spec: {scheduleTimeoutSeconds: -1}":   0,
		"spec: {scheduleTimeoutSeconds: 10}":   10 * time.Second,
		"spec: {schedulingTimeoutSeconds: 60}": time.Minute,
		`metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"schedulingTimeoutSeconds":60}}'}}`: time.Minute,
	} {
		r := newReader(t, "", object(t, podGroupKey, fields), pod("a", inPodGroup))
		assert.Equal(t, want, r.Read(r.Identify(podGroupKey)).Roster.Spec.ScheduleTimeout, fields)
	}
}

func TestVolcano(t *testing.T) {
	const tasks = "spec: {minMember: 2, minTaskMember: {ps: 1, worker: 1}}"
	a, b := pod("a", inVolcano, task("worker")), pod("b", inVolcano, task("worker"))
	runReadCases(t, volcanoKey, []readCase{
		{name: "each task's needed Pods first", object: tasks, pods: pods(a, b, pod("c", inVolcano, task("ps"))), want: "min 2 a c b"},
		{name: "a task is short", object: tasks, pods: pods(a, b), want: "min 2 a b | task ps has 0 of the 1 Pods that minTaskMember asks for"},
		{name: "a task is running", object: tasks, pods: pods(a, pod("c", inVolcano, task("ps"), running)), want: "min 2 a"},
		{name: "tasks beyond minMember", object: "spec: {minMember: 1, minTaskMember: {ps: 1, worker: 1}}", pods: pods(a), want: "min 1 a"},
		{name: "soft topology", object: "spec: {networkTopology: {mode: soft}}", pods: pods(a), want: "min 1 a"},
		{name: "hard topology", object: "spec: {networkTopology: {}}", pods: pods(a), want: "min 1 a | Muster cannot honour a hard networkTopology..."},
		{name: "subgroups", object: "spec: {subGroupPolicy: [{name: x}]}", pods: pods(a), want: "min 1 a | Muster cannot honour a subGroupPolicy..."},
	})
	for _, c := range []struct{ group, annotation, want string }{{"default", "", "ml"}, {"vision", "", "vision"}, {"vision", "speech", "speech"}} {
		r := newReader(t, "", object(t, volcanoKey, "spec: {queue: "+c.group+"}"), pod("a", inVolcano, annotation("muster.dev/queue", c.annotation)))
		assert.Equal(t, c.want, r.Read(r.Identify(volcanoKey)).Roster.Spec.Queue)
	}
}

func TestLonePod(t *testing.T) {
	runReadCases(t, podKey, []readCase{
		{name: "waiting", pods: pods(pod("a")), want: "min 1 a"},
		{name: "going", pods: pods(pod("a", deleted)), want: "min 1 | withdrawn | Pod ml/a was deleted"},
		{name: "gone", uid: "old", want: "min 1 | withdrawn | Pod ml/a was deleted"},
		{name: "replaced", uid: "old", pods: pods(pod("a", uid("new"))), want: "min 1 | withdrawn | Pod ml/a was deleted, and another has its name"},
	})
}

func readJob(t testing.TB, settings string, list ...*corev1.Pod) workload.Reading {
	for _, p := range list {
		ofJob(p)
	}
	r := newReader(t, settings, object(t, jobKey, "metadata: {labels: {team: x}}, spec: {parallelism: 4}"), list...)
	return r.Read(r.Identify(jobKey))
}

func TestRoles(t *testing.T) {
	app := label("app", "train")
	limit := func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(60)) }
	roster := readJob(t, "", pod("a", app, index(0), cpu("1")), pod("b", app, index(1), cpu("2"), limit), pod("c", app, index(2), cpu("1000m")),
		pod("d", app, index(3), cpu("1"), annotation("awaited", "a volume"))).Roster
	require.Len(t, roster.Roles, 3)
	assert.Equal(t, model.Role{Name: "worker", Namespace: "ml", Labels: map[string]string{"app": "train"},
		Needs: model.Needs{Cluster: "east", Requests: model.Resources{"cpu": 1000}}}, roster.Roles[0])
	assert.Equal(t, time.Minute, roster.Roles[1].TimeLimit)
	assert.Equal(t, "a volume", roster.Roles[2].Needs.Awaited)
	assert.Equal(t, gang.RosterPod{Pod: gang.Pod{Name: "c", UID: "uid-c", Index: "2"}}, roster.Pods[2])

	nearLeader := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: "rack", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workload.CompletionIndexLabel: "0"}}},
		}}}
	}
	roster = readJob(t, "", pod("a", index(0)), pod("b", index(1), nearLeader)).Roster
	assert.Equal(t, map[string]string{workload.CompletionIndexLabel: "0"}, roster.Roles[0].Labels)
}

func TestSpec(t *testing.T) {
	annotated := func(p *corev1.Pod) {
		require.NoError(t, json.Unmarshal([]byte(`{"muster.dev/queue": "vision", "muster.dev/pool": "default", "muster.dev/required-topology": "rack",
			"muster.dev/segment": "2", "muster.dev/on-member-failure": "restart-gang", "muster.dev/on-preemption": "requeue",
			"muster.dev/submitter": "ann", "muster.dev/rank": "0", "muster.dev/gang": "x", "muster.dev/leader": "y"}`), &p.Annotations))
		p.Spec.PreemptionPolicy = new(corev1.PreemptNever)
		p.Spec.RestartPolicy = corev1.RestartPolicyAlways
	}
	read := readJob(t, "priorityClasses: [{name: low, value: 1, preemptible: true}]", pod("a", annotated, class("lowest", -9)), pod("b", annotated, class("low", -5)))
	require.Empty(t, read.Faults)
	assert.Equal(t, model.Spec{
		Workload: read.Roster.Spec.Workload, Queue: "vision", Name: "train", JobSet: "train", Pool: "default", Labels: map[string]string{"team": "x"},
		Class: model.PriorityClass{Name: "low", Value: -5, Preemptible: true}, Preempts: model.PreemptNone, LongRunning: true,
		Topology: model.Topology{Required: "rack", Segment: 2}, OnMemberFailure: model.RestartGang, OnPreemption: model.Requeue, MaxRestarts: 3,
		AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute, Submitter: "ann",
	}, read.Roster.Spec)
	assert.Equal(t, "east", read.Roster.Spec.Workload.Cluster)
}

func TestFaults(t *testing.T) {
	rack := annotation("muster.dev/required-topology", "rack")
	for _, c := range []struct {
		settings string
		pods     []*corev1.Pod
		want     string
	}{
		{"", pods(pod("a", annotation("muster.dev/qeue", "x"))), `Pod ml/a: metadata.annotations["muster.dev/qeue"]: unknown annotation; did you mean "muster.dev/queue"?`},
		{"", pods(pod("a"), pod("b", annotation("muster.dev/colour", "x"))), `Pod ml/b: metadata.annotations["muster.dev/colour"]: unknown annotation`},
		{"", pods(pod("a", rack), pod("b")), `Pod ml/b: metadata.annotations["muster.dev/required-topology"]: this is "" here, but "rack" on Pod a`},
		{"", pods(pod("a", rack, annotation("muster.dev/segment", "3"))), "4 members cannot be split into segments of 3"},
		{"", pods(pod("a", annotation("muster.dev/on-preemption", "retry"))), `"retry" is not one of`},
		{"", pods(pod("a", annotation("muster.dev/pool", "hpc"))), `its cluster's pool, which is default and not "hpc"`},
		{"", pods(pod("a", annotation("muster.dev/queue", "a.b"))), "not a valid queue name"},
		{"", pods(pod("a", annotation("armadaproject.io/gangCardinality", "8"))), "use a Job or a PodGroup"},
		{"queues: [{name: x}]", pods(pod("a")), "this defaults to ml, and there is no such queue"},
		{"queues: [{name: ml}]", pods(pod("a", annotation("muster.dev/queue", "x"))), "there is no queue x"},
		{"queues: [{name: ml, namespaces: [x]}]", pods(pod("a")), `metadata.namespace: queue ml may not use the namespace "ml"`},
		{"{pools: [{name: x}], queues: [{name: ml, pools: [x]}]}", pods(pod("a")), `queue ml may not use the pool "default"`},
		{"queues: [{name: ml, priorityClasses: [armada-default]}]", pods(pod("a"), pod("b", class("high", 0))), `Pod ml/b: spec.priorityClassName: queue ml may not use`},
		{"queues: [{name: ml, priorityClasses: [armada-default]}]", pods(pod("a")), ""},
		{"queues: [{name: x}]", pods(pod("a", running, annotation("muster.dev/qeue", "x"))), ""},
	} {
		read := readJob(t, c.settings, c.pods...)
		if c.want == "" {
			assert.Empty(t, read.Faults)
			continue
		}
		assert.Contains(t, read.Roster.Cause, c.want)
		assert.Len(t, read.Faults, 1, c.want)
		assert.False(t, read.Roster.NeedsGang())
		assert.Len(t, read.Waiting, len(c.pods))
	}

	r := newReader(t, "", nil, pod("a"))
	r.Cluster.Kubernetes.Namespaces = []string{"other"}
	assert.Contains(t, r.Read(r.Identify(podKey)).Roster.Cause, "does not work in the namespace ml")
}

func BenchmarkRead(b *testing.B) {
	var list []*corev1.Pod
	for i := range 1000 {
		list = append(list, pod(strconv.Itoa(i), ofJob, index(i), cpu("1"), label("app", "train"), annotation("muster.dev/queue", "ml")))
	}
	r := newReader(b, "", object(b, jobKey, "spec: {parallelism: 1000}"), list...)
	w := r.Identify(jobKey)
	for b.Loop() {
		r.Read(w)
	}
}
