//go:build e2e

package kubernetes

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func testLeaderExample(t *testing.T, b bed) {
	file, err := os.ReadFile(testkit.Path("examples/leader.yaml"))
	require.NoError(t, err)
	s := b.in(t, "")
	s.startWith(settings{top: fmt.Sprintf("queues: [{name: default, namespaces: [%s]}]", s.Name)})
	id := s.muster.Submit(string(file))
	s.stories.Await(id, events.Succeeded)
	s.assertNothingLive(id)
	assert.Contains(t, s.muster.Command("logs", "default/leader").Run(t), "the leader heard from ranks 1 2 3")
}

func testLeaderBeforeReady(t *testing.T, b bed) {
	s := b.in(t, "").start()
	id := s.muster.Submit(s.containers(2,
		`[ $MUSTER_RANK = 0 ] && exec httpd -f -p $MUSTER_LEADER_PORT
		until nc $MUSTER_LEADER_ADDR $MUSTER_LEADER_PORT -e true; do sleep 0.5; done; echo reached; sleep 600`,
		`podSpec: {containers: [{name: main, readinessProbe: {exec: {command: ["false"]}}}]}`, ""))
	s.stories.Await(id, events.Running)
	s.eventually(func(c assert.TestingT) {
		assert.Contains(c, s.muster.Command("logs", "--rank=1", id).Run(t), "reached")
	})
	leader := s.Pod("armada-" + s.muster.Get(id).Members[0].JobID + "-0")
	assert.Equal(t, "False/ContainersNotReady", testbed.Condition(leader, corev1.PodReady))

	s.muster.Command("cancel", id).Run(t)
	s.stories.Await(id, events.Cancelled)
	s.assertNothingLive(id)
}

func testLogsAfterFailure(t *testing.T, b bed) {
	s := b.in(t, "").start()
	id := s.muster.Submit(s.containers(2, `[ $MUSTER_RANK = 0 ] && echo waiting for cheese && exec sleep 600; sleep 2; echo out of cheese; exit 7`, "", ""))
	failure := s.awaitEnd(id, events.Failed, events.ReasonMemberFailed).FirstFailure
	require.NotNil(t, failure)
	assert.Equal(t, 1, failure.Rank)
	assert.Equal(t, new(7), failure.ExitCode)
	s.assertNothingLive(id)

	s.awaitLogs(id, 1, "[0] waiting for cheese", "[1] out of cheese")
	assert.Equal(t, "out of cheese\n", s.Kubectl("logs", "-l", "armada_job_id="+failure.JobID))
	s.eventually(func(c assert.TestingT) {
		assert.Equal(c, []string{"armada-" + failure.JobID + "-0"}, s.Pods("").Names(), "the member that was stopped is deleted")
	})
}

func testBadImage(t *testing.T, b bed) {
	s := b.in(t, "").start()
	id := s.muster.Submit(fmt.Sprintf(`{namespace: %s, gracePeriod: 1s, onMemberFailure: continue, roles: [
		{name: good, image: "busybox:latest", command: [sleep, "600"], resources: {cpu: 10m}},
		{name: bad, image: "absent:latest", resources: {cpu: 10m}}]}`, s.Name))
	assert.Contains(t, s.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "absent:latest")
	s.assertNothingLive(id)
}
