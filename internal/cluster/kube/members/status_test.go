package members

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
	"github.com/muster-scheduler/muster/internal/cluster/kube/progress"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

func TestStatus(t *testing.T) {
	const deleting = "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z', deletionGracePeriodSeconds: 30}\n"
	nodeByName := map[string]*corev1.Node{"up": kubetest.ReportingNode(), "down": kubetest.SilentNode()}
	submitted := cluster.Handle{Node: "up"}
	adopted := cluster.Handle{Node: "up", Pod: gang.Pod{UID: "u"}}
	for name, test := range map[string]struct {
		pod    string
		handle cluster.Handle
		want   gang.Status
	}{
		"pulling":        {"status: {containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}", submitted, gang.Status{State: events.MemberPending}},
		"a refused pull": {"status: {containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}", submitted, gang.Status{State: events.MemberPending}},
		"a slow Secret":  {"status: {containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError}}}]}", submitted, gang.Status{State: events.MemberPending}},
		"bad image": {"status: {initContainerStatuses: [{name: c, state: {waiting: {reason: InvalidImageName, message: m}}}]}", submitted,
			gang.Status{State: events.MemberPending, Reason: events.ReasonStartFailed, Message: "container c: InvalidImageName: m"}},
		"refused for a reason that is new": {"status: {phase: Failed, reason: Novel, message: m}", submitted,
			gang.Status{State: events.MemberFailed, Reason: events.ReasonLostRace, Message: "Novel: m"}},
		"evicted while it fetched": {"status: {phase: Failed, reason: Evicted, initContainerStatuses: [{state: {terminated: {exitCode: 137}}}]}", submitted,
			gang.Status{State: events.MemberFailed, ExitCode: new(137), Message: "Evicted"}},
		"out of time before it ran": {"status: {phase: Failed, reason: DeadlineExceeded}", submitted,
			gang.Status{State: events.MemberFailed, Reason: events.ReasonTimeLimitExceeded, Message: "DeadlineExceeded"}},
		"killed sidecar": {"status: {phase: Succeeded, initContainerStatuses: [{state: {terminated: {exitCode: 137}}}]}", submitted,
			gang.Status{State: events.MemberSucceeded, Started: true, ExitCode: new(0)}},
		"out of memory": {"status: {phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}", submitted,
			gang.Status{State: events.MemberFailed, Started: true, ExitCode: new(137), Message: "container c: OOMKilled"}},
		"no such command": {"status: {phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 128, reason: StartError}}}]}", submitted,
			gang.Status{State: events.MemberFailed, ExitCode: new(128), Message: "container c: StartError"}},
		"refused by its kubelet": {"status: {phase: Failed, reason: OutOfcpu, message: m}", submitted,
			gang.Status{State: events.MemberFailed, Reason: events.ReasonLostRace, Message: "OutOfcpu: m"}},
		"terminating": {deleting + "status: {phase: Running}", adopted, gang.Status{State: events.MemberRunning, Started: true, Leaving: true}},
		"deleted, and exits 0": {deleting + "status: {phase: Succeeded}", submitted,
			gang.Status{State: events.MemberFailed, Started: true, ExitCode: new(0), Reason: events.ReasonMemberLost, Message: podMissing}},
		"stopped":              {"", cluster.Handle{Node: "up", Stopping: true}, gang.Status{State: events.MemberStopped}},
		"deleted by its owner": {"", adopted, gang.Status{State: events.MemberStopped, Reason: events.ReasonWithdrawn, Message: "its Pod was deleted"}},
		"lost with its node": {"", cluster.Handle{Node: "down", Pod: adopted.Pod},
			gang.Status{State: events.MemberFailed, Reason: events.ReasonMemberLost, Message: podMissing + ": its node has stopped reporting"}},
	} {
		t.Run(name, func(t *testing.T) {
			var pod *corev1.Pod
			if test.pod != "" {
				pod = kubetest.Pod(t, test.pod)
			}
			seen := observation{member: test.handle, pod: pod, gone: pod == nil, node: nodeByName[test.handle.Node]}
			got := seen.status(progress.NewTracker())
			assert.Equal(t, got.State.Ended(), !got.EndedAt.IsZero())
			got.EndedAt = test.want.EndedAt
			assert.Equal(t, test.want, got)
		})
	}
}
