package history

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func second(n int) time.Time { return time.Date(2030, time.January, 1, 0, 0, n, 0, time.UTC) }

func boundPod(name, rank string, state corev1.ContainerState) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   "ml",
			Name:        name,
			Labels:      map[string]string{gangLabel: "G"},
			Annotations: map[string]string{attemptAnnotation: "ml.G.2", rankAnnotation: rank, slurmJobAnnotation: "7"},
		},
		Spec:   corev1.PodSpec{NodeName: "n1"},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: state}}},
	}
}

func terminated(start, end int, exitCode int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		StartedAt: metav1.NewTime(second(start)), FinishedAt: metav1.NewTime(second(end)), ExitCode: exitCode,
	}}
}

func TestEveryBoundPodIsARun(t *testing.T) {
	objects := newKubernetesObjects("kube")
	unbound := boundPod("unbound", "9", corev1.ContainerState{})
	unbound.Spec.NodeName = ""
	objects.put("unbound", unbound, second(1))
	objects.put("exits", boundPod("exits", "0", corev1.ContainerState{}), second(1))
	objects.put("exits", boundPod("exits", "0", terminated(2, 5, 3)), second(9))
	objects.remove("exits", second(10))
	objects.put("stopped", boundPod("stopped", "1", terminated(2, 6, StoppedExitCode)), second(9))
	objects.put("forced", boundPod("forced", "2", corev1.ContainerState{}), second(3))
	objects.remove("forced", second(4))
	objects.put("service", &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "leader", Labels: unbound.Labels}}, second(1))
	objects.put("foreign", &corev1.Service{}, second(1))

	recorded := &History{Began: second(0), Ended: second(20)}
	objects.addTo(recorded)
	run := func(rank, start, end int, ending Ending, exitCode int) Run {
		return Run{
			Gang: "G", Attempt: 2, Rank: rank, Cluster: "kube", Node: "n1", SlurmJob: "7",
			Start: second(start), End: second(end), Ending: ending, ExitCode: exitCode,
		}
	}
	assert.Equal(t, []Run{run(0, 2, 5, Exited, 3), run(1, 2, 6, Stopped, StoppedExitCode), run(2, 3, 4, Lost, 0)}, recorded.Runs)
	assert.Equal(t, []Object{
		{Kind: PodKind, Name: "ml/unbound", Gang: "G"},
		{Kind: PodKind, Name: "ml/exits", Gang: "G", Removed: true},
		{Kind: PodKind, Name: "ml/stopped", Gang: "G"},
		{Kind: PodKind, Name: "ml/forced", Gang: "G", Removed: true},
		{Kind: ServiceKind, Name: "ml/leader", Gang: "G"},
	}, objects.made)
}

func TestAPodInPlaceOfAStoppedOneIsNoSurplus(t *testing.T) {
	objects := newKubernetesObjects("kube")
	putPod := func(job, uid string, conditions ...corev1.PodCondition) {
		meta := metav1.ObjectMeta{UID: types.UID(uid), Labels: map[string]string{batchv1.JobNameLabel: job}}
		objects.put(uid, &corev1.Pod{ObjectMeta: meta, Status: corev1.PodStatus{Conditions: conditions}}, second(1))
	}
	putPod("preempted", "a")
	putPod("preempted", "a", corev1.PodCondition{Type: corev1.DisruptionTarget})
	putPod("preempted", "b")
	putPod("doubled", "c")
	putPod("doubled", "d")
	complete := batchv1.JobStatus{Failed: 1, Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete}}}
	objects.put(jobsPrefix+"ml/preempted", &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "preempted"}, Status: complete}, second(2))
	objects.remove(jobsPrefix+"ml/doubled", second(2))

	preempted, doubled := &Gang{Name: "preempted", Roles: []Role{{Count: 1}}}, &Gang{Name: "doubled", Roles: []Role{{Count: 1}}}
	recorded := &History{Jobs: []Job{{Gang: preempted}, {Gang: doubled}}}
	objects.addTo(recorded)
	assert.Equal(t, []Job{{Gang: preempted, Complete: true, FailedPods: 1}, {Gang: doubled, Deleted: true, SurplusPods: 1}}, recorded.Jobs)
}

func TestReadAllocations(t *testing.T) {
	const log = `[2030-01-01T00:00:01.000+00:00] sched: Allocate JobId=1 NodeList=n[1-2,10] #CPUs=3 Partition=main
[2030-01-01T00:00:05.000+00:00] sched/backfill: _start_job: Started JobId=2 in main on n3
[2030-01-01T00:00:08.000+00:00] sched/backfill: _start_job: Started JobId=2 in main on n4
[2030-01-01T00:00:09.000+00:00] _job_complete: JobId=2 WEXITSTATUS 0
[2030-01-01T00:00:10.000+00:00] _job_complete: JobId=2 done
`
	allocations, err := ReadAllocations(log, []SlurmCrash{{UnsavedFrom: second(3), At: second(6)}})
	require.NoError(t, err)
	want, err := json.Marshal([]Allocation{
		{Job: "1", Nodes: []string{"n1", "n2", "n10"}, Granted: second(1)},
		{Job: "2", Nodes: []string{"n3"}, Granted: second(5), Forgotten: second(6)},
		{Job: "2", Nodes: []string{"n4"}, Granted: second(8), Ended: second(10)},
	})
	require.NoError(t, err)
	got, err := json.Marshal(allocations)
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
}

func TestASlurmJobsNameHasItsGang(t *testing.T) {
	assert.Equal(t, []Object{{Kind: SlurmJobKind, Name: "12", Gang: "01MB5S1WAYG05D9GG0000B0000"}},
		ReadSlurmJobs("12 muster-0a1b2c3d-ml-01MB5S1WAYG05D9GG0000B0000-1-0011223344556677\n"))
}

func TestNodesOfTheFirstReleaseAreRead(t *testing.T) {
	var nodes []Node
	require.NoError(t, json.Unmarshal([]byte(`[{"name": "a"}, {"name": "b", "local": true}, {"name": "c", "platform": "slurm"}]`), &nodes))
	assert.Equal(t, []Node{{Name: "a", Platform: Simulated}, {Name: "b", Platform: Local}, {Name: "c", Platform: Slurm}}, nodes)
}
