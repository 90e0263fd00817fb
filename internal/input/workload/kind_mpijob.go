package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mpiJobKind makes one gang of the workers and their launcher. The launcher's Pod comes from a child Job.
var mpiJobKind = &kind{
	apiVersion:    "kubeflow.org/v2beta1",
	name:          "MPIJob",
	resource:      "mpijobs",
	podLink:       linkByOwnerReference,
	podGroupOwner: metav1.TypeMeta{APIVersion: "kubeflow.org/v2beta1", Kind: "MPIJob"},
	read:          readMPIJob,
}

type mpiJob struct {
	Spec struct {
		Replicas               replicaSpecs `json:"mpiReplicaSpecs"`
		RunPolicy              runPolicy    `json:"runPolicy"`
		LauncherCreationPolicy string       `json:"launcherCreationPolicy"`
	} `json:"spec"`
	Status conditionsStatus `json:"status"`
}

func readMPIJob(b *builder) {
	b.MinPath = "spec.mpiReplicaSpecs"
	job, ok := decode[mpiJob](b, b.object)
	if !ok {
		return
	}
	launcher := job.Spec.Replicas.minimum("Launcher", 1)
	workers := job.Spec.Replicas.minimum("Worker", 0)
	if job.Spec.LauncherCreationPolicy == "WaitForWorkersReady" {
		job.Spec.RunPolicy.Scheduling.MinAvailable = launcher.min + workers.min // the launcher waits for every worker
		b.expectLauncher(launcher, job.Spec.Replicas["Launcher"].Template)
	}
	b.readKubeflowJob(launcher, workers, job.Spec.RunPolicy, job.Status)
}

// expectLauncher holds room for the launcher, unless its Pod is live or has succeeded.
func (b *builder) expectLauncher(launcher roleMinimum, template corev1.PodTemplateSpec) {
	exists := slices.ContainsFunc(b.pods.all, func(pod *corev1.Pod) bool {
		return roleName(pod) == launcher.role && (isLive(pod) || hasSucceeded(pod))
	})
	if exists {
		return
	}
	if b.madeGroup() != nil { // in its gang mode, the operator gives every Pod the same scheduler, whatever the template says
		template.Spec.SchedulerName = b.Waiting[0].Spec.SchedulerName
	}
	b.expectPods("spec.mpiReplicaSpecs.Launcher.template", &template, launcher.min, map[string]string{JobRoleLabel: launcher.role})
}
