package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func parse[T any](t *testing.T, text string) *T {
	v := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), v))
	return v
}

// offline is a cluster with caches and no server.
func offline(t *testing.T) *Cluster {
	c := &Cluster{installation: "ours", progress: newProgress(), nodes: newInformer("nodes", nil, new(corev1.Node), nil, nil)}
	for _, node := range []string{"{metadata: {name: up}}", "{metadata: {name: down}, status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: '2030-01-01T00:00:00Z'}]}}"} {
		require.NoError(t, c.nodes.GetIndexer().Add(parse[corev1.Node](t, node)))
	}
	return c
}

func TestStatus(t *testing.T) {
	const deleting = "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z', deletionGracePeriodSeconds: 30}\n"
	submitted, adopted := cluster.Handle{Node: "up"}, cluster.Handle{Node: "up", Pod: gang.Pod{UID: "u"}}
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
			gang.Status{State: events.MemberFailed, Started: true, ExitCode: new(0), Reason: events.ReasonMemberLost, Message: missing}},
		"stopped":              {"", cluster.Handle{Node: "up", Stopping: true}, gang.Status{State: events.MemberStopped}},
		"deleted by its owner": {"", adopted, gang.Status{State: events.MemberStopped, Reason: events.ReasonWithdrawn, Message: "its Pod was deleted"}},
		"lost with its node": {"", cluster.Handle{Node: "down", Pod: adopted.Pod},
			gang.Status{State: events.MemberFailed, Reason: events.ReasonMemberLost, Message: missing + ": its node has stopped reporting"}},
	} {
		t.Run(name, func(t *testing.T) {
			var pod *corev1.Pod
			if test.pod != "" {
				pod = parse[corev1.Pod](t, test.pod)
			}
			got := offline(t).status(test.handle, pod, pod == nil)
			assert.Equal(t, got.State.Ended(), !got.EndedAt.IsZero())
			got.EndedAt = test.want.EndedAt
			assert.Equal(t, test.want, got)
		})
	}
}

func TestOccupant(t *testing.T) {
	const spec = "spec: {nodeName: up, containers: [{resources: {requests: {cpu: 2}}}]}\n"
	member := func(installation, uid, booked string) string {
		return spec + "metadata: {uid: u, annotations: {muster.dev/attempt: q.01MAPSQ9WBZFT0YSGN00010000.1, muster.dev/rank: '0', " +
			"muster.dev/installation: " + installation + ", muster.dev/pod-uid: " + uid + ", muster.dev/booked: '{\"cpu\": " + booked + "}'}}"
	}
	whole := model.Resources{"cpu": 2000, "pods": 1}
	for name, test := range map[string]struct {
		pod  string
		want model.Resources
	}{
		"another scheduler's":     {spec, whole},
		"finished":                {spec + "status: {phase: Failed}", nil},
		"a member":                {member("ours", "u", "2000"), nil},
		"a member that has grown": {member("ours", "u", "500"), model.Resources{"cpu": 1500}},
		"a copy of a member":      {member("ours", "other", "2000"), whole},
		"another installation's":  {member("theirs", "u", "2000"), whole},
	} {
		var got model.Resources
		if o := offline(t).occupant(parse[corev1.Pod](t, test.pod)); o != nil {
			got = o.Requests
		}
		assert.Equal(t, test.want, got, name)
	}
}
