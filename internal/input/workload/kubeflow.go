package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// replicaSpec and runPolicy are the same in each of Kubeflow's jobs.
type replicaSpec struct {
	Replicas *int                   `json:"replicas"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type runPolicy struct {
	Suspend    bool `json:"suspend"`
	Scheduling struct {
		MinAvailable int `json:"minAvailable"`
	} `json:"schedulingPolicy"`
}

// replicas is the quorum of one type of replica. Its Pods have the name in lower case.
func replicas(specs map[string]replicaSpec, name string, otherwise int) quorum {
	q := quorum{role: strings.ToLower(name)}
	for key, spec := range specs {
		if strings.EqualFold(key, name) {
			q.min = ptr.Deref(spec.Replicas, otherwise)
		}
	}
	return q
}

// readReplicas needs the leader and every worker, or as many as minAvailable leaves.
func (s *reading) readReplicas(leader, workers quorum, policy runPolicy, conditions []condition) {
	if least := policy.Scheduling.MinAvailable; least > 0 {
		workers.min = min(workers.min, max(least-leader.min, 0))
	}
	s.Roster.Min, s.Roster.Done, s.finite = leader.min+workers.min, len(s.succeeded), true
	s.needRoles([]quorum{leader, workers})
	s.follow(conditions, policy.Suspend)
}
