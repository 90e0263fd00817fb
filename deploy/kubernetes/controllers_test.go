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

// stubbedKinds are the kinds that have stub CRDs and no controllers. The tests create what the controllers would.
var stubbedKinds = map[string]string{
	"JobSet": "jobset.x-k8s.io/v1alpha2", "PyTorchJob": "kubeflow.org/v1", "MPIJob": "kubeflow.org/v2beta1", "RayCluster": "ray.io/v1", "RayJob": "ray.io/v1",
}

func (suite testSuite) installStubCRDs(t *testing.T) {
	for kind, apiVersion := range stubbedKinds {
		suite.cluster.InstallStubCRD(t, apiVersion, kind)
	}
}

// createOwner creates the object KIND/train. The returned function makes it the controller of another object.
func (f *fixture) createOwner(kind, metadata, spec string) func(metav1.Object) any {
	f.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: train, %s}, spec: {%s}}", stubbedKinds[kind], kind, metadata, spec))
	made := testbed.Decode[metav1.PartialObjectMetadata](f.t, f.Kubectl("get", kind, "train", "-o", "json"))
	return func(o metav1.Object) any {
		o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(&made, made.GroupVersionKind())})
		return o
	}
}

func (f *fixture) setStatus(kind, status string) {
	f.Kubectl("patch", kind, "train", "--subresource=status", "--type=merge", "-p", "status: {"+status+"}")
}

func labelled(key, value string) edit {
	return func(p *corev1.PodTemplateSpec) { p.Labels[key], p.Labels[workloadLabel] = value, "train" }
}

// podTemplate has its own node selector for the fixture's nodes, since Muster holds room for the Pods before admission sees them.
func (f *fixture) podTemplate(restart corev1.RestartPolicy) string {
	p := template("train", restart, nil)
	p.Spec.NodeSelector = map[string]string{testbed.OwnerLabel: f.Name}
	return testbed.JSON(f.t, p)
}

// checkRoomIsHeld checks that the gang "train" holds all the room, though some of its Pods do not exist yet.
func (f *fixture) checkRoomIsHeld() {
	f.Apply(pod("newcomer"))
	assert.Contains(f.t, f.awaitUnbound("newcomer", events.ReasonInsufficientResources), f.gang("train"))
	f.Kubectl("delete", "pod", "newcomer")
}

func testExclusiveGroups(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("small"))
	racks := [][]string{f.nodes.Add(6, inRack("large"))}
	f.start()
	f.Apply(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
metadata: {name: train, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}},
spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: %s}}}`, f.podTemplate(corev1.RestartPolicyAlways)))
	// The large rack has room for both groups, and the small rack has room for a leader but not for its group.
	assert.Subset(t, racks[0], f.awaitPods("train", 3, 1).Nodes())
	added := f.nodes.Add(1, inRack("small"))
	racks = append(racks, append([]string{f.node(0), f.node(1)}, added...))
	assert.Subset(t, f.awaitPods("train", 6, 0).Nodes(), racks[1])
	f.eventLog.Await(f.gang("train-0"), events.Running)
	f.eventLog.Await(f.gang("train-1"), events.Running)
}

func (f *fixture) replicatedJob(name string, pods int, fields string) string {
	return fmt.Sprintf("{name: %s, template: {spec: {parallelism: %d, completions: %[2]d, template: %s}}, %s}", name, pods, f.podTemplate(corev1.RestartPolicyNever), fields)
}

func inReplicatedJob(role string, index int) edit {
	return func(p *corev1.PodTemplateSpec) {
		labelled(workload.ReplicatedJobLabel, role)(p)
		labelled(workload.JobIndexLabel, fmt.Sprint(index))(p)
	}
}

func testJobSetStages(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	owned := f.createOwner("JobSet", "", "replicatedJobs: ["+strings.Join([]string{f.replicatedJob("init", 1, ""),
		f.replicatedJob("launcher", 1, "dependsOn: [{name: init, status: Complete}]"), f.replicatedJob("worker", 2, "dependsOn: [{name: launcher, status: Ready}]"),
	}, ",")+"]")
	f.Apply(owned(job("train-init-0", 1, inReplicatedJob("init", 0))))
	id, pods := f.awaitRunning("train", 1)
	f.nodes.Exit(0, pods.Names()...)

	f.Apply(owned(job("train-launcher-0", 1, inReplicatedJob("launcher", 0))))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonNeverFits), "1 member with 4 cpu and 2 members")
	f.nodes.Add(1)
	f.awaitPods("train", 1, 0)
	f.checkRoomIsHeld()
	f.Apply(owned(job("train-worker-0", 2, inReplicatedJob("worker", 0))))
	f.nodes.Exit(0, f.awaitPods("train", 3, 0).Names()...)
	f.setStatus("JobSet", "conditions: [{type: Completed, status: 'True'}]")
	assert.Equal(t, 2, f.eventLog.Await(id, events.Succeeded).Gang.Attempt)
}

// The test creates the Jobs' Pods itself, since it must also do the work of JobSet's webhook.
func testExclusiveJobs(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	racks := map[string][]string{"a": f.nodes.Add(4, inRack("a")), "b": f.nodes.Add(1, inRack("b"))}
	f.start()
	owned := f.createOwner("JobSet", "annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}", "replicatedJobs: ["+f.replicatedJob("w", 2, "replicas: 2")+"]")
	const key = "jobset.sigs.k8s.io/job-key"
	member := func(index int, suffix string, edits ...edit) *corev1.Pod {
		name := fmt.Sprint("train-w-", index)
		j := job(name, 2)
		j.Spec.ManagedBy = new("test/none")
		f.Apply(owned(j))
		made := testbed.Decode[metav1.PartialObjectMetadata](t, f.Kubectl("get", "job", name, "-o", "json"))
		p := pod(name+suffix, append(edits, inReplicatedJob("w", index), labelled(key, f.Name+name))...)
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
	f.Apply(member(0, "-0", exclusive), member(1, "-0", exclusive))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonNeverFits), "2 groups that must each keep to one rack")
	racks["b"] = append(racks["b"], f.nodes.Add(1, inRack("b"))...)
	for index, leader := range f.awaitPods("train", 2, 0) {
		rack := "b"
		if slices.Contains(racks["a"], leader.Spec.NodeName) {
			rack = "a"
		}
		f.Apply(member(index, "-1", func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector = map[string]string{"rack": rack} }))
	}
	_, pods := f.awaitRunning("train", 4)
	assert.Subset(t, pods.Nodes(), racks["b"])
}

func testLateLauncher(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	owned := f.createOwner("MPIJob", "", "launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {Launcher: {template: "+f.podTemplate(corev1.RestartPolicyNever)+"}, Worker: {replicas: 2}}")
	f.Apply(owned(pod("w0", labelled(workload.JobRoleLabel, "worker"))), owned(pod("w1", labelled(workload.JobRoleLabel, "worker"))))
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.nodes.Add(1)
	f.awaitPods("train", 2, 0)
	f.checkRoomIsHeld()
	assert.Contains(t, f.muster.Command("why", f.gang("train")).Run(t), "room is held for 1")
	f.Apply(owned(job("train-launcher", 1, labelled(workload.JobRoleLabel, "launcher"))))
	f.awaitRunning("train", 3)
}

func testPyTorchJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	owned := f.createOwner("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 1}}")
	f.Apply(owned(pod("a-worker", labelled(workload.ReplicaTypeLabel, "worker"))))
	f.awaitEvent("PyTorchJob/train", "GangWaiting", "1 of 2 Pods are present")
	f.Apply(owned(pod("master", labelled(workload.ReplicaTypeLabel, "master"))))
	id, pods := f.awaitRunning("train", 2)
	assert.Equal(t, "master", pods[0].Annotations["muster.dev/leader"])
	f.nodes.Exit(0, pods.Names()...)
	f.setStatus("PyTorchJob", "conditions: [{type: Succeeded, status: 'True'}]")
	f.eventLog.Await(id, events.Succeeded)
}

func testRayJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	var made metav1.ObjectMeta
	ownedByRayJob := f.createOwner("RayJob", "", "shutdownAfterJobFinishes: true")
	ownedByRayJob(&made)
	owned := f.createOwner("RayCluster", "ownerReferences: "+testbed.JSON(t, made.OwnerReferences), "workerGroupSpecs: [{groupName: tpu, replicas: 1, numOfHosts: 2}]")
	f.Apply(owned(pod("head", labelled(workload.RayGroupLabel, workload.RayHead))), owned(pod("a", labelled(workload.RayGroupLabel, "tpu"))))
	f.awaitEvent("RayJob/train", "GangWaiting", "2 of 3 Pods are present")
	f.Apply(owned(pod("b", labelled(workload.RayGroupLabel, "tpu"))))
	id, _ := f.awaitRunning("train", 3)
	f.setStatus("RayJob", "jobDeploymentStatus: Complete, jobStatus: SUCCEEDED")
	f.Kubectl("delete", "pods", "--all")
	f.eventLog.Await(id, events.Succeeded)
}
