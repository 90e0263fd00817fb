//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func testVanishedPod(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	id := f.muster.Submit(f.jobFile(2, "onMemberFailure: continue"))
	f.eventLog.Await(id, events.Running)
	f.Kubectl("delete", "pod", "--force", f.Pods(gangSelector(id))[1].Name)
	assert.Contains(t, f.awaitEnd(id, events.Failed, events.ReasonMemberLost).Message, "Pod is unexpectedly missing in Kubernetes")
	f.assertNothingLive(id)
}

func testVanishedPodRestart(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	id := f.muster.Submit(f.jobFile(2, "onMemberFailure: restart-gang"))
	f.eventLog.Await(id, events.Running)
	f.Kubectl("delete", "pod", "--force", f.Pods(gangSelector(id))[0].Name)
	f.eventLog.AwaitAttempt(id, 2)
	members := f.muster.Get(id).Members
	assert.ElementsMatch(t, []string{"armada-" + members[0].JobID + "-1", "armada-" + members[1].JobID + "-1"}, f.Pods(gangSelector(id)).Live().Names())
}

func testSilentCluster(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 4).startWith(settings{proxy: proxy, top: "clusterTimeout: 4s"})
	failing := f.muster.Submit(f.jobFile(2, ""))
	restarting := f.muster.Submit(f.jobFile(2, "onMemberFailure: restart-gang"))
	f.eventLog.Await(failing, events.Running)
	f.eventLog.Await(restarting, events.Running)

	proxy.Disconnect()
	assert.Contains(t, f.awaitEnd(failing, events.Failed, events.ReasonLeaseExpired).Message, "Lease expired")
	assert.Equal(t, events.ReasonLeaseExpired, f.eventLog.Await(restarting, events.Requeued).Gang.Reason)

	// The first attempts' Pods fill every node until Muster removes them.
	proxy.Reconnect()
	f.eventLog.AwaitAttempt(restarting, 2)
	f.awaitSelected(gangSelector(restarting), 2, 0)
	f.awaitSelected(gangSelector(failing), 0, 0)
}

// interruptedSize is the size of a gang whose start is interrupted when half of its members are bound.
const interruptedSize = 6

// starter starts a gang, and returns its name and its Pods' selector.
type starter func(*fixture) (gang, selector string)

func startJob(f *fixture) (gang, selector string) {
	f.Apply(job("train", interruptedSize))
	return f.gang("train"), workloadLabel + "=train"
}

func startSubmitted(f *fixture) (gang, selector string) {
	id := f.muster.Submit(f.jobFile(interruptedSize, ""))
	return id, gangSelector(id)
}

func (f *fixture) startHalf(proxy *testbed.Proxy, start starter) (gang, selector string) {
	f.t.Helper()
	proxy.HoldBindings(interruptedSize / 2)
	gang, selector = start(f)
	f.awaitSelected(selector, interruptedSize/2, interruptedSize/2)
	return gang, selector
}

func (f *fixture) awaitWholeOrNone(gang, selector string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		state, pods := f.muster.Get(gang).State, f.Pods(selector).Live()
		if state.Final() {
			assert.Empty(c, pods.Bound().Names(), "the gang is %s", state)
			return
		}
		assert.Equal(c, events.StateRunning, state)
		assert.Len(c, pods.Running().Names(), interruptedSize, "running Pods")
		assert.Len(c, pods.Names(), interruptedSize, "live Pods")
	})
}

func testBindKilled(start starter) testFunc {
	return func(t *testing.T, suite testSuite) {
		proxy := suite.cluster.Proxy(t, "")
		f := suite.newFakeFixture(t, interruptedSize).startWith(settings{
			proxy: proxy, services: []string{"validate", "assemble", "place", "observe", "preempt", "failure", "gateway"},
		})
		kill := f.muster.Serve("bind")
		gang, selector := f.startHalf(proxy, start)
		kill()
		proxy.ReleaseBindings()
		f.muster.Serve("bind")
		f.awaitWholeOrNone(gang, selector)
	}
}

func testAPIServerRestart(t *testing.T, suite testSuite) {
	var proxies []*testbed.Proxy
	var checks []func()
	for _, start := range []starter{startJob, startSubmitted} {
		proxy := suite.cluster.Proxy(t, "")
		f := suite.newFakeFixture(t, interruptedSize).startWith(settings{proxy: proxy})
		f.muster.AllowForbidden = true // An API server that has just started answers before it has loaded its roles.
		gang, selector := f.startHalf(proxy, start)
		proxies = append(proxies, proxy)
		checks = append(checks, func() {
			f.awaitWholeOrNone(gang, selector)
			f.nodes.Add(1)
			f.Apply(pod("afterwards"))
			f.awaitRunning("afterwards", 1)
		})
	}

	suite.cluster.Kill(t, "apiserver")
	for _, proxy := range proxies {
		proxy.ReleaseBindings()
	}
	suite.cluster.Start(t, "apiserver")
	for _, check := range checks {
		check()
	}
}

func testPowerCut(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").startWith(settings{top: "startTimeout: 10s", kubernetes: "nodeTimeout: 1s", namespaces: []string{}})
	// A node has four GPUs, so the first gang needs both nodes, and the second fits on either.
	submit := func(gpus int, policy string) string {
		return f.muster.Submit(fmt.Sprintf(`{namespace: %s, gracePeriod: 1s, onMemberFailure: %s,
			roles: [{count: 2, image: "busybox:latest", command: [sleep, "600"], resources: {nvidia.com/gpu: %d}}]}`, f.Name, policy, gpus))
	}
	failing := submit(3, "continue")
	f.eventLog.Await(failing, events.Running)
	restarting := submit(1, "restart-gang")
	f.eventLog.Await(restarting, events.Running)
	assert.Equal(t, []string{"n1", "n2"}, f.Pods(gangSelector(restarting)).Nodes())
	f.Apply(jobWithoutRetries("train", 2, cpu("10m"), command("sleep", "600"), antiAffinityToTrain))
	adopted, _ := f.awaitRunning("train", 2)

	suite.cluster.Kill(t, "n2")
	f.awaitEnd(adopted, events.Failed, events.ReasonNotReplaced)
	f.awaitPods("train", 0, 2)
	f.assertNoFailureCounted("train")
	f.awaitEnd(failing, events.Failed, events.ReasonMemberLost)
	f.assertNothingLive(failing)
	f.eventLog.AwaitAttempt(restarting, 2)
	pods := f.Pods("").Live()
	assert.Len(t, pods.Running().Names(), 2)
	assert.Equal(t, []string{"n1"}, pods.Nodes())
}
