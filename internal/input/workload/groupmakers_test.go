package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func madeGroupCases() map[string]kindCase {
	const stages = "JobSet/train TrainJob/train {spec: {replicatedJobs: [{name: init}, " +
		"{name: node, dependsOn: [{name: init, status: Complete}], template: {spec: {parallelism: 2}}}]}}"
	initializer := pod("init", inPodGroup, controlledBy("Job/train-init-0"), label(workload.ReplicatedJobLabel, "init"))
	worker := func(name string, options ...podOption) *corev1.Pod {
		return pod(name, append(options, inVolcano, controlledBy("MPIJob/train"), label(workload.JobRoleLabel, "worker"))...)
	}
	mpi := func(policy string) string {
		return "MPIJob/train {spec: {launcherCreationPolicy: " + policy + ", mpiReplicaSpecs: {Launcher: {replicas: 1}, Worker: {replicas: 2}}}}"
	}
	const mpiGroup = "volcano.PodGroup/train MPIJob/train {spec: {minMember: 3}}"
	boundForGroup := heldFor("volcano.PodGroup/train")
	return map[string]kindCase{
		"a TrainJob's PodGroup counts Pods that come later": {
			[]any{stages, "Job/train-init-0 JobSet/train {}", "plugins.PodGroup/train TrainJob/train {spec: {minMember: 3}}", initializer},
			[]string{"JobSet/train needs 1 init"}},
		"a PodGroup that a person made still wins": {
			[]any{stages, "Job/train-init-0 JobSet/train {}", "plugins.PodGroup/train {spec: {minMember: 3}}", initializer},
			[]string{"PodGroup/train needs 3 init"}},
		"so does one whose maker is not read": {
			[]any{"TFJob/train {}", "plugins.PodGroup/train TFJob/train {spec: {minMember: 3}}", pod("a", inPodGroup, controlledBy("TFJob/train"))},
			[]string{"PodGroup/train needs 3 a"}},
		"an MPIJob's PodGroup counts a launcher that waits": {
			[]any{mpi("WaitForWorkersReady"), mpiGroup, worker("a"), worker("b")}, []string{"MPIJob/train needs 3 a b ?launcher"}},
		"Pods that were bound for the PodGroup count": {
			[]any{mpi("AtStartup"), mpiGroup, worker("a", boundForGroup), worker("b", boundForGroup), worker("c")}, []string{"MPIJob/train needs 1 c"}},
		"a RayJob's submitter stays apart": {
			[]any{"RayJob/j {}", "RayCluster/r RayJob/j {}", "Job/j RayJob/j {}", "volcano.PodGroup/train RayJob/j {spec: {minMember: 1}}",
				pod("head", inVolcano, controlledBy("RayCluster/r"), label(workload.RayGroupLabel, workload.RayHead)), pod("submitter", inVolcano, controlledBy("Job/j"))},
			[]string{"RayJob/j needs 1 head", "Job/j needs 1 submitter"}},
	}
}

func TestAMadeGroupKeepsItsSettingsAndItsStatus(t *testing.T) {
	master := pod("a", inVolcano, controlledBy("PyTorchJob/train"), label(workload.ReplicaTypeLabel, "master"))
	r := readerOf(t, "PyTorchJob/train {spec: {pytorchReplicaSpecs: {Master: {}}}}", master,
		"volcano.PodGroup/train PyTorchJob/train {spec: {queue: vision, scheduleTimeoutSeconds: 60, networkTopology: {mode: hard}}}")
	w := r.Identify(r.Workload(master))
	roster := r.Read(w).Roster
	assert.Equal(t, "vision", roster.Spec.Queue)
	assert.Equal(t, time.Minute, roster.Spec.ScheduleTimeout)
	assert.Contains(t, roster.Obstacle, "networkTopology")
	require.Len(t, r.Statuses(w, &gang.Record{}), 1)
	assert.Empty(t, r.Statuses(r.Identify(volcanoKey), &gang.Record{}), "only the maker's workload writes it")
}

func TestAVolcanoGroupIsAdmittedOnlyIfItsPodsWillAskForMuster(t *testing.T) {
	const (
		pending    = "{status: {phase: Pending}}"
		forMuster  = "{spec: {replicaSpecs: {Worker: {" + podTemplate + "}}}}"
		forVolcano = "{spec: {schedulerName: volcano}}"
	)
	for name, c := range map[string]struct {
		owner, fields, status, schedulerName string
		admitted                             bool
	}{
		"a Volcano Job":                   {"volcano.Job/j", "{spec: {tasks: [{" + podTemplate + "}]}}", pending, "muster", true},
		"a PyTorchJob, with no phase yet": {"PyTorchJob/j", forMuster, "{}", "muster", true},
		"a TFJob":                         {"TFJob/j", forMuster, pending, "muster", true},
		"Volcano's own":                   {"volcano.Job/j", forVolcano, pending, "muster", false},
		"one that names no scheduler":     {"PyTorchJob/j", "{}", pending, "muster", false},
		"Muster under Volcano's name":     {"PyTorchJob/j", "{}", pending, "volcano", true},
		"one that is done":                {"TFJob/j", forMuster, "{status: {phase: Completed}}", "muster", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := readerOf(t, c.owner+" "+c.fields, "volcano.PodGroup/train "+c.owner+" "+c.status)
			r.Config.SchedulerNames = []string{c.schedulerName}
			// Either object may be the last to reach the cache.
			for _, changed := range r.Objects.(fakeObjects).objects {
				patches := statusPatches(r, r.AffectedByObject(changed))
				if c.admitted {
					assert.Contains(t, patches, `{"status":{"phase":"Inqueue","running":0,"succeeded":0,"failed":0}}`)
				} else {
					assert.Empty(t, patches)
				}
			}
		})
	}
}

func statusPatches(r workload.Reader, keys []workload.Key) (patches []string) {
	for _, key := range keys {
		for _, status := range r.Statuses(r.Identify(key), &gang.Record{}) {
			patches = append(patches, string(status.Patch))
		}
	}
	return patches
}

func TestARunningRayJobIsRestartedWithItsHead(t *testing.T) {
	restart := func(group, job string) *workload.Status {
		p := pod("a", controlledBy("RayCluster/r"), label(workload.RayGroupLabel, group))
		return readerOf(t, "RayJob/j "+job, "RayCluster/r RayJob/j {}").Tracking(p).Restart
	}
	const runs = "{metadata: {resourceVersion: '7'}, status: {jobDeploymentStatus: Running, rayClusterName: r}}"
	require.NotNil(t, restart(workload.RayHead, runs))
	assert.JSONEq(t, `{"metadata":{"resourceVersion":"7"},"status":{"jobDeploymentStatus":"Retrying"}}`, string(restart(workload.RayHead, runs).Patch))
	assert.Nil(t, restart("workers", runs), "Ray outlives a worker")
	assert.Nil(t, restart(workload.RayHead, "{status: {jobDeploymentStatus: Initializing, rayClusterName: r}}"), "nothing runs yet")
	assert.Nil(t, restart(workload.RayHead, "{status: {jobDeploymentStatus: Running, rayClusterName: next}}"), "it has been restarted")
	assert.Nil(t, restart(workload.RayHead, "{status: {jobDeploymentStatus: Running, jobStatus: SUCCEEDED, rayClusterName: r}}"), "its work is done")
}
