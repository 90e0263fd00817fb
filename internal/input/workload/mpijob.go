package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// mpiJobKind makes one gang of the workers and their launcher, whose Pod comes from a Job.
var mpiJobKind = &kind{apiVersion: "kubeflow.org/v2beta1", name: "MPIJob", resource: "mpijobs", byOwner: true, read: readMPIJob}

type mpiJob struct {
	Spec struct {
		Replicas       map[string]replicaSpec `json:"mpiReplicaSpecs"`
		Policy         runPolicy              `json:"runPolicy"`
		LauncherPolicy string                 `json:"launcherCreationPolicy"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

func readMPIJob(s *reading) {
	var j mpiJob
	s.MinPath = "spec.mpiReplicaSpecs"
	if !s.decode(&j) {
		return
	}
	launcher := replicas(j.Spec.Replicas, "Launcher", 1)
	launched := slices.ContainsFunc(s.all, func(pod *corev1.Pod) bool {
		return roleName(pod) == launcher.role && (isLive(pod) || pod.Status.Phase == corev1.PodSucceeded)
	})
	late := j.Spec.LauncherPolicy == "WaitForWorkersReady"
	if late { // it waits for every worker
		j.Spec.Policy.Scheduling.MinAvailable = 0
	}
	if late && !launched {
		s.expect(s.MinPath+".Launcher.template", new(j.Spec.Replicas["Launcher"].Template), launcher.min, map[string]string{JobRole: launcher.role})
	}
	s.readReplicas(launcher, replicas(j.Spec.Replicas, "Worker", 0), j.Spec.Policy, j.Status.Conditions)
}
