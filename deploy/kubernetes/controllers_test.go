//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// standIns are the kinds whose controllers the tests play, by making what those would.
var standIns = map[string]string{
	"JobSet": "jobset.x-k8s.io/v1alpha2", "PyTorchJob": "kubeflow.org/v1", "MPIJob": "kubeflow.org/v2beta1", "RayCluster": "ray.io/v1", "RayJob": "ray.io/v1",
}

func (b bed) standInControllers(t *testing.T) {
	for kind, apiVersion := range standIns {
		b.cluster.StandIn(t, apiVersion, kind)
	}
}

// owner creates the object KIND/train, and returns what makes others its own.
func (s *scene) owner(kind, metadata, spec string) func(metav1.Object) any {
	s.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: train, %s}, spec: {%s}}", standIns[kind], kind, metadata, spec))
	made := testbed.Decode[metav1.PartialObjectMetadata](s.t, s.Kubectl("get", kind, "train", "-o", "json"))
	return func(o metav1.Object) any {
		o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(&made, made.GroupVersionKind())})
		return o
	}
}

func (s *scene) setStatus(kind, status string) {
	s.Kubectl("patch", kind, "train", "--subresource=status", "--type=merge", "-p", "status: {"+status+"}")
}

func labelled(key, value string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Labels[key], p.Labels[workloadLabel] = value, "train" }
}

// podTemplate names the scene's nodes itself, since room is held for its Pods before admission has seen them.
func (s *scene) podTemplate(restart corev1.RestartPolicy) string {
	p := template("train", restart, nil)
	p.Spec.NodeSelector = map[string]string{testbed.OwnerLabel: s.Name}
	return testbed.JSON(s.t, p)
}

// awaitHeld shows that a gang has all the room, though some of its Pods do not exist.
func (s *scene) awaitHeld() {
	s.Apply(pod("newcomer"))
	assert.Contains(s.t, s.awaitUnbound("newcomer", events.ReasonInsufficientResources), s.gang("train"))
	s.Kubectl("delete", "pod", "newcomer")
}

func testExclusiveGroups(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(2, inRack("small"))
	racks := [][]string{s.nodes.Add(6, inRack("large"))}
	s.start()
	s.Apply(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
metadata: {name: train, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}},
spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: %s}}}`, s.podTemplate(corev1.RestartPolicyAlways)))
	// The large rack has room for both, and the small one for a leader.
	assert.Subset(t, racks[0], s.awaitPods("train", 3, 1).Nodes())
	racks = append(racks, append([]string{s.node(0), s.node(1)}, s.nodes.Add(1, inRack("small"))...))
	assert.Subset(t, s.awaitPods("train", 6, 0).Nodes(), racks[1])
	s.stories.Await(s.gang("train-0"), events.Running)
	s.stories.Await(s.gang("train-1"), events.Running)
}

func (s *scene) replicatedJob(name string, pods int, fields string) string {
	return fmt.Sprintf("{name: %s, template: {spec: {parallelism: %d, completions: %[2]d, template: %s}}, %s}", name, pods, s.podTemplate(corev1.RestartPolicyNever), fields)
}

func ofSet(role string, index int) edit {
	return func(p *corev1.PodTemplateSpec) {
		labelled(workload.ReplicatedJob, role)(p)
		labelled(workload.JobIndex, fmt.Sprint(index))(p)
	}
}

func testJobSetStages(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	own := s.owner("JobSet", "", "replicatedJobs: ["+strings.Join([]string{s.replicatedJob("init", 1, ""),
		s.replicatedJob("launcher", 1, "dependsOn: [{name: init, status: Complete}]"), s.replicatedJob("worker", 2, "dependsOn: [{name: launcher, status: Ready}]"),
	}, ",")+"]")
	s.Apply(own(job("train-init-0", 1, ofSet("init", 0))))
	id, pods := s.awaitRunning("train", 1)
	s.nodes.Exit(0, pods.Names()...)

	s.Apply(own(job("train-launcher-0", 1, ofSet("launcher", 0))))
	assert.Contains(t, s.awaitUnbound("train", events.ReasonNeverFits), "1 member with 4 cpu and 2 members")
	s.nodes.Add(1)
	s.awaitPods("train", 1, 0)
	s.awaitHeld()
	s.Apply(own(job("train-worker-0", 2, ofSet("worker", 0))))
	s.nodes.Exit(0, s.awaitPods("train", 3, 0).Names()...)
	s.setStatus("JobSet", "conditions: [{type: Completed, status: 'True'}]")
	assert.Equal(t, 2, s.stories.Await(id, events.Succeeded).Gang.Attempt)
}

// The Jobs' controller is kept out, since the test must play JobSet's webhook too.
func testExclusiveJobs(t *testing.T, b bed) {
	s := b.fake(t, 0)
	racks := map[string][]string{"a": s.nodes.Add(4, inRack("a")), "b": s.nodes.Add(1, inRack("b"))}
	s.start()
	own := s.owner("JobSet", "annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}", "replicatedJobs: ["+s.replicatedJob("w", 2, "replicas: 2")+"]")
	const key = "jobset.sigs.k8s.io/job-key"
	member := func(index int, suffix string, edits ...edit) *corev1.Pod {
		name := fmt.Sprint("train-w-", index)
		j := job(name, 2)
		j.Spec.ManagedBy = new("test/none")
		s.Apply(own(j))
		made := testbed.Decode[metav1.PartialObjectMetadata](t, s.Kubectl("get", "job", name, "-o", "json"))
		p := pod(name+suffix, append(edits, ofSet("w", index), labelled(key, s.Name+name))...)
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&made, made.GroupVersionKind())}
		return p
	}
	exclusive := func(p *corev1.PodTemplateSpec) {
		keyed := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpExists}}}
		p.Spec.Affinity = &corev1.Affinity{
			PodAffinity:     &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "rack", LabelSelector: new(metav1.LabelSelector), MatchLabelKeys: []string{key}}}},
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "rack", LabelSelector: keyed, MismatchLabelKeys: []string{key}}}},
		}
	}
	s.Apply(member(0, "-0", exclusive), member(1, "-0", exclusive))
	assert.Contains(t, s.awaitUnbound("train", events.ReasonNeverFits), "2 groups that must each keep to one rack")
	racks["b"] = append(racks["b"], s.nodes.Add(1, inRack("b"))...)
	for index, leader := range s.awaitPods("train", 2, 0) {
		rack := map[bool]string{true: "a", false: "b"}[slices.Contains(racks["a"], leader.Spec.NodeName)]
		s.Apply(member(index, "-1", func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector = map[string]string{"rack": rack} }))
	}
	_, pods := s.awaitRunning("train", 4)
	assert.Subset(t, pods.Nodes(), racks["b"])
}

func testLateLauncher(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	own := s.owner("MPIJob", "", "launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {Launcher: {template: "+s.podTemplate(corev1.RestartPolicyNever)+"}, Worker: {replicas: 2}}")
	s.Apply(own(pod("w0", labelled(workload.JobRole, "worker"))), own(pod("w1", labelled(workload.JobRole, "worker"))))
	s.awaitUnbound("train", events.ReasonNeverFits)
	s.nodes.Add(1)
	s.awaitPods("train", 2, 0)
	s.awaitHeld()
	assert.Contains(t, s.muster.Command("why", s.gang("train")).Run(t), "room is held for 1")
	s.Apply(own(job("train-launcher", 1, labelled(workload.JobRole, "launcher"))))
	s.awaitRunning("train", 3)
}

func testPyTorchJob(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	own := s.owner("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 1}}")
	s.Apply(own(pod("a-worker", labelled(workload.ReplicaType, "worker"))))
	s.awaitEvent("PyTorchJob/train", "GangWaiting", "1 of 2 Pods are present")
	s.Apply(own(pod("master", labelled(workload.ReplicaType, "master"))))
	id, pods := s.awaitRunning("train", 2)
	assert.Equal(t, "master", pods[0].Annotations["muster.dev/leader"])
	s.nodes.Exit(0, pods.Names()...)
	s.setStatus("PyTorchJob", "conditions: [{type: Succeeded, status: 'True'}]")
	s.stories.Await(id, events.Succeeded)
}

func testRayJob(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	var made metav1.ObjectMeta
	s.owner("RayJob", "", "shutdownAfterJobFinishes: true")(&made)
	own := s.owner("RayCluster", "ownerReferences: "+testbed.JSON(t, made.OwnerReferences), "workerGroupSpecs: [{groupName: tpu, replicas: 1, numOfHosts: 2}]")
	s.Apply(own(pod("head", labelled(workload.RayGroup, workload.RayHead))), own(pod("a", labelled(workload.RayGroup, "tpu"))))
	s.awaitEvent("RayJob/train", "GangWaiting", "2 of 3 Pods are present")
	s.Apply(own(pod("b", labelled(workload.RayGroup, "tpu"))))
	id, _ := s.awaitRunning("train", 3)
	s.setStatus("RayJob", "jobDeploymentStatus: Complete, jobStatus: SUCCEEDED")
	s.Kubectl("delete", "pods", "--all")
	s.stories.Await(id, events.Succeeded)
}
