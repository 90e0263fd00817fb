package history

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// These say which member a Pod is. They are repeated here because the checker must share no code with the services.
const (
	// gangLabel is on whatever Muster creates.
	gangLabel = "muster.dev/gang"
	// attemptAnnotation is QUEUE.GANG.ATTEMPT.
	attemptAnnotation  = "muster.dev/attempt"
	rankAnnotation     = "muster.dev/rank"
	slurmJobAnnotation = "sunk.coreweave.com/slurm-job-id"
)

// StoppedExitCode is that of a container which SIGTERM ended. No member exits with it by itself.
const StoppedExitCode = 143

// kubernetesObjects is what follows from all the versions of a cluster's Pods, Services and Jobs.
type kubernetesObjects struct {
	cluster string
	// runs has a run for each Pod that was bound, and liveRuns those of the Pods that still exist, by key.
	runs     []*Run
	liveRuns map[string]*Run
	// made has what Muster created, and madeIndex the places there of what still exists, by key.
	made      []Object
	madeIndex map[string]int
	// jobs are by name.
	jobs map[string]*storedJob
}

type storedJob struct {
	status  batchv1.JobStatus
	deleted bool
	// disruptedPods are those of pods that a scheduler marked in order to stop them.
	pods, disruptedPods sets.Set[types.UID]
}

func newKubernetesObjects(cluster string) *kubernetesObjects {
	return &kubernetesObjects{cluster: cluster, liveRuns: map[string]*Run{}, madeIndex: map[string]int{}, jobs: map[string]*storedJob{}}
}

// put takes a version of an object, which was stored shortly before now.
func (k *kubernetesObjects) put(key string, object runtime.Object, now time.Time) {
	switch typed := object.(type) {
	case *corev1.Pod:
		k.putMade(key, PodKind, typed)
		k.putPodOfJob(typed)
		k.putRun(key, typed, now)
	case *corev1.Service:
		k.putMade(key, ServiceKind, typed)
	case *batchv1.Job:
		k.job(typed.Name).status = typed.Status
	}
}

func (k *kubernetesObjects) remove(key string, now time.Time) {
	if i, found := k.madeIndex[key]; found {
		k.made[i].Removed = true
	}
	if run := k.liveRuns[key]; run != nil && run.End.IsZero() {
		// The Pod was deleted by force, before its kubelet said that it had ended.
		run.End = now
		run.Ending = Lost
	}
	if strings.HasPrefix(key, jobsPrefix) {
		k.job(path.Base(key)).deleted = true
	}
	delete(k.madeIndex, key)
	delete(k.liveRuns, key)
}

func (k *kubernetesObjects) putMade(key, kind string, object metav1.Object) {
	gang := object.GetLabels()[gangLabel]
	if _, known := k.madeIndex[key]; known || gang == "" {
		return
	}
	k.madeIndex[key] = len(k.made)
	k.made = append(k.made, Object{Kind: kind, Name: object.GetNamespace() + "/" + object.GetName(), Gang: gang})
}

func (k *kubernetesObjects) job(name string) *storedJob {
	if k.jobs[name] == nil {
		k.jobs[name] = &storedJob{pods: sets.New[types.UID](), disruptedPods: sets.New[types.UID]()}
	}
	return k.jobs[name]
}

func (k *kubernetesObjects) putPodOfJob(pod *corev1.Pod) {
	name := pod.Labels[batchv1.JobNameLabel]
	if name == "" {
		return
	}
	job := k.job(name)
	job.pods.Insert(pod.UID)
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget }) {
		job.disruptedPods.Insert(pod.UID)
	}
}

// putRun counts a Pod as started from its Binding, until its status has its container's own times.
func (k *kubernetesObjects) putRun(key string, pod *corev1.Pod, now time.Time) {
	if pod.Spec.NodeName == "" {
		return
	}
	run := k.liveRuns[key]
	if run == nil {
		run = k.newRun(pod, now)
		k.liveRuns[key] = run
		k.runs = append(k.runs, run)
	}
	if len(pod.Status.ContainerStatuses) == 0 {
		return
	}
	switch state := pod.Status.ContainerStatuses[0].State; {
	case state.Running != nil:
		run.Start = state.Running.StartedAt.UTC()
	case state.Terminated != nil:
		run.Start = state.Terminated.StartedAt.UTC()
		run.End = state.Terminated.FinishedAt.UTC()
		run.ExitCode = int(state.Terminated.ExitCode)
		run.Ending = Exited
		if run.ExitCode == StoppedExitCode {
			run.Ending = Stopped
		}
	}
}

// newRun leaves empty whatever the Pod's annotations do not say. The checker then finds no gang or attempt for the run.
func (k *kubernetesObjects) newRun(pod *corev1.Pod, boundAt time.Time) *Run {
	run := &Run{Cluster: k.cluster, Node: pod.Spec.NodeName, Start: boundAt, SlurmJob: pod.Annotations[slurmJobAnnotation]}
	run.Rank, _ = strconv.Atoi(pod.Annotations[rankAnnotation])
	if parts := strings.Split(pod.Annotations[attemptAnnotation], "."); len(parts) == 3 {
		run.Gang = parts[1]
		run.Attempt, _ = strconv.Atoi(parts[2])
	}
	return run
}

func (k *kubernetesObjects) addTo(recorded *History) {
	for _, run := range k.runs {
		recorded.Runs = append(recorded.Runs, *run)
	}
	recorded.Runs = runsBetween(recorded.Runs, recorded.Began, recorded.Ended)
	for i := range recorded.Jobs {
		job := &recorded.Jobs[i]
		stored := k.job(job.Gang.Name)
		job.Complete = slices.ContainsFunc(stored.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete })
		job.Deleted = stored.deleted
		job.FailedPods = int(stored.status.Failed)
		job.SurplusPods = max(0, len(stored.pods)-len(stored.disruptedPods)-job.Gang.Size())
	}
}
