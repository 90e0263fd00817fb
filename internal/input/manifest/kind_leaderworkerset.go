package manifest

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type leaderWorkerSetSpec struct {
	Replicas        *int32      `json:"replicas"`
	StartupPolicy   string      `json:"startupPolicy"`
	RolloutStrategy yamldoc.Any `json:"rolloutStrategy"`
	NetworkConfig   yamldoc.Any `json:"networkConfig"`
	Group           struct {
		Size            *int32                  `json:"size"`
		Leader          *corev1.PodTemplateSpec `json:"leaderTemplate"`
		Worker          corev1.PodTemplateSpec  `json:"workerTemplate"`
		RestartPolicy   string                  `json:"restartPolicy"`
		SubGroupPolicy  yamldoc.Any             `json:"subGroupPolicy"`
		Claims          yamldoc.Any             `json:"volumeClaimTemplates"`
		ClaimsRetention yamldoc.Any             `json:"persistentVolumeClaimRetentionPolicy"`
	} `json:"leaderWorkerTemplate"`
}

func expandLeaderWorkerSet(s *source) {
	spec := decodeSpec[leaderWorkerSetSpec](s)
	groups := s.checkCount("spec.replicas", spec.Replicas, 0)
	groupSize := s.checkCount("spec.leaderWorkerTemplate.size", spec.Group.Size, 1)
	workersPerGroup := groupSize - 1

	workers := &podSet{
		location: s.sub("spec.leaderWorkerTemplate.workerTemplate"),
		template: &spec.Group.Worker,
		count:    groups * workersPerGroup,
		identify: func(i int, pod *corev1.Pod) {
			identifyGroupMember(pod, s.meta.Name, i/workersPerGroup, 1+i%workersPerGroup)
		},
	}
	if spec.StartupPolicy == "LeaderReady" {
		workers.delay = &creationDelay{
			at:     s.sub("spec.startupPolicy"),
			reason: "LeaderReady makes no worker until the leader runs",
			remedy: "use LeaderCreated",
		}
	}
	// Without a template of their own, the leaders use that of the workers.
	leaders := &podSet{
		location: workers.location,
		template: workers.template,
		count:    groups,
		identify: func(i int, pod *corev1.Pod) { identifyGroupMember(pod, s.meta.Name, i, 0) },
	}
	if spec.Group.Leader != nil {
		leaders.location = s.sub("spec.leaderWorkerTemplate.leaderTemplate")
		leaders.template = spec.Group.Leader
	}
	s.addOwnObject(spec)
	s.podSets = append(s.podSets, leaders, workers)
}

// identifyGroupMember names and labels a Pod as a LeaderWorkerSet does. The leader's worker index is 0.
func identifyGroupMember(pod *corev1.Pod, setName string, groupIndex, workerIndex int) {
	pod.Name = fmt.Sprintf("%s-%d", setName, groupIndex)
	if workerIndex > 0 {
		pod.Name += "-" + strconv.Itoa(workerIndex)
	}
	pod.Labels[workload.SetNameLabel] = setName
	pod.Labels[workload.GroupIndexLabel] = strconv.Itoa(groupIndex)
	pod.Labels[workload.WorkerIndexLabel] = strconv.Itoa(workerIndex)
}
