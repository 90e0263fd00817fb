package manifest

import (
	"cmp"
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

func leaderWorkerSet(s *source) {
	spec := decodeSpec[leaderWorkerSetSpec](s)
	groups, size := s.count("spec.replicas", spec.Replicas, 0), s.count("spec.leaderWorkerTemplate.size", spec.Group.Size, 1)
	seat := func(pod *corev1.Pod, group, worker int) {
		pod.Name = fmt.Sprintf("%s-%d", s.meta.Name, group)
		if worker > 0 {
			pod.Name += "-" + strconv.Itoa(worker)
		}
		pod.Labels[workload.SetName], pod.Labels[workload.GroupIndex], pod.Labels[workload.WorkerIndex] = s.meta.Name, strconv.Itoa(group), strconv.Itoa(worker)
	}
	workers := batch{place: s.at("spec.leaderWorkerTemplate.workerTemplate"), template: &spec.Group.Worker, count: groups * (size - 1),
		finish: func(i int, pod *corev1.Pod) { seat(pod, i/(size-1), 1+i%(size-1)) }}
	leaders := batch{place: workers.place, template: cmp.Or(spec.Group.Leader, workers.template), count: groups,
		finish: func(i int, pod *corev1.Pod) { seat(pod, i, 0) }}
	if spec.Group.Leader != nil {
		leaders.place = s.at("spec.leaderWorkerTemplate.leaderTemplate")
	}
	if spec.StartupPolicy == "LeaderReady" {
		workers.delay = &delay{at: s.at("spec.startupPolicy"), why: "LeaderReady makes no worker until the leader runs", cure: "use LeaderCreated"}
	}
	s.hold(spec)
	s.batches = []batch{leaders, workers}
}
