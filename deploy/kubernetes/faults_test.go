//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func testVanishedPod(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	id := s.muster.Submit(s.jobFile(2, "onMemberFailure: continue"))
	s.stories.Await(id, events.Running)
	s.Kubectl("delete", "pod", "--force", s.Pods(ofGang(id))[1].Name)
	assert.Contains(t, s.awaitEnd(id, events.Failed, events.ReasonMemberLost).Message, "Pod is unexpectedly missing in Kubernetes")
	s.assertNothingLive(id)
}

func testVanishedPodRestart(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	id := s.muster.Submit(s.jobFile(2, "onMemberFailure: restart-gang"))
	s.stories.Await(id, events.Running)
	s.Kubectl("delete", "pod", "--force", s.Pods(ofGang(id))[0].Name)
	s.stories.AwaitAttempt(id, 2)
	members := s.muster.Get(id).Members
	assert.ElementsMatch(t, []string{"armada-" + members[0].JobID + "-1", "armada-" + members[1].JobID + "-1"}, s.Pods(ofGang(id)).Live().Names())
}

func testSilentCluster(t *testing.T, b bed) {
	proxy := b.cluster.Proxy(t, "")
	s := b.fake(t, 4).startWith(settings{via: proxy, top: "clusterTimeout: 4s"})
	fragile, sturdy := s.muster.Submit(s.jobFile(2, "")), s.muster.Submit(s.jobFile(2, "onMemberFailure: restart-gang"))
	s.stories.Await(fragile, events.Running)
	s.stories.Await(sturdy, events.Running)

	proxy.Cut()
	assert.Contains(t, s.awaitEnd(fragile, events.Failed, events.ReasonLeaseExpired).Message, "Lease expired")
	assert.Equal(t, events.ReasonLeaseExpired, s.stories.Await(sturdy, events.Requeued).Gang.Reason)

	// The first attempts' Pods fill every node until Muster removes them.
	proxy.Mend()
	s.stories.AwaitAttempt(sturdy, 2)
	s.awaitSelected(ofGang(sturdy), 2, 0)
	s.awaitSelected(ofGang(fragile), 0, 0)
}

// A gang is interrupted when half of its members are bound.
const interruptedSize = 6

// starter starts a gang, and returns its name and its Pods' selector.
type starter func(*scene) (gang, selector string)

func startJob(s *scene) (gang, selector string) {
	s.Apply(job("train", interruptedSize))
	return s.gang("train"), workloadLabel + "=train"
}

func startSubmitted(s *scene) (gang, selector string) {
	id := s.muster.Submit(s.jobFile(interruptedSize, ""))
	return id, ofGang(id)
}

func (s *scene) startHalf(proxy *testbed.Proxy, start starter) (gang, selector string) {
	s.t.Helper()
	proxy.HoldBindings(interruptedSize / 2)
	gang, selector = start(s)
	s.awaitSelected(selector, interruptedSize/2, interruptedSize/2)
	return gang, selector
}

func (s *scene) awaitWholeOrNone(gang, selector string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		state, pods := s.muster.Get(gang).State, s.Pods(selector).Live()
		if state.Final() {
			assert.Empty(c, pods.Bound().Names(), "the gang is %s", state)
			return
		}
		assert.Equal(c, events.StateRunning, state)
		assert.Len(c, pods.Running().Names(), interruptedSize, "running Pods")
		assert.Len(c, pods.Names(), interruptedSize, "live Pods")
	})
}

func testBindKilled(start starter) test {
	return func(t *testing.T, b bed) {
		proxy := b.cluster.Proxy(t, "")
		s := b.fake(t, interruptedSize).startWith(settings{
			via: proxy, services: []string{"validate", "assemble", "place", "observe", "preempt", "failure", "gateway"},
		})
		kill := s.muster.Serve("bind")
		gang, selector := s.startHalf(proxy, start)
		kill()
		proxy.ReleaseBindings()
		s.muster.Serve("bind")
		s.awaitWholeOrNone(gang, selector)
	}
}

func testAPIServerRestart(t *testing.T, b bed) {
	var proxies []*testbed.Proxy
	var checks []func()
	for _, start := range []starter{startJob, startSubmitted} {
		proxy := b.cluster.Proxy(t, "")
		s := b.fake(t, interruptedSize).startWith(settings{via: proxy})
		s.muster.MayBeRefused = true // an API server answers before it has read its roles
		gang, selector := s.startHalf(proxy, start)
		proxies, checks = append(proxies, proxy), append(checks, func() {
			s.awaitWholeOrNone(gang, selector)
			s.nodes.Add(1)
			s.Apply(pod("afterwards"))
			s.awaitRunning("afterwards", 1)
		})
	}

	b.cluster.Kill(t, "apiserver")
	for _, proxy := range proxies {
		proxy.ReleaseBindings()
	}
	b.cluster.Start(t, "apiserver")
	for _, check := range checks {
		check()
	}
}

func testPowerCut(t *testing.T, b bed) {
	s := b.in(t, "").startWith(settings{top: "startTimeout: 10s", kubernetes: "nodeTimeout: 1s", namespaces: []string{}})
	// A node has four GPUs, so the first gang needs both nodes, and the second can do with either.
	submit := func(gpus int, policy string) string {
		return s.muster.Submit(fmt.Sprintf(`{namespace: %s, gracePeriod: 1s, onMemberFailure: %s,
			roles: [{count: 2, image: "busybox:latest", command: [sleep, "600"], resources: {nvidia.com/gpu: %d}}]}`, s.Name, policy, gpus))
	}
	frail := submit(3, "continue")
	s.stories.Await(frail, events.Running)
	sturdy := submit(1, "restart-gang")
	s.stories.Await(sturdy, events.Running)
	assert.Equal(t, []string{"n1", "n2"}, s.Pods(ofGang(sturdy)).Nodes())
	s.Apply(fragile("train", 2, cpu("10m"), command("sleep", "600"), apartFromTrain))
	adopted, _ := s.awaitRunning("train", 2)

	b.cluster.Kill(t, "n2")
	s.awaitEnd(adopted, events.Failed, events.ReasonNotReplaced)
	s.awaitPods("train", 0, 2)
	s.assertNoFailureCounted("train")
	s.awaitEnd(frail, events.Failed, events.ReasonMemberLost)
	s.assertNothingLive(frail)
	s.stories.AwaitAttempt(sturdy, 2)
	pods := s.Pods("").Live()
	assert.Len(t, pods.Running().Names(), 2)
	assert.Equal(t, []string{"n1"}, pods.Nodes())
}
