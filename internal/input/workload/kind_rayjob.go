package workload

import corev1 "k8s.io/api/core/v1"

// rayJobKind makes one gang of the Pods of the RayCluster that a RayJob creates. The gang ends when the RayJob does.
// The submitter's Pod comes from a Job once the cluster is ready, and is a gang of its own.
var rayJobKind = &kind{
	apiVersion: "ray.io/v1",
	name:       "RayJob",
	resource:   "rayjobs",
	podLink:    linkByOwnerReference,
	read:       readRayJob,
}

type rayJob struct {
	Spec struct {
		Cluster          rayClusterSpec `json:"rayClusterSpec"`
		ShutdownAfterJob bool           `json:"shutdownAfterJobFinishes"`
		Suspend          bool           `json:"suspend"`
	} `json:"spec"`
	Status rayJobStatus `json:"status"`
}

type rayJobStatus struct {
	Job        string `json:"jobStatus"`
	Deployment string `json:"jobDeploymentStatus"`
	Reason     string `json:"reason"`
	Message    string `json:"message"`
}

func readRayJob(b *builder) {
	job, ok := decode[rayJob](b, b.object)
	if !ok {
		return
	}
	clusterSpec := job.Spec.Cluster
	if len(b.related) > 0 { // the RayCluster may have been scaled since it was created
		cluster, _ := decode[rayCluster](b, b.related[0])
		clusterSpec = cluster.Spec
	}
	b.policy.runsToCompletion = job.Spec.ShutdownAfterJob
	b.readRayClusterSpec(clusterSpec, "spec.rayClusterSpec")

	// A cluster that outlives its job still needs its Pods placed, so the job's end is ignored while Pods wait.
	var conditions []condition
	if job.Spec.ShutdownAfterJob || len(b.Waiting) == 0 {
		conditions = []condition{job.Status.asCondition()}
	}
	b.readPhase(conditions, job.Spec.Suspend)
}

// asCondition converts the status to a condition. The deployment status may be Complete even though the job has failed.
func (s rayJobStatus) asCondition() condition {
	c := condition{Type: s.Deployment, Status: string(corev1.ConditionTrue), Reason: s.Reason, Message: s.Message}
	if finalPhases[s.Deployment] != "" && s.Job == "FAILED" {
		c.Type = "Failed"
	}
	return c
}
