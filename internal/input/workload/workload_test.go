package workload_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// Every object is ml/train, with the UID "uid".
var (
	jobKey      = workload.Key{APIVersion: "batch/v1", Kind: "Job", Namespace: "ml", Name: "train"}
	groupKey    = workload.Key{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Namespace: "ml", Name: "train-0"}
	podGroupKey = workload.Key{APIVersion: "scheduling.x-k8s.io/v1alpha1", Kind: "PodGroup", Namespace: "ml", Name: "train"}
	volcanoKey  = workload.Key{APIVersion: "scheduling.volcano.sh/v1beta1", Kind: "PodGroup", Namespace: "ml", Name: "train"}
	podKey      = workload.Key{APIVersion: "v1", Kind: "Pod", Namespace: "ml", Name: "a"}
)

type cluster struct {
	objects []*unstructured.Unstructured
	pods    []*corev1.Pod
}

func (c cluster) Object(key workload.Key) *unstructured.Unstructured {
	if i := slices.IndexFunc(c.objects, func(o *unstructured.Unstructured) bool { return o != nil && workload.KeyOfObject(o) == key }); i >= 0 {
		return c.objects[i]
	}
	return nil
}

func (c cluster) Parts(key workload.Key) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *unstructured.Unstructured) bool { return o == nil || workload.Parent(o) != key })
}

func (c cluster) Pod(_, name string) *corev1.Pod {
	if i := slices.IndexFunc(c.pods, func(p *corev1.Pod) bool { return p.Name == name }); i >= 0 {
		return c.pods[i]
	}
	return nil
}

// Node is in the zone of its name.
func (cluster) Node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"zone": name}}}
}

func (c cluster) Pods(key workload.Key) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *corev1.Pod) bool { return workload.Of(p) != key })
}

func (cluster) HeldFor(p *corev1.Pod) string {
	if p.Annotations["muster.dev/installation"] != "here" {
		return ""
	}
	return cmp.Or(p.Annotations["muster.dev/workload-uid"], "uid")
}

func (cluster) ReadClaims(pods []*corev1.Pod, roles []model.Role) {
	for i, p := range pods {
		roles[i].Needs.Awaited = p.Annotations["awaited"]
	}
}

// object takes the fields of a YAML flow map. With none, there is no object.
func object(t testing.TB, key workload.Key, fields string) *unstructured.Unstructured {
	if fields == "" {
		return nil
	}
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("\n{"+fields+"}"), &o.Object))
	o.SetAPIVersion(key.APIVersion)
	o.SetKind(key.Kind)
	o.SetNamespace("ml")
	o.SetName("train")
	o.SetUID("uid")
	return o
}

func reader(t testing.TB, settings string, o *unstructured.Unstructured, pods ...*corev1.Pod) workload.Reader {
	c, err := config.Parse("", []byte(settings))
	require.NoError(t, err)
	return workload.Reader{Config: c, Objects: cluster{[]*unstructured.Unstructured{o}, pods},
		Cluster: config.Cluster{Name: "east", Pool: "default", Kubernetes: &config.Kubernetes{Namespaces: []string{"ml"}}}}
}

type change = func(*corev1.Pod)

func pod(name string, changes ...change) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{SchedulerName: "muster", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{}}},
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

func label(key, value string) change { return func(p *corev1.Pod) { p.Labels[key] = value } }
func note(key, value string) change  { return func(p *corev1.Pod) { p.Annotations[key] = value } }
func index(i int) change             { return label(workload.CompletionIndex, strconv.Itoa(i)) }
func task(name string) change        { return note("volcano.sh/task-spec", name) }
func uid(id types.UID) change        { return func(p *corev1.Pod) { p.UID = id } }
func made(second int64) change {
	return func(p *corev1.Pod) { p.CreationTimestamp = metav1.Unix(second, 0) }
}

func ownedBy(id types.UID) change {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: id, Controller: new(true)}}
	}
}

func in(phase corev1.PodPhase) change {
	return func(p *corev1.Pod) {
		p.Spec.NodeName, p.Status.Phase, p.Annotations["muster.dev/installation"] = "node", phase, "here"
	}
}

func cpu(amount string) change {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(amount)}
	}
}

func class(name string, value int32) change {
	return func(p *corev1.Pod) { p.Spec.PriorityClassName, p.Spec.Priority = name, &value }
}

func deleted(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Unix(1, 0)) }
func foreign(p *corev1.Pod) { p.Spec.SchedulerName = "default-scheduler" }
func gated(p *corev1.Pod)   { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }

var (
	running, succeeded, failed = in(corev1.PodRunning), in(corev1.PodSucceeded), in(corev1.PodFailed)

	ofJob     = ownedBy("uid")
	grouped   = label("scheduling.x-k8s.io/pod-group", "train")
	inVolcano = note("scheduling.k8s.io/group-name", "train")
)

func member(i int, changes ...change) *corev1.Pod {
	name := strings.TrimSuffix(fmt.Sprintf("train-0-%d", i), "-0")
	return pod(name, append([]change{label(workload.SetName, "train"), label(workload.GroupIndex, "0"), label(workload.WorkerIndex, strconv.Itoa(i))}, changes...)...)
}

func pods(list ...*corev1.Pod) []*corev1.Pod { return list }

// summary puts a reading on one line. The Pods of a roster that is over are in brackets.
func summary(r workload.Reading) string {
	text := fmt.Sprintf("min %d", r.Roster.Min)
	if r.Roster.Done > 0 {
		text += fmt.Sprintf(" done %d", r.Roster.Done)
	}
	for _, p := range r.Roster.Pods {
		text += " " + p.Name
	}
	for _, p := range r.Waiting[len(r.Roster.Pods):] {
		text += " (" + p.Name + ")"
	}
	for _, more := range []string{string(r.Roster.Phase), r.Roster.Cause, r.Roster.Remark, r.Roster.Obstacle} {
		if more != "" {
			text += " | " + more
		}
	}
	return text
}

type story struct {
	name, object string
	pods         []*corev1.Pod
	// uid is that of an earlier workload to ask about.
	uid string
	// want may end in "...".
	want string
}

func tell(t *testing.T, key workload.Key, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			r := reader(t, "", object(t, key, s.object), s.pods...)
			w := r.Identify(key)
			if s.uid != "" {
				w.UID = s.uid
			}
			read := r.Read(w)
			got := summary(read)
			if start, cut := strings.CutSuffix(s.want, "..."); cut && len(got) > len(start) {
				got = got[:len(start)] + "..."
			}
			assert.Equal(t, s.want, got)

			slices.Reverse(s.pods)
			assert.Equal(t, read, r.Read(w), "a cache lists Pods in any order")
		})
	}
}

func TestOf(t *testing.T) {
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want workload.Key
	}{
		"alone":                    {pod("a"), podKey},
		"a Job's":                  {pod("a", ofJob), jobKey},
		"another API's Job":        {pod("a", ofJob, func(p *corev1.Pod) { p.OwnerReferences[0].APIVersion = "batch.volcano.sh/v1alpha1" }), podKey},
		"a leader":                 {member(0), groupKey},
		"a worker":                 {member(3), groupKey},
		"a PodGroup over a Job":    {pod("a", ofJob, grouped), podGroupKey},
		"Volcano over a group":     {member(1, inVolcano), volcanoKey},
		"Volcano's other spelling": {pod("a", note("scheduling.volcano.sh/group-name", "train")), volcanoKey},
	} {
		assert.Equal(t, c.want, workload.Of(c.pod), name)
	}
}

func TestConcerning(t *testing.T) {
	r := reader(t, "", nil)
	assert.Equal(t, []workload.Key{jobKey}, r.Concerning(object(t, jobKey, "spec: {}")))
	keys := r.Concerning(object(t, groupKey, "spec: {replicas: 2}, status: {replicas: 3}"))
	require.Len(t, keys, 3)
	assert.Equal(t, groupKey, keys[0])
}

func TestJob(t *testing.T) {
	const four = "spec: {parallelism: 4, completions: 4}"
	tell(t, jobKey, []story{
		{name: "no Pods yet", object: four, want: "min 4 | open"},
		{name: "defaults", object: "spec: {}", pods: pods(pod("a", ofJob)), want: "min 1 a | open"},
		{name: "fewer completions", object: "spec: {parallelism: 4, completions: 2}", want: "min 2 | open"},
		{name: "indexes are numbers", object: four, pods: pods(pod("a", ofJob, index(10)), pod("b", ofJob, index(9))), want: "min 4 b a | open"},
		{name: "oldest first", object: four, pods: pods(pod("a", ofJob, made(2)), pod("b", ofJob, made(1))), want: "min 4 b a | open"},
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
			pods: pods(pod("a", ofJob, running, note("muster.dev/installation", "there")), pod("b", ofJob)), want: "min 4 done 1 b | open"},
		{name: "gated", object: four, pods: pods(pod("a", ofJob, gated), pod("b", ofJob)), want: "min 4 b | open | 1 held back by scheduling gates, such as quota"},
		{name: "its predecessor's Pods", object: four, pods: pods(pod("a", ownedBy("old")), pod("b", ofJob)), want: "min 4 b | open"},
		{name: "replaced", object: four, uid: "old", pods: pods(pod("a", ownedBy("old")), pod("b", ofJob)),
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
	recreated := func() []*corev1.Pod { return pods(member(0, made(5)), member(1, made(5)), member(2, made(1))) }
	tell(t, groupKey, []story{
		{name: "whole", object: three, pods: pods(member(10), member(2), member(0)), want: "min 3 train-0 train-0-2 train-0-10"},
		{name: "by its Pods alone", pods: pods(member(0, note(workload.GroupSize, "2"))), want: "min 2 train-0"},
		{name: "resized in a rollout", object: three, pods: pods(member(0, note(workload.GroupSize, "2"))), want: "min 2 train-0"},
		{name: "recreated: the new group", object: three, pods: recreated(), want: "min 3 train-0 train-0-1"},
		{name: "recreated: the old group", object: three, pods: recreated(), uid: "old",
			want: "min 3 (train-0-2) | withdrawn | " + title + " was deleted, and another has its name"},
		{name: "leader going", object: three, pods: pods(member(0, deleted), member(1)), want: "min 3 (train-0-1) | withdrawn | " + title + " was deleted"},
		{name: "no leader", object: three, pods: pods(member(1)), want: "min 3 (train-0-1) | withdrawn | " + title + " does not exist..."},
		{name: "LeaderReady", object: "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2}}", pods: pods(member(0)),
			want: "min 2 train-0 | startupPolicy: LeaderReady makes no worker..."},
		{name: "LeaderReady with no workers", object: "spec: {startupPolicy: LeaderReady}", pods: pods(member(0)), want: "min 1 train-0"},
		{name: "a template for another scheduler", object: "spec: {leaderWorkerTemplate: {size: 2}}", pods: pods(member(0)),
			want: "min 2 train-0 | the workerTemplate asks for the scheduler default-scheduler, so the gang can never be complete; give every member the schedulerName muster"},
		{name: "a webhook sets the scheduler", object: "spec: {leaderWorkerTemplate: {size: 3}}", pods: pods(member(0), member(1)), want: "min 3 train-0 train-0-1"},
		{name: "a leader for another scheduler", object: three, pods: pods(member(0, foreign, running), member(1), member(2)),
			want: "min 3 train-0-1 train-0-2 | Pod train-0 asks for the scheduler default-scheduler..."},
	})

	r := reader(t, "", object(t, groupKey, three), member(0), member(1), member(2))
	read := r.Read(r.Identify(groupKey))
	assert.Equal(t, "uid-train-0", read.Roster.Spec.Workload.UID)
	assert.Equal(t, "train", read.Roster.Spec.JobSet)
	assert.Equal(t, &corev1.ObjectReference{APIVersion: groupKey.APIVersion, Kind: groupKey.Kind, Namespace: "ml", Name: "train", UID: "uid"}, read.Subject)
	require.Len(t, read.Roster.Roles, 2)
	assert.Equal(t, "leader", read.Roster.Roles[0].Name)
	assert.Equal(t, gang.RosterPod{Pod: gang.Pod{Name: "train-0-2", UID: "uid-train-0-2", Index: "2"}, Role: 1}, read.Roster.Pods[2])
}

func TestPodGroup(t *testing.T) {
	const two = "spec: {minMember: 2}"
	tell(t, podGroupKey, []story{
		{name: "surplus", object: two, pods: pods(pod("a", grouped), pod("b", grouped), pod("c", grouped)), want: "min 2 a b c"},
		{name: "no minimum", object: "spec: {}", want: "min 1"},
		{name: "missing", pods: pods(pod("a", grouped)),
			want: "min 0 (a) | withdrawn | PodGroup ml/train does not exist; create it, or remove the label scheduling.x-k8s.io/pod-group from its Pods"},
		{name: "the old group takes nothing of the new", object: "spec: {minMember: 4}", uid: "old", pods: pods(pod("a", grouped), pod("b", grouped)),
			want: "min 0 | withdrawn | PodGroup ml/train was deleted, and another has its name"},
		{name: "its Pods were deleted by hand", object: two, pods: pods(pod("a", grouped, deleted)), want: "min 2"},
		{name: "a peer has succeeded", object: two, pods: pods(pod("a", grouped, ofJob, succeeded), pod("b", grouped, ofJob)), want: "min 2 done 1 b"},
		{name: "an earlier run has succeeded", object: two, pods: pods(pod("a", grouped, ownedBy("old"), succeeded), pod("b", grouped, ofJob)), want: "min 2 b"},
		{name: "bare Pods are no peers", object: two, pods: pods(pod("a", grouped, succeeded), pod("b", grouped)), want: "min 2 b"},
		{name: "it needs another scheduler's Pod", object: two, pods: pods(pod("a", grouped, foreign), pod("b", grouped)), want: "min 2 b | Pod a asks for the scheduler..."},
		{name: "it can do without one", object: two, pods: pods(pod("a", grouped, foreign), pod("b", grouped), pod("c", grouped)), want: "min 2 b c"},
		{name: "a StatefulSet's first Pod", object: two, pods: pods(pod("a", grouped, ofJob, func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "StatefulSet" })),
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
		r := reader(t, "", object(t, podGroupKey, fields), pod("a", grouped))
		assert.Equal(t, want, r.Read(r.Identify(podGroupKey)).Roster.Spec.ScheduleTimeout, fields)
	}
}

func TestVolcano(t *testing.T) {
	const tasks = "spec: {minMember: 2, minTaskMember: {ps: 1, worker: 1}}"
	a, b := pod("a", inVolcano, task("worker")), pod("b", inVolcano, task("worker"))
	tell(t, volcanoKey, []story{
		{name: "each task's needed Pods first", object: tasks, pods: pods(a, b, pod("c", inVolcano, task("ps"))), want: "min 2 a c b"},
		{name: "a task is short", object: tasks, pods: pods(a, b), want: "min 2 a b | task ps has 0 of the 1 Pods that minTaskMember asks for"},
		{name: "a task is running", object: tasks, pods: pods(a, pod("c", inVolcano, task("ps"), running)), want: "min 2 a"},
		{name: "tasks beyond minMember", object: "spec: {minMember: 1, minTaskMember: {ps: 1, worker: 1}}", pods: pods(a), want: "min 1 a"},
		{name: "soft topology", object: "spec: {networkTopology: {mode: soft}}", pods: pods(a), want: "min 1 a"},
		{name: "hard topology", object: "spec: {networkTopology: {}}", pods: pods(a), want: "min 1 a | Muster cannot honour a hard networkTopology..."},
		{name: "subgroups", object: "spec: {subGroupPolicy: [{name: x}]}", pods: pods(a), want: "min 1 a | Muster cannot honour a subGroupPolicy..."},
	})
	for _, c := range []struct{ group, annotation, want string }{{"default", "", "ml"}, {"vision", "", "vision"}, {"vision", "speech", "speech"}} {
		r := reader(t, "", object(t, volcanoKey, "spec: {queue: "+c.group+"}"), pod("a", inVolcano, note("muster.dev/queue", c.annotation)))
		assert.Equal(t, c.want, r.Read(r.Identify(volcanoKey)).Roster.Spec.Queue)
	}
}

func TestLonePod(t *testing.T) {
	tell(t, podKey, []story{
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
	r := reader(t, settings, object(t, jobKey, "metadata: {labels: {team: x}}, spec: {parallelism: 4}"), list...)
	return r.Read(r.Identify(jobKey))
}

func TestRoles(t *testing.T) {
	app := label("app", "train")
	limit := func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(60)) }
	roster := readJob(t, "", pod("a", app, index(0), cpu("1")), pod("b", app, index(1), cpu("2"), limit), pod("c", app, index(2), cpu("1000m")),
		pod("d", app, index(3), cpu("1"), note("awaited", "a volume"))).Roster
	require.Len(t, roster.Roles, 3)
	assert.Equal(t, model.Role{Name: "worker", Namespace: "ml", Labels: map[string]string{"app": "train"},
		Needs: model.Needs{Cluster: "east", Requests: model.Resources{"cpu": 1000}}}, roster.Roles[0])
	assert.Equal(t, time.Minute, roster.Roles[1].TimeLimit)
	assert.Equal(t, "a volume", roster.Roles[2].Needs.Awaited)
	assert.Equal(t, gang.RosterPod{Pod: gang.Pod{Name: "c", UID: "uid-c", Index: "2"}}, roster.Pods[2])

	nearLeader := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: "rack", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workload.CompletionIndex: "0"}}},
		}}}
	}
	roster = readJob(t, "", pod("a", index(0)), pod("b", index(1), nearLeader)).Roster
	assert.Equal(t, map[string]string{workload.CompletionIndex: "0"}, roster.Roles[0].Labels)
}

func TestSpec(t *testing.T) {
	annotated := func(p *corev1.Pod) {
		require.NoError(t, json.Unmarshal([]byte(`{"muster.dev/queue": "vision", "muster.dev/pool": "default", "muster.dev/required-topology": "rack",
			"muster.dev/segment": "2", "muster.dev/on-member-failure": "restart-gang", "muster.dev/on-preemption": "requeue",
			"muster.dev/rank": "0", "muster.dev/gang": "x", "muster.dev/leader": "y"}`), &p.Annotations))
		p.Spec.PreemptionPolicy, p.Spec.RestartPolicy = new(corev1.PreemptNever), corev1.RestartPolicyAlways
	}
	read := readJob(t, "priorityClasses: [{name: low, value: 1, preemptible: true}]", pod("a", annotated, class("lowest", -9)), pod("b", annotated, class("low", -5)))
	require.Empty(t, read.Faults)
	assert.Equal(t, model.Spec{
		Workload: read.Roster.Spec.Workload, Queue: "vision", Name: "train", JobSet: "train", Pool: "default", Labels: map[string]string{"team": "x"},
		Class: model.PriorityClass{Name: "low", Value: -5, Preemptible: true}, Preempts: model.PreemptNone, LongRunning: true,
		Topology: model.Topology{Required: "rack", Segment: 2}, OnMemberFailure: model.RestartGang, OnPreemption: model.Requeue, MaxRestarts: 3,
		AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute,
	}, read.Roster.Spec)
	assert.Equal(t, "east", read.Roster.Spec.Workload.Cluster)
}

func TestFaults(t *testing.T) {
	rack := note("muster.dev/required-topology", "rack")
	for _, c := range []struct {
		settings string
		pods     []*corev1.Pod
		want     string
	}{
		{"", pods(pod("a", note("muster.dev/qeue", "x"))), `Pod ml/a: metadata.annotations["muster.dev/qeue"]: unknown annotation; did you mean "muster.dev/queue"?`},
		{"", pods(pod("a"), pod("b", note("muster.dev/colour", "x"))), `Pod ml/b: metadata.annotations["muster.dev/colour"]: unknown annotation`},
		{"", pods(pod("a", rack), pod("b")), `Pod ml/b: metadata.annotations["muster.dev/required-topology"]: this is "" here, but "rack" on Pod a`},
		{"", pods(pod("a", rack, note("muster.dev/segment", "3"))), "4 members cannot be split into segments of 3"},
		{"", pods(pod("a", note("muster.dev/on-preemption", "retry"))), `"retry" is not one of`},
		{"", pods(pod("a", note("muster.dev/pool", "hpc"))), `its cluster's pool, which is default and not "hpc"`},
		{"", pods(pod("a", note("muster.dev/queue", "a.b"))), "not a valid queue name"},
		{"", pods(pod("a", note("armadaproject.io/gangCardinality", "8"))), "use a Job or a PodGroup"},
		{"queues: [{name: x}]", pods(pod("a")), "this defaults to ml, and there is no such queue"},
		{"queues: [{name: ml}]", pods(pod("a", note("muster.dev/queue", "x"))), "there is no queue x"},
		{"queues: [{name: ml, namespaces: [x]}]", pods(pod("a")), `metadata.namespace: queue ml may not use the namespace "ml"`},
		{"{pools: [{name: x}], queues: [{name: ml, pools: [x]}]}", pods(pod("a")), `queue ml may not use the pool "default"`},
		{"queues: [{name: ml, priorityClasses: [armada-default]}]", pods(pod("a"), pod("b", class("high", 0))), `Pod ml/b: spec.priorityClassName: queue ml may not use`},
		{"queues: [{name: ml, priorityClasses: [armada-default]}]", pods(pod("a")), ""},
		{"queues: [{name: x}]", pods(pod("a", running, note("muster.dev/qeue", "x"))), ""},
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

	r := reader(t, "", nil, pod("a"))
	r.Cluster.Kubernetes.Namespaces = []string{"other"}
	assert.Contains(t, r.Read(r.Identify(podKey)).Roster.Cause, "does not work in the namespace ml")
}

func BenchmarkRead(b *testing.B) {
	var list []*corev1.Pod
	for i := range 1000 {
		list = append(list, pod(strconv.Itoa(i), ofJob, index(i), cpu("1"), label("app", "train"), note("muster.dev/queue", "ml")))
	}
	r := reader(b, "", object(b, jobKey, "spec: {parallelism: 1000}"), list...)
	for w := r.Identify(jobKey); b.Loop(); {
		r.Read(w)
	}
}
