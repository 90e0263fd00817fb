//go:build e2e

package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const allPodGroups = "podgroups.scheduling.x-k8s.io," + volcanoPodGroups

// lifecycle is one run of an example. Each Pod takes one slot, whatever it asks for, and there are just enough for the gang.
type lifecycle struct {
	*fixture
	example
	// id and running are the gang that runs at present, and its Pods.
	id      string
	running testbed.Pods
}

// run takes an example through all that can happen to it.
func (e example) run(t *testing.T, suite testSuite) {
	l := e.newLifecycle(t, suite)
	l.applyExample()
	if e.initializers > 0 {
		l.nodes.Exit(0, l.awaitSelected(l.ownPods(), e.initializers, 0).Names()...)
	}
	l.awaitWaitingWhole()
	l.Kubectl("delete", "pod", "blocker")
	l.awaitRunningWhole(e.members)
	l.checkPodGroup()

	l.survivePreemption()
	if e.suspend != "" {
		l.suspendAndResume()
	}
	if e.scaling != nil {
		l.scaleUpAndDown()
	}
	l.losePod()
	if e.finish != nil && !e.failsWithAPod {
		e.finish(l.fixture, l.running)
		l.eventLog.Await(l.id, events.Succeeded)
	}
	l.deleteAndFindNothingLeft()
}

// runToItsEnd runs an example whose image the kubelets have, and that ends by itself.
func (e example) runToItsEnd(t *testing.T, suite testSuite) {
	l := &lifecycle{fixture: suite.newFixture(t, ""), example: e}
	l.startOnKubelets()
	l.applyExample()
	l.awaitRunningWhole(e.members)
	l.eventLog.Await(l.id, events.Succeeded)
	l.assertNoFailures()
	l.deleteAndFindNothingLeft()
}

// newLifecycle makes the slots, and has another scheduler's Pod, named blocker, take one of them.
func (e example) newLifecycle(t *testing.T, suite testSuite) *lifecycle {
	l := &lifecycle{fixture: suite.newFixture(t, ""), example: e}
	if e.onKubelets {
		l.useGPUsAsSlots()
		l.startOnKubelets()
		return l
	}
	l.nodes = l.UseFakeNodes()
	l.addSlots(e.members)
	l.Apply(slotPod("blocker", boundByOtherScheduler(l.node(0))))
	// Room for a Pod that comes later is held by its template, which lacks the namespace's node selector.
	l.startWith(settings{
		proxy: l.Cluster.ProxyForNodes(t, testbed.OwnerLabel+"="+l.Name),
		top:   fmt.Sprintf("schedulerNames: [%s]", cmp.Or(e.schedulerName, "muster")),
	})
	return l
}

func (l *lifecycle) addSlots(count int) {
	l.nodes.Add(count, func(n *corev1.Node) {
		n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1")
		if l.editNode != nil {
			l.editNode(n)
		}
	})
}

// useGPUsAsSlots gives each Pod one of the two kubelets' 8 GPUs, and takes those that the gang does not need.
func (l *lifecycle) useGPUsAsSlots() {
	l.Apply("{apiVersion: v1, kind: LimitRange, metadata: {name: gpu}, spec: {limits: [{type: Container, default: {nvidia.com/gpu: 1}}]}}")
	withGPU := func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	}
	l.Apply(slotPod("blocker", withGPU, boundByOtherScheduler("n2")))
	for i := range 8 - l.members {
		l.Apply(slotPod(fmt.Sprint("filler", i), withGPU, boundByOtherScheduler("n1")))
	}
}

func (l *lifecycle) startOnKubelets() {
	l.startWith(settings{proxy: l.Cluster.ProxyForNodes(l.t, "!"+testbed.OwnerLabel)})
}

// applyExample tries until it succeeds, since a webhook refuses a TrainJob until it has seen the runtime.
func (l *lifecycle) applyExample() {
	apply := l.Command("apply", "--server-side", "--validate=false", "-f", "-").WithStdin(testbed.Manifest(l.t, l.manifests(l.t)...))
	l.eventually(func(c assert.TestingT) {
		_, err := apply.Try()
		assert.NoError(c, err)
	})
}

func slotPod(name string, edits ...edit) *corev1.Pod {
	return pod(name, append(edits, cpu("10m"), command("sleep", "3600"))...)
}

// ownPods selects the example's Pods, and none of the test's.
func (l *lifecycle) ownPods() string { return cmp.Or(l.selector, "!"+workloadLabel) }

// awaitWaitingWhole waits until Muster has said that the gang lacks room, and none of its Pods has a node.
func (l *lifecycle) awaitWaitingWhole() {
	l.t.Helper()
	l.eventually(func(c assert.TestingT) {
		pods := l.Pods(l.ownPods()).Live()
		assert.NotEmpty(c, pods)
		for _, pod := range pods {
			assert.Equal(c, "False/Unschedulable", testbed.Condition(pod, corev1.PodScheduled), pod.Name)
		}
	})
}

func (l *lifecycle) awaitRunningWhole(size int) {
	l.t.Helper()
	l.running = l.awaitSelected(l.ownPods(), size, 0)
	l.id = gangOf(l.running)
	require.NotEmpty(l.t, l.id, "the Pods are in several gangs")
	l.eventually(func(c assert.TestingT) { assert.Equal(c, events.StateRunning, l.muster.Get(l.id).State) })
}

func (l *lifecycle) checkPodGroup() {
	want := ""
	if l.hasPodGroup {
		want = "Running"
	}
	l.awaitOutput(want, "get", allPodGroups, "-o", "jsonpath={.items[*].status.phase}")
}

func (l *lifecycle) survivePreemption() {
	if l.restartsOnANewCluster {
		l.awaitOutput("Running", "get", l.resource, "-o", "jsonpath={.items[0].status.jobDeploymentStatus}")
	}
	before := l.running
	l.Apply(slotPod("urgent", class("high"), scheduler(cmp.Or(l.schedulerName, "muster"))))
	l.awaitEnd(l.id, events.Failed, events.ReasonPreempted)
	l.awaitRunning("urgent", 1)
	l.awaitWaitingWhole()
	l.Kubectl("delete", "pod", "urgent")
	l.awaitRunningWhole(l.members)
	l.assertNoFailures()
	if l.restartsOnANewCluster {
		assert.NotEqual(l.t, before[0].Labels["ray.io/cluster"], l.running[0].Labels["ray.io/cluster"])
	}
}

// assertNoFailures reads the counts and conditions of the workload's object, and of its Jobs and its JobSet.
func (l *lifecycle) assertNoFailures() {
	l.t.Helper()
	type counts struct{ Failed, Restarts int }
	type object struct {
		Kind   string
		Status struct {
			counts
			ReplicaStatuses map[string]counts
			Conditions      []metav1.Condition
		}
	}
	for _, o := range testbed.Decode[struct{ Items []object }](l.t, l.Kubectl("get", "jobs,jobsets,"+l.resource, "-o", "json")).Items {
		assert.Zero(l.t, o.Status.counts, o.Kind)
		for role, count := range o.Status.ReplicaStatuses {
			assert.Zero(l.t, count, role)
		}
		for _, condition := range o.Status.Conditions {
			assert.NotContains(l.t, []string{"Failed", "FailureTarget", "Restarting"}, condition.Type, condition.Message)
		}
	}
}

func (l *lifecycle) patch(resource, patchType, patch string) {
	l.t.Helper()
	l.Kubectl("patch", strings.TrimSpace(l.Kubectl("get", resource, "-o", "name")), "--type="+patchType, "-p", patch)
}

func (l *lifecycle) suspendAndResume() {
	l.patch(l.resource, "merge", fmt.Sprintf(l.suspend, true))
	l.awaitEnd(l.id, events.Cancelled, events.ReasonWithdrawn)
	l.awaitNothingBooked()
	l.patch(l.resource, "merge", fmt.Sprintf(l.suspend, false))
	l.awaitRunningWhole(l.members)
}

func (l *lifecycle) scaleUpAndDown() {
	id, before := l.id, uids(l.running)
	scale := func(replicas int) {
		l.patch(l.scaling.resource, "json", fmt.Sprintf("[{op: replace, path: %s, value: %d}]", l.scaling.path, replicas))
	}
	scale(l.scaling.replicas + 1)
	l.awaitSelected(l.ownPods(), l.members, 1)
	l.addSlots(2) // a RayJob's submitter may take one
	l.awaitRunningWhole(l.members + 1)
	assert.Subset(l.t, uids(l.running), before)

	scale(l.scaling.replicas)
	l.awaitRunningWhole(l.members)
	assert.Equal(l.t, id, l.id)
}

// losePod deletes the last Pod by name, which is a worker in every example.
func (l *lifecycle) losePod() {
	id, lost, others := l.id, l.running[len(l.running)-1], uids(l.running[:len(l.running)-1])
	l.Kubectl("delete", "pod", lost.Name, "--wait=false")
	if l.failsWithAPod {
		l.eventLog.Await(id, events.Failed)
		return
	}
	l.eventually(func(c assert.TestingT) { assert.NotContains(c, uids(l.Pods(l.ownPods())), lost.UID) })
	l.awaitRunningWhole(l.members)
	assert.Equal(l.t, id, l.id)
	assert.Subset(l.t, uids(l.running), others)
}

func exitAll(f *fixture, pods testbed.Pods) { f.nodes.Exit(0, pods.Names()...) }

func exitLauncher(f *fixture, pods testbed.Pods) {
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[workload.JobRoleLabel] == "launcher" })
	f.nodes.Exit(0, pods[i].Name)
}

func (l *lifecycle) deleteAndFindNothingLeft() {
	l.Kubectl("delete", l.resource, "--all")
	l.awaitOutput("", "get", "pods,services,jobs,"+allPodGroups, "-l", "!"+workloadLabel, "-o", "name")
	l.awaitNothingBooked()
	l.eventually(func(c assert.TestingT) {
		for _, g := range testbed.Decode[query.Page[query.Gang]](l.t, l.muster.Command("list", "-o", "json").Run(l.t)).Items {
			assert.True(c, g.State.Final(), "%s is %s", g.Name, g.State)
		}
	})
}
