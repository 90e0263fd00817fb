package workload

import corev1 "k8s.io/api/core/v1"

// rayJobKind is the gang of the RayCluster that it makes, and ends as it does. Its
// submitter comes from a Job once that is ready, and is a gang of its own.
var rayJobKind = &kind{apiVersion: "ray.io/v1", name: "RayJob", resource: "rayjobs", byOwner: true, read: readRayJob}

type rayJob struct {
	Spec struct {
		Cluster  raySpec `json:"rayClusterSpec"`
		Shutdown bool    `json:"shutdownAfterJobFinishes"`
		Suspend  bool    `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Job        string `json:"jobStatus"`
		Deployment string `json:"jobDeploymentStatus"`
		Reason     string `json:"reason"`
		Message    string `json:"message"`
	} `json:"status"`
}

func readRayJob(s *reading) {
	var j rayJob
	if !s.decode(&j) {
		return
	}
	// Its cluster may have been scaled since it was made.
	cluster := rayCluster{Spec: j.Spec.Cluster}
	if len(s.parts) > 0 {
		cluster = rayCluster{}
		s.decodeOther(s.parts[0], &cluster)
	}
	s.finite = j.Spec.Shutdown
	s.readRay(cluster.Spec, "spec.rayClusterSpec")

	end := condition{Type: j.Status.Deployment, Status: string(corev1.ConditionTrue), Reason: j.Status.Reason, Message: j.Status.Message}
	if !j.Spec.Shutdown && len(s.Waiting) > 0 { // a cluster that outlives its job still has its Pods placed
		end.Type = ""
	} else if endings[end.Type] != "" && j.Status.Job == "FAILED" {
		end.Type = "Failed"
	}
	s.follow([]condition{end}, j.Spec.Suspend)
}
