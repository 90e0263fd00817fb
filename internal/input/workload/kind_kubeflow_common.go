package workload

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const kubeflowOperatorLabel = "training.kubeflow.org/operator-name"

// replicaSpecs maps each type of replica in a Kubeflow job, such as Master or Worker, to its spec.
type replicaSpecs map[string]struct {
	Replicas *int                   `json:"replicas"`
	Template corev1.PodTemplateSpec `json:"template"`
}

// runPolicy is the same in each of Kubeflow's jobs.
type runPolicy struct {
	Suspend    bool `json:"suspend"`
	Scheduling struct {
		MinAvailable int `json:"minAvailable"`
	} `json:"schedulingPolicy"`
}

// minimum returns the number of replicas of a type, which is 0 if the job does not list the type.
// The role is the type in lower case, as in the labels of the Pods.
func (specs replicaSpecs) minimum(replicaType string, defaultReplicas int) roleMinimum {
	minimum := roleMinimum{role: strings.ToLower(replicaType)}
	for name, spec := range specs {
		if strings.EqualFold(name, replicaType) {
			minimum.min = ptr.Deref(spec.Replicas, defaultReplicas)
		}
	}
	return minimum
}

// readKubeflowJob makes the gang need the leader and every worker. If minAvailable or KAI's minimum is set,
// the gang needs the leader and only as many workers as it takes to reach that.
func (b *builder) readKubeflowJob(leader, workers roleMinimum, policy runPolicy, status conditionsStatus) {
	kaiMinimum := b.kaiMinimum("", b.object.GetAnnotations(), nil)
	minAvailable := cmp.Or(policy.Scheduling.MinAvailable, kaiMinimum)
	if minAvailable > 0 {
		workers.min = min(workers.min, max(minAvailable-leader.min, 0))
	}
	b.Roster.Min = leader.min + workers.min
	if kaiMinimum > 0 && kaiMinimum != b.Roster.Min {
		message := fmt.Sprintf("ignored, because the job's spec makes it start with %d Pods; change that, or remove this", b.Roster.Min)
		b.addFinding(Finding{Code: Ignored, Path: annotationPath(KAIMinimumAnnotation), Message: message})
	}
	b.Roster.Done = len(b.pods.succeeded)
	b.policy.runsToCompletion = true
	b.requireRoles([]roleMinimum{leader, workers})
	b.readPhase(status.Conditions, policy.Suspend)
}
