package load

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// jobPercent of the gangs on a Kubernetes cluster are Jobs.
	jobPercent      = 25
	jobPollInterval = time.Second
)

// drawJob makes the gang a Job whose Pods all succeed.
func (m *mix) drawJob(queue string, gang *history.Gang, pool *pool) userPlan {
	gang.Pool = pool.name
	gang.Class = pick(m.random, jobClasses...).Name
	gang.OnMemberFailure = history.Continue
	workers := m.drawWorkers(pool)
	// Most members end so soon that a preemption would not stop them.
	workers.Duration = max(workers.Duration, m.drawDuration(0, 30))
	gang.Roles = []history.Role{workers}
	return userPlan{job: &history.Job{Queue: queue, Gang: gang}}
}

// jobObject returns a Job that fails if even one of its Pods counts as failed.
func jobObject(gang *history.Gang) *batchv1.Job {
	role := gang.Roles[0]
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for name, amount := range role.Requests {
		resources.Requests[corev1.ResourceName(name)] = *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	for name, amount := range limitsFor(role.Requests) {
		resources.Limits[corev1.ResourceName(name)] = *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			"muster.dev/on-preemption":       gang.OnPreemption,
			"muster.dev/simulated-duration":  role.Duration.String(),
			"muster.dev/simulated-exit-code": strconv.Itoa(role.ExitCode),
		}},
		Spec: corev1.PodSpec{
			SchedulerName:     "muster",
			PriorityClassName: gang.Class,
			RestartPolicy:     corev1.RestartPolicyNever,
			// Kubernetes' default is too long for a Slurm pool.
			TerminationGracePeriodSeconds: new(int64(10)),
			Containers:                    []corev1.Container{{Name: "main", Image: "none", Resources: resources}},
		},
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: gang.Name},
		Spec: batchv1.JobSpec{
			Parallelism:    new(int32(role.Count)),
			Completions:    new(int32(role.Count)),
			CompletionMode: new(batchv1.IndexedCompletion),
			BackoffLimit:   new(int32(0)),
			Template:       template,
		},
	}
}

// runJob creates a Job, and returns when the Job and its gangs have ended, or when ctx ends.
func (g *generator) runJob(ctx context.Context, job *history.Job) {
	g.recorder.AddJob(*job)
	body, _ := json.Marshal(jobObject(job.Gang)) // A Job always encodes.
	for ctx.Err() == nil {
		err := forJobs(g.options.Kubernetes.Post(), job.Queue).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
		if err == nil || apierrors.IsAlreadyExists(err) {
			break
		}
		g.retries.Add(1)
		wait.Sleep(ctx, jobPollInterval)
	}
	for ctx.Err() == nil && !g.hasJobEnded(ctx, job) {
		wait.Sleep(ctx, jobPollInterval)
	}
}

// hasJobEnded asks the API server, since a Job whose gang has ended may go on to have another.
func (g *generator) hasJobEnded(ctx context.Context, job *history.Job) bool {
	if !g.tracker.hasLatestGangEnded(job.Gang.Name) {
		return false
	}
	body, err := forJobs(g.options.Kubernetes.Get(), job.Queue).Name(job.Gang.Name).Do(ctx).Raw()
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	var stored batchv1.Job
	if err := json.Unmarshal(body, &stored); err != nil {
		return false
	}
	return slices.ContainsFunc(stored.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed
	})
}

func forJobs(request *rest.Request, namespace string) *rest.Request {
	return request.AbsPath("/apis/batch/v1").Namespace(namespace).Resource("jobs").SetHeader("Accept", runtime.ContentTypeJSON)
}
