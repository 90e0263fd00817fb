package workload_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

var apiVersions = map[string]string{
	"Job": "batch/v1", "JobSet": "jobset.x-k8s.io/v1alpha2", "PyTorchJob": "kubeflow.org/v1", "MPIJob": "kubeflow.org/v2beta1",
	"RayCluster": "ray.io/v1", "RayJob": "ray.io/v1", "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
	"PodGroup": "scheduling.k8s.io/v1alpha3", "CompositePodGroup": "scheduling.k8s.io/v1alpha3",
	"TrainJob": "trainer.kubeflow.org/v1alpha1", "TFJob": "kubeflow.org/v1", "ReplicaSet": "apps/v1",
	"plugins.PodGroup": "scheduling.x-k8s.io/v1alpha1", "volcano.PodGroup": "scheduling.volcano.sh/v1beta1", "volcano.Job": "batch.volcano.sh/v1alpha1",
}

// ownerReferences refers to the object with a title such as Job/train. The title is also the object's UID.
// A kind whose name is ambiguous has a prefix, as in volcano.Job/train.
func ownerReferences(title string) []metav1.OwnerReference {
	kind, name, _ := strings.Cut(title, "/")
	return []metav1.OwnerReference{{APIVersion: apiVersions[kind], Kind: kind[strings.Index(kind, ".")+1:], Name: name, UID: types.UID(title), Controller: new(true)}}
}

func controlledBy(title string) podOption {
	return func(p *corev1.Pod) { p.OwnerReferences = ownerReferences(title) }
}

func inGroup(name string) podOption {
	return func(p *corev1.Pod) { p.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name} }
}

func heldFor(title string) podOption {
	return func(p *corev1.Pod) {
		running(p)
		p.Annotations["muster.dev/workload-uid"] = title
	}
}

// readerOf returns a reader of a cluster with the content. Each item is a Pod, or an object written as "KIND/NAME [OWNER] {FIELDS}".
func readerOf(t *testing.T, content ...any) workload.Reader {
	r := newReader(t, "", nil)
	var c fakeObjects
	for _, item := range content {
		text, ok := item.(string)
		if !ok {
			c.pods = append(c.pods, item.(*corev1.Pod))
			continue
		}
		head, fields, _ := strings.Cut(text, "{")
		titles := strings.Fields(head)
		o := new(unstructured.Unstructured)
		require.NoError(t, yaml.Unmarshal([]byte("\n{"+fields), &o.Object), text)
		self := ownerReferences(titles[0])[0]
		o.SetAPIVersion(self.APIVersion)
		o.SetKind(self.Kind)
		o.SetNamespace("ml")
		o.SetName(self.Name)
		o.SetUID(self.UID)
		c.objects = append(c.objects, o)
		if len(titles) > 1 {
			o.SetOwnerReferences(ownerReferences(titles[1]))
		}
	}
	r.Objects = c
	r.Cluster.Kubernetes.CompositePodGroups = true
	return r
}

// describeGangs returns one line for each workload that has an unbound Pod. An expected member is shown as "?ROLE".
func describeGangs(r workload.Reader) (lines []string) {
	for _, p := range r.Objects.(fakeObjects).pods {
		key := r.Workload(p)
		roster := r.Read(r.Identify(key)).Roster
		words := []string{fmt.Sprintf("%s/%s needs %d", key.Kind, key.Name, roster.Min-roster.Done)}
		if label := roster.Spec.Topology.Required; label != "" {
			words[0] += " in one " + label
		}
		for _, c := range roster.Pods {
			role := roster.Roles[c.Role]
			if c.UID == "" {
				c.Name = "?" + role.Name
			}
			for _, g := range role.Groups {
				c.Name += fmt.Sprintf("(%s:%s)", g.Label, g.Name)
			}
			words = append(words, c.Name)
		}
		line := strings.TrimSpace(strings.Join(append(words, roster.Obstacle+roster.Cause), " "))
		if p.Spec.NodeName == "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

const podTemplate = "template: {spec: {schedulerName: muster, containers: [{name: c}]}}"

// kindCase has the content of a cluster, as readerOf takes it, and the lines that describeGangs must return for it.
type kindCase struct {
	content []any
	want    []string
}

func TestKinds(t *testing.T) {
	for _, cases := range []map[string]kindCase{
		jobSetCases(), leaderWorkerSetCases(), kubeflowCases(), rayCases(), nativeGroupCases(), parentWorkloadCases(), madeGroupCases(), kueueCases(), kaiCases(),
	} {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, describeGangs(readerOf(t, c.content...))) })
		}
	}
}

func jobSetCases() map[string]kindCase {
	setPod := func(role string, job, i int, options ...podOption) *corev1.Pod {
		return pod(fmt.Sprintf("%s%d-%d", role, job, i), append(options, controlledBy(fmt.Sprintf("Job/s-%s-%d", role, job)), index(i),
			label(workload.ReplicatedJobLabel, role), label(workload.JobIndexLabel, fmt.Sprint(job)))...)
	}
	replicated := func(name string, pods int, fields string) string {
		return fmt.Sprintf("{name: %s, template: {spec: {parallelism: %d, completions: %[2]d, %s}}, %s}", name, pods, podTemplate, fields)
	}
	setJob := func(name string, pods int) string {
		return fmt.Sprintf("Job/s-%s JobSet/s {spec: {parallelism: %d, completions: %[2]d}}", name, pods)
	}
	stages := "JobSet/s {spec: {replicatedJobs: [" + replicated("init", 1, "") + "," + replicated("boss", 1, "dependsOn: [{name: init, status: Complete}]") + "," +
		replicated("w", 2, "dependsOn: [{name: boss, status: Ready}]") + "]}}"
	return map[string]kindCase{
		"a JobSet waits for a Job that is not yet made": {
			[]any{"JobSet/s {spec: {replicatedJobs: [" + replicated("w", 2, "replicas: 2") + "]}}", setJob("w-1", 2), setPod("w", 1, 1), setPod("w", 1, 0)},
			[]string{"JobSet/s needs 4 w1-0 w1-1"}},
		"a stage that must complete goes alone": {[]any{stages, setJob("init-0", 1), setPod("init", 0, 0)}, []string{"JobSet/s needs 1 init0-0"}},
		"the next stage holds room for those that wait for it": {
			[]any{stages, setJob("init-0", 1), setPod("init", 0, 0, succeeded), setJob("boss-0", 1), setPod("boss", 0, 0)},
			[]string{"JobSet/s needs 3 boss0-0 ?w ?w"}},
		"a stage that follows one role, beside another, is a gang of its own": {
			[]any{"JobSet/s {spec: {replicatedJobs: [" + replicated("ps", 1, "") + "," + replicated("init", 1, "") + "," + replicated("w", 2, "dependsOn: [{name: init, status: Complete}]") + "]}}",
				setJob("ps-0", 1), setPod("ps", 0, 0, running), setJob("init-0", 1), setPod("init", 0, 0, succeeded), setJob("w-0", 2), setPod("w", 0, 0)},
			[]string{"Job/s-w-0 needs 2 w0-0"}},
		"InOrder": {
			[]any{"JobSet/s {spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [" + replicated("a", 1, "") + "," + replicated("b", 1, "") + "]}}",
				setJob("a-0", 1), setPod("a", 0, 0)}, []string{"JobSet/s needs 2 a0-0 ?b"}},
		"exclusive Jobs": {
			[]any{"JobSet/s {metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {replicatedJobs: [" + replicated("w", 2, "replicas: 2") + "]}}",
				setJob("w-0", 2), setJob("w-1", 2), setPod("w", 1, 0), setPod("w", 0, 0)},
			[]string{"JobSet/s needs 4 w0-0(rack:w-0) w1-0(rack:w-1) ?w(rack:w-0) ?w(rack:w-1)"}},
		"a Job whose JobSet is not yet seen": {[]any{setJob("w-0", 1), setPod("w", 0, 0)}, []string{"JobSet/s needs 0 JobSet ml/s does not exist"}},
	}
}

func leaderWorkerSetCases() map[string]kindCase {
	return map[string]kindCase{
		"an exclusive group": {
			[]any{"LeaderWorkerSet/train {metadata: {annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: zone, leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology: rack}}," +
				"spec: {leaderWorkerTemplate: {size: 4, subGroupPolicy: {subGroupSize: 2}, workerT" + podTemplate[1:] + "}}}",
				pod("train-0", label(workload.SetNameLabel, "train"), label(workload.GroupIndexLabel, "0"), label("leaderworkerset.sigs.k8s.io/subgroup-index", "0"))},
			[]string{"LeaderWorkerSet/train-0 needs 4 in one zone train-0(rack:0) ?worker(rack:0) ?worker(rack:1) ?worker(rack:1)"}},
	}
}

func kubeflowCases() map[string]kindCase {
	replica := func(owner, key, role string, i int) *corev1.Pod {
		return pod(fmt.Sprint(role, i), controlledBy(owner), label(key, role), label(workload.ReplicaIndexLabel, fmt.Sprint(i)))
	}
	mpi := func(policy string) string {
		return "MPIJob/m {spec: {runPolicy: {schedulingPolicy: {minAvailable: 2}}, launcherCreationPolicy: " + policy + ", mpiReplicaSpecs: {Launcher: {" + podTemplate + "}, Worker: {replicas: 2}}}}"
	}
	mpiWorker := func(i int) *corev1.Pod { return replica("MPIJob/m", workload.JobRoleLabel, "worker", i) }
	torch := func(role string, i int) *corev1.Pod {
		return replica("PyTorchJob/p", workload.ReplicaTypeLabel, role, i)
	}
	return map[string]kindCase{
		"the master leads": {
			[]any{"PyTorchJob/p {spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 2}}}}", torch("worker", 0), torch("worker", 1), torch("master", 0)},
			[]string{"PyTorchJob/p needs 3 master0 worker0 worker1"}},
		"no worker stands in for the master": {
			[]any{"PyTorchJob/p {spec: {runPolicy: {schedulingPolicy: {minAvailable: 2}}, pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 2}}}}", torch("worker", 0), torch("worker", 1)},
			[]string{"PyTorchJob/p needs 2 worker0 worker1 master has 0 of its 1 Pods"}},
		"a suspended PyTorchJob": {
			[]any{"PyTorchJob/p {spec: {runPolicy: {suspend: true}, pytorchReplicaSpecs: {Worker: {}}}}", torch("worker", 0)},
			[]string{"PyTorchJob/p needs 1 PyTorchJob ml/p is suspended"}},
		"a launcher comes from a Job": {
			[]any{mpi("AtStartup"), "Job/m-launcher MPIJob/m {}", mpiWorker(0), mpiWorker(1), replica("Job/m-launcher", workload.JobRoleLabel, "launcher", 0)},
			[]string{"MPIJob/m needs 2 launcher0 worker0 worker1"}},
		"a launcher that waits for its workers": {[]any{mpi("WaitForWorkersReady"), mpiWorker(0), mpiWorker(1)}, []string{"MPIJob/m needs 3 worker0 worker1 ?launcher"}},
	}
}

func rayCases() map[string]kindCase {
	ray := func(name, group string) *corev1.Pod {
		return pod(name, controlledBy("RayCluster/r"), label(workload.RayGroupLabel, group))
	}
	const hosts = "workerGroupSpecs: [{groupName: tpu, replicas: 2, minReplicas: 1, numOfHosts: 2}]"
	return map[string]kindCase{
		"Ray": {[]any{"RayCluster/r {spec: {" + hosts + "}}", ray("a", "tpu"), ray("head", workload.RayHead)}, []string{"RayCluster/r needs 5 head a"}},
		"Ray with autoscaling": {
			[]any{"RayCluster/r {spec: {enableInTreeAutoscaling: true, " + hosts + "}}", ray("a", "tpu"), ray("b", "tpu"), ray("c", "tpu"), ray("head", workload.RayHead)},
			[]string{"RayCluster/r needs 3 head a b c"}},
		"a RayJob's submitter is apart": {
			[]any{"RayJob/j {}", "RayCluster/r RayJob/j {}", "Job/j RayJob/j {}", ray("head", workload.RayHead), pod("submitter", controlledBy("Job/j"))},
			[]string{"RayJob/j needs 1 head", "Job/j needs 1 submitter"}},
		"a RayJob that failed": {
			[]any{"RayJob/j {spec: {shutdownAfterJobFinishes: true}, status: {jobDeploymentStatus: Complete, jobStatus: FAILED}}", "RayCluster/r RayJob/j {}", ray("head", workload.RayHead)},
			[]string{"RayJob/j needs 1 RayJob ml/j failed"}},
	}
}

func nativeGroupCases() map[string]kindCase {
	const basic = "schedulingPolicy: {basic: {}}"
	return map[string]kindCase{
		"a PodGroup wins over a Job": {
			[]any{"PodGroup/g {spec: {schedulingPolicy: {gang: {minCount: 3}}, schedulingConstraints: {topology: [{key: rack}]}}}", "Job/j {}", pod("a", controlledBy("Job/j"), inGroup("g"))},
			[]string{"PodGroup/g needs 3 in one rack a"}},
		"a topology constraint beside an annotation": {
			[]any{"PodGroup/g {spec: {schedulingConstraints: {topology: [{key: rack}]}}}", pod("a", inGroup("g"), annotation("muster.dev/required-topology", "zone"))},
			[]string{"PodGroup/g needs 1 in one zone a(rack:)"}},
		"basic":                {[]any{"PodGroup/g {spec: {" + basic + "}}", pod("a", inGroup("g")), pod("b", inGroup("g"))}, []string{"Pod/a needs 1 a", "Pod/b needs 1 b"}},
		"basic, in one rack":   {[]any{"PodGroup/g {spec: {" + basic + ", schedulingConstraints: {topology: [{key: rack}]}}}", pod("a", inGroup("g")), pod("b", inGroup("g"))}, []string{"PodGroup/g needs 1 in one rack a b"}},
		"no such PodGroup":     {[]any{pod("a", inGroup("g"))}, []string{"PodGroup/g needs 0 PodGroup ml/g does not exist; create it"}},
		"a Job's own PodGroup": {[]any{"Job/j {spec: {parallelism: 2}}", "PodGroup/g Job/j {spec: {" + basic + "}}", pod("a", controlledBy("Job/j"), inGroup("g"))}, []string{"Job/j needs 2 a"}},
		"a Job that says basic": {
			[]any{"Job/j {spec: {parallelism: 2, scheduling: {" + basic + "}}}", "PodGroup/g Job/j {spec: {" + basic + "}}", pod("a", controlledBy("Job/j"), inGroup("g")), pod("b", controlledBy("Job/j"))},
			[]string{"Pod/a needs 1 a", "Pod/b needs 1 b"}},
		"a Job's minCount": {[]any{"Job/j {spec: {parallelism: 4, scheduling: {schedulingPolicy: {gang: {minCount: 2}}}}}", pod("a", controlledBy("Job/j"))}, []string{"Job/j needs 2 a"}},
	}
}

// parentWorkloadCases have Jobs whose PodGroups are made from a template in their parent's Workload.
func parentWorkloadCases() map[string]kindCase {
	const (
		delegated = "metadata: {annotations: {scheduling.k8s.io/group-template-name: workers}}"
		twoInRack = "{spec: {schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: rack}]}}}"
	)
	ofJob := pod("a", controlledBy("Job/j"), inGroup("g"))
	inSet := func(job, i int) *corev1.Pod {
		return pod(fmt.Sprintf("w%d-%d", job, i), controlledBy(fmt.Sprint("Job/s-w-", job)), inGroup(fmt.Sprint("g", job)), index(i),
			label(workload.ReplicatedJobLabel, "w"), label(workload.JobIndexLabel, fmt.Sprint(job)))
	}
	set := []any{
		"JobSet/s {spec: {replicatedJobs: [{name: w, replicas: 2, template: {spec: {parallelism: 3}}}]}}",
		"Job/s-w-0 JobSet/s {" + delegated + ", spec: {parallelism: 3}}", "PodGroup/g0 Job/s-w-0 " + twoInRack,
		"Job/s-w-1 JobSet/s {" + delegated + ", spec: {parallelism: 3}}", "PodGroup/g1 Job/s-w-1 " + twoInRack,
		inSet(0, 0), inSet(0, 1), inSet(0, 2), inSet(1, 0),
	}
	return map[string]kindCase{
		"a Job takes its parent's template": {
			[]any{"Job/j {" + delegated + ", spec: {parallelism: 4}}", "PodGroup/g Job/j " + twoInRack, ofJob}, []string{"Job/j needs 2 in one rack a"}},
		"even a Job that says basic": {
			[]any{"Job/j {" + delegated + ", spec: {parallelism: 4, scheduling: {schedulingPolicy: {basic: {}}}}}", "PodGroup/g Job/j " + twoInRack, ofJob},
			[]string{"PodGroup/g needs 2 in one rack a"}},
		"so does each of a JobSet's": {
			append(slices.Clone(set), inSet(1, 1)), []string{"JobSet/s needs 4 w0-0(rack:w-0) w0-1(rack:w-0) w1-0(rack:w-1) w1-1(rack:w-1) w0-2(rack:w-0)"}},
		"and one Job's extra is no use to another": {
			set, []string{"JobSet/s needs 4 w0-0(rack:w-0) w0-1(rack:w-0) w1-0(rack:w-1) w0-2(rack:w-0) w-1 has 1 of its 2 Pods"}},
	}
}

func TestComposites(t *testing.T) {
	root := "CompositePodGroup/top {spec: {schedulingPolicy: {gang: {minGroupCount: 2}}, schedulingConstraints: {topology: [{key: zone}]}}}"
	group := func(name string) string {
		return "PodGroup/" + name + " {spec: {parentCompositePodGroupName: top, schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: rack}]}}}"
	}
	tree := func(pods ...any) workload.Reader {
		return readerOf(t, append(pods, root, group("a"), group("b"), group("c"))...)
	}
	of := func(name string, options ...podOption) any { return pod(name, append(options, inGroup(name[:1]))...) }

	assert.Contains(t, describeGangs(tree(of("a1"), of("b1"), of("b2")))[0], "1 of its 2 groups are complete")
	r := tree(of("a1"), of("b1"), of("b2"), of("c1"), of("c2"))
	assert.Equal(t, []string{"CompositePodGroup/top needs 4 in one zone b1(rack:PodGroup/b) b2(rack:PodGroup/b) c1(rack:PodGroup/c) c2(rack:PodGroup/c)"}, describeGangs(r))
	assert.Contains(t, r.AffectedByPod(of("b1").(*corev1.Pod)), workload.NativeGroupKey("ml", "a"))
	r.Cluster.Kubernetes.CompositePodGroups = false
	assert.Contains(t, describeGangs(r)[0], "set compositePodGroups: true")

	held := heldFor("CompositePodGroup/top")
	r = tree(of("a1"), of("a2"), of("b1", held), of("b2"), of("c1", held), of("c2", held))
	assert.Equal(t, []string{"PodGroup/a needs 2 in one rack a1 a2", "CompositePodGroup/top needs 4 in one zone b2(rack:PodGroup/b)"}, describeGangs(r))
	needs := r.Read(r.Identify(workload.NativeGroupKey("ml", "a"))).Roster.Roles[0].Needs
	assert.Equal(t, map[string]string{"zone": "node"}, needs.NodeSelector, "a later group keeps to its composite's zone")

	apart := heldFor("PodGroup/c")
	assert.Contains(t, describeGangs(tree(of("a1"), of("a2"), of("c1", apart), of("c2", apart))),
		"CompositePodGroup/top needs 2 in one zone a1(rack:PodGroup/a) a2(rack:PodGroup/a)", "a group that runs by itself counts")
	r = tree(of("a1"), of("a2"), of("c1", apart), of("c2", apart))
	needs = r.Read(r.Identify(r.Workload(of("a1").(*corev1.Pod)))).Roster.Roles[0].Needs
	assert.Equal(t, map[string]string{"zone": "node"}, needs.NodeSelector, "and the rest go to its zone")

	assert.Contains(t, describeGangs(readerOf(t, group("a"), of("a1")))[0], "CompositePodGroup ml/top does not exist")
	circle := "CompositePodGroup/top {spec: {parentCompositePodGroupName: top}}"
	assert.Contains(t, describeGangs(readerOf(t, circle, group("a"), of("a1")))[0], "in a circle")
	r = readerOf(t, circle)
	assert.Contains(t, r.Read(r.Identify(workload.KeyOfObject(r.Objects.(fakeObjects).objects[0]))).Roster.Obstacle, "in a circle")
}

func TestOnlyWholeGroupsCountTowardsAComposite(t *testing.T) {
	composite := func(name, parent string) string {
		return "CompositePodGroup/" + name + " {spec: {parentCompositePodGroupName: '" + parent + "', schedulingPolicy: {gang: {minGroupCount: 2}}}}"
	}
	group := func(name, parent string) string {
		return "PodGroup/" + name + " {spec: {parentCompositePodGroupName: " + parent + ", schedulingPolicy: {gang: {minCount: 2}}}}"
	}
	of := func(names string, options ...podOption) (pods []any) {
		for name := range strings.FieldsSeq(names) {
			pods = append(pods, pod(name, append(options, inGroup(name[:1]))...))
		}
		return pods
	}
	flat := []any{composite("top", ""), group("a", "top"), group("b", "top"), group("c", "top")}
	nested := []any{composite("top", ""), composite("mid", "top"), group("a", "mid"), group("b", "mid"), group("c", "mid"), group("x", "top"), group("y", "top")}
	inTop, aApart, cApart := heldFor("CompositePodGroup/top"), heldFor("PodGroup/a"), heldFor("PodGroup/c")

	for name, c := range map[string]struct {
		objects []any
		want    string
	}{
		"a child composite needs the rest of its own minimum": {
			slices.Concat(nested, of("c1 c2", cApart), of("a1 a2 x1 x2")), "needs 4 a1 a2 x1 x2",
		},
		"and is not complete without it": {
			slices.Concat(nested, of("c1 c2", cApart), of("x1 x2")), "needs 4 x1 x2 1 of its 2 groups are complete",
		},
		"and then holds up no others": {
			slices.Concat(nested, of("c1 c2", cApart), of("x1 x2 y1 y2")), "needs 4 x1 x2 y1 y2",
		},
		"and does not let another group start apart": {
			slices.Concat(nested, of("c1 c2", cApart), of("x1 x2", heldFor("PodGroup/x")), of("y1 y2")), "needs 2 y1 y2",
		},
		"a replacement joins beside a group that runs apart": {
			slices.Concat(nested, of("a1 a2", aApart), of("b1 c1 c2 x1 x2", inTop), of("b2")), "needs 6 b2",
		},
		"Pods that exit with 0 when they are stopped have not succeeded": {
			slices.Concat(flat, of("a1 a2", inTop, succeeded, deleted), of("a3 a4 b1 b2")), "needs 4 a3 a4 b1 b2",
		},
		"a group that half succeeded holds up no others": {
			slices.Concat(flat, of("a1", inTop, succeeded), of("b1 b2 c1 c2")), "needs 4 b1 b2 c1 c2",
		},
	} {
		assert.Equal(t, []string{"CompositePodGroup/top " + c.want}, describeGangs(readerOf(t, c.objects...)), name)
	}
}

func TestTheEngineMayChooseAmongGroupsAndPods(t *testing.T) {
	root := "CompositePodGroup/top {spec: {schedulingPolicy: {gang: {minGroupCount: 1}}, disruptionMode: {all: {}}}}"
	group := func(name string) string {
		return "PodGroup/" + name + " {spec: {parentCompositePodGroupName: top, schedulingPolicy: {gang: {minCount: 2}}}}"
	}
	of := func(name string, options ...podOption) *corev1.Pod {
		return pod(name, append(options, inGroup(name[:1]))...)
	}
	read := func(p *corev1.Pod, content ...any) gang.Roster {
		r := readerOf(t, append(content, p)...)
		return r.Read(r.Identify(r.Workload(p))).Roster
	}
	twoOf := func(pods ...model.RoleCount) model.Choice { return model.Choice{Min: 2, Pods: pods} }

	roster := read(of("a1"), root, group("a"), group("b"), group("c"), of("a2"), of("b1"), of("c1"), of("c2"), of("c3", cpu("2")))
	assert.Equal(t, &model.Choice{Min: 1, Groups: []model.Choice{
		twoOf(model.RoleCount{Role: 0, Count: 2}), twoOf(model.RoleCount{Role: 1, Count: 2}, model.RoleCount{Role: 2, Count: 1}),
	}}, roster.Choice, "b is not complete")
	assert.Equal(t, []string{"a", "CompositePodGroup/top"}, []string{roster.Roles[0].PodGroup, roster.Roles[0].PreemptedWith})

	held := heldFor("CompositePodGroup/top")
	roster = read(of("b1"), root, group("a"), group("b"), of("a1", held), of("a2", held), of("b2"))
	assert.Equal(t, "b", roster.Spec.Name)
	assert.True(t, roster.Spec.PreemptedWhole)
	assert.Equal(t, "CompositePodGroup/top", roster.Roles[0].PreemptedWith, "a later group goes with the rest")

	ofTwo := strings.Replace(root, "minGroupCount: 1", "minGroupCount: 2", 1)
	bOrC := func(first int) model.Choice {
		return model.Choice{Min: 1, Groups: []model.Choice{twoOf(model.RoleCount{Role: first, Count: 2}), twoOf(model.RoleCount{Role: first + 1, Count: 2})}}
	}
	rest := []any{ofTwo, group("a"), group("b"), group("c"), of("a1", held, succeeded), of("b2"), of("c1"), of("c2")}
	roster = read(of("b1"), append(rest, of("a2", held, succeeded))...)
	assert.Equal(t, new(bOrC(0)), roster.Choice, "a has succeeded")
	roster = read(of("b1"), append(rest, of("a2"))...)
	assert.Equal(t, &model.Choice{Min: 2, Groups: []model.Choice{{Min: 1, Pods: []model.RoleCount{{Role: 0, Count: 1}}}, bOrC(1)}}, roster.Choice,
		"the rest of a is needed")

	const plain = "PodGroup/a {spec: {schedulingPolicy: {gang: {minCount: 1}}}}"
	assert.NotNil(t, read(of("a1"), plain, of("a2", cpu("2"))).Choice)
	assert.Nil(t, read(of("a1"), plain, of("a2")).Choice, "its Pods are alike, and may go anywhere")
}

func TestAPodGroupsPolicyAndStatus(t *testing.T) {
	const spec = "spec: {schedulingPolicy: {gang: {minCount: 1}}, priorityClassName: high, priority: 7, preemptionPolicy: Never, disruptionMode: {all: {}}}"
	key := workload.NativeGroupKey("ml", "g")
	r := readerOf(t, "PodGroup/g {"+spec+"}", pod("a", inGroup("g"), class("low", 1)))
	got := r.Read(r.Identify(key)).Roster.Spec
	assert.Equal(t, []any{model.PriorityClass{Name: "high", Value: 7}, model.PreemptNone, true}, []any{got.Class, got.Preempts, got.PreemptedWhole})

	status := func(has string, record gang.Record, options ...podOption) (conditions []string) {
		r := readerOf(t, "PodGroup/g {"+spec+", status: {conditions: ["+has+"]}}", pod("a", append(options, inGroup("g"))...))
		for _, s := range r.Statuses(r.Identify(key), &record) {
			assert.Equal(t, "v1alpha3", s.Resource.Version, "the version that the cluster has")
			var patch struct {
				Status struct{ Conditions []metav1.Condition }
			}
			require.NoError(t, yaml.Unmarshal(s.Patch, &patch))
			for _, c := range patch.Status.Conditions {
				conditions = append(conditions, fmt.Sprint(c.Type, " ", c.Status, " ", c.Reason))
			}
		}
		return conditions
	}
	const scheduled = "{type: PodGroupInitiallyScheduled, status: 'True', reason: Scheduled}"
	waits := gang.Record{State: events.StateQueued, Reason: events.ReasonNeverFits}
	assert.Equal(t, []string{"Other True ", "PodGroupInitiallyScheduled False Unschedulable"}, status("{type: Other, status: 'True'}", waits))
	assert.Equal(t, []string{"PodGroupInitiallyScheduled True Scheduled"}, status("", gang.Record{State: events.StateRunning, Run: gang.Run{Bound: []string{"east"}}}, running))
	assert.Empty(t, status(scheduled, waits), "it never goes back")
	assert.Equal(t, []string{"PodGroupInitiallyScheduled True Scheduled", "DisruptionTarget True PreemptionByScheduler"},
		status(scheduled, gang.Record{State: events.StateStopping, Reason: events.ReasonPreempted}))
}

func TestAWorkloadIsReadOnceForAllItsStatuses(t *testing.T) {
	r := readerOf(t,
		"JobSet/s {spec: {replicatedJobs: [{name: w, replicas: 2, template: {spec: {"+podTemplate+"}}}]}}",
		"Job/s-w-0 JobSet/s {}", "PodGroup/g0 Job/s-w-0 {}", pod("a", controlledBy("Job/s-w-0"), inGroup("g0")),
		"Job/s-w-1 JobSet/s {}", "PodGroup/g1 Job/s-w-1 {}", pod("b", controlledBy("Job/s-w-1"), inGroup("g1")),
	)
	r.Config.MaxGangSize = 2 // reading the JobSet again for the second PodGroup would double its minimum
	key := r.Workload(r.Objects.Pod("ml", "a"))
	require.Equal(t, "JobSet", key.Kind)
	assert.Empty(t, r.Statuses(r.Identify(key), &gang.Record{}))
}

func TestAPodGroupDoesNotMistakeAnotherAPIsJobForABatchJob(t *testing.T) {
	ofVolcanoJob := func(p *corev1.Pod) {
		controlledBy("Job/j")(p)
		p.OwnerReferences[0].APIVersion = "batch.volcano.sh/v1alpha1"
	}
	r := readerOf(t, "PodGroup/g {spec: {schedulingPolicy: {gang: {minCount: 2}}}}", "Job/j {spec: {parallelism: 2}}",
		pod("a", ofVolcanoJob, inGroup("g"), succeeded), pod("b", ofVolcanoJob, inGroup("g")))
	assert.Equal(t, []string{"PodGroup/g needs 1 b"}, describeGangs(r))
}
