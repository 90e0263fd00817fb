package workload

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rayJobKind makes one gang of the Pods of the RayCluster that a RayJob creates. The gang ends when the RayJob does.
// The submitter's Pod comes from a Job once the cluster is ready, and is a gang of its own.
var rayJobKind = &kind{
	apiVersion:    "ray.io/v1",
	name:          "RayJob",
	resource:      "rayjobs",
	podLink:       linkByOwnerReference,
	podGroupOwner: metav1.TypeMeta{APIVersion: "ray.io/v1", Kind: "RayJob"},
	read:          readRayJob,
}

type rayJob struct {
	Spec struct {
		Cluster          rayClusterSpec `json:"rayClusterSpec"`
		ShutdownAfterJob bool           `json:"shutdownAfterJobFinishes"`
		Suspend          bool           `json:"suspend"`
		SubmissionMode   string         `json:"submissionMode"`
	} `json:"spec"`
	Status rayJobStatus `json:"status"`
}

type rayJobStatus struct {
	ClusterName string `json:"rayClusterName"`
	Job         string `json:"jobStatus"`
	Deployment  string `json:"jobDeploymentStatus"`
	Reason      string `json:"reason"`
	Message     string `json:"message"`
}

func readRayJob(b *builder) {
	job, ok := decode[rayJob](b, b.object)
	if !ok {
		return
	}
	clusterSpec := job.Spec.Cluster
	for _, o := range b.related {
		if o.GetKind() == "RayCluster" { // it may have been scaled since it was created
			cluster, _ := decode[rayCluster](b, o)
			clusterSpec = cluster.Spec
		}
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

// restartRayJob has KubeRay begin a running RayJob again, on a new cluster, when its head is stopped. Ray's job ends with
// the head, which KubeRay would count against the RayJob's backoffLimit. It counts no failure in the state Retrying.
// Suspending the RayJob would do too, but KubeRay refuses that unless the RayJob has shutdownAfterJobFinishes.
func restartRayJob(objects Objects, cluster Key, pod *corev1.Pod) *Status {
	clusterObject := objects.Object(cluster)
	if clusterObject == nil || pod.Labels[RayGroupLabel] != RayHead {
		return nil
	}
	o := objects.Object(Parent(clusterObject))
	if o == nil {
		return nil
	}
	job, err := convert[rayJob](o)
	runsOnCluster := job.Status.Deployment == "Running" && job.Status.ClusterName == cluster.Name
	hasEnded := job.Status.Job == "SUCCEEDED" || job.Status.Job == "FAILED" || job.Status.Job == "STOPPED"
	// In InteractiveMode a person submits the job, so KubeRay could not run it again.
	if err != nil || !runsOnCluster || hasEnded || job.Spec.SubmissionMode == "InteractiveMode" {
		return nil
	}
	var body struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Deployment string `json:"jobDeploymentStatus"`
		} `json:"status"`
	}
	body.Metadata.ResourceVersion = o.GetResourceVersion() // the job may have ended since it was cached
	body.Status.Deployment = "Retrying"
	patch, _ := json.Marshal(body) // text always encodes
	return &Status{Resource: ResourceOf(o), Name: o.GetName(), Subresources: []string{"status"}, Patch: patch}
}
