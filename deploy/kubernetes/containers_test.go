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

func testLeaderExample(t *testing.T, suite testSuite) {
	file, err := os.ReadFile(testkit.Path("examples/leader.yaml"))
	require.NoError(t, err)
	f := suite.newFixture(t, "")
	f.startWith(settings{top: fmt.Sprintf("queues: [{name: default, namespaces: [%s]}]", f.Name)})
	id := f.muster.Submit(string(file))
	f.eventLog.Await(id, events.Succeeded)
	f.assertNothingLive(id)
	assert.Contains(t, f.muster.Command("logs", "default/leader").Run(t), "the leader heard from ranks 1 2 3")
}

func testLeaderBeforeReady(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	id := f.muster.Submit(f.scriptJobFile(2,
		`[ $MUSTER_RANK = 0 ] && exec httpd -f -p $MUSTER_LEADER_PORT
		until nc $MUSTER_LEADER_ADDR $MUSTER_LEADER_PORT -e true; do sleep 0.5; done; echo reached; sleep 600`,
		`podSpec: {containers: [{name: main, readinessProbe: {exec: {command: ["false"]}}}]}`, ""))
	f.eventLog.Await(id, events.Running)
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.muster.Command("logs", "--rank=1", id).Run(t), "reached")
	})
	leader := f.Pod("armada-" + f.muster.Get(id).Members[0].JobID + "-0")
	assert.Equal(t, "False/ContainersNotReady", testbed.Condition(leader, corev1.PodReady))

	f.muster.Command("cancel", id).Run(t)
	f.eventLog.Await(id, events.Cancelled)
	f.assertNothingLive(id)
}

func testLogsAfterFailure(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	id := f.muster.Submit(f.scriptJobFile(2, `[ $MUSTER_RANK = 0 ] && echo waiting for cheese && exec sleep 600; sleep 2; echo out of cheese; exit 7`, "", ""))
	failure := f.awaitEnd(id, events.Failed, events.ReasonMemberFailed).FirstFailure
	require.NotNil(t, failure)
	assert.Equal(t, 1, failure.Rank)
	assert.Equal(t, new(7), failure.ExitCode)
	f.assertNothingLive(id)

	f.awaitLogs(id, 1, "[0] waiting for cheese", "[1] out of cheese")
	assert.Equal(t, "out of cheese\n", f.Kubectl("logs", "-l", "armada_job_id="+failure.JobID))
	f.eventually(func(c assert.TestingT) {
		assert.Equal(c, []string{"armada-" + failure.JobID + "-0"}, f.Pods("").Names(), "the member that was stopped is deleted")
	})
}

func testBadImage(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	id := f.muster.Submit(fmt.Sprintf(`{namespace: %s, gracePeriod: 1s, onMemberFailure: continue, roles: [
		{name: good, image: "busybox:latest", command: [sleep, "600"], resources: {cpu: 10m}},
		{name: bad, image: "absent:latest", resources: {cpu: 10m}}]}`, f.Name))
	assert.Contains(t, f.awaitEnd(id, events.Failed, events.ReasonStartFailed).Message, "absent:latest")
	f.assertNothingLive(id)
}
