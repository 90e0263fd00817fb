package workload

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	exclusiveGroup    = leaderWorkerPrefix + "exclusive-topology"
	exclusiveSubgroup = leaderWorkerPrefix + "subgroup-exclusive-topology"
	subgroupIndex     = leaderWorkerPrefix + "subgroup-index"
	subgroupKey       = leaderWorkerPrefix + "subgroup-key"
)

// readExclusive is a LeaderWorkerSet's exclusive placement. Its webhook gives Pods the
// anti-affinity that keeps other groups away, which is honoured as any is.
func (s *reading) readExclusive(leader *corev1.Pod) {
	setting := func(key string) string {
		label := leader.Annotations[key]
		if label == "" && s.object != nil {
			label = s.annotation(key)
		}
		if label != "" {
			s.nativeOnly(Finding{Path: annotationPath(key)}, "exclusive placement")
		}
		return label
	}
	s.required = setting(exclusiveGroup)
	inner := setting(exclusiveSubgroup)
	if inner != "" {
		s.groupKey = subgroupKey
		s.groups = func(pod *corev1.Pod) []model.Group {
			if index := pod.Labels[subgroupIndex]; index != "" {
				return []model.Group{{Name: index, Label: inner}}
			}
			return nil
		}
	}
	if s.required != "" && len(s.all) == 1 && leader.Spec.NodeName == "" {
		s.expectWorkers(leader, inner)
	}
}

// expectWorkers is for a group whose workers are made only once its leader is bound.
func (s *reading) expectWorkers(leader *corev1.Pod, inner string) {
	var set struct {
		Spec struct {
			Group struct {
				Worker    corev1.PodTemplateSpec `json:"workerTemplate"`
				Subgroups struct {
					Size int `json:"subGroupSize"`
				} `json:"subGroupPolicy"`
			} `json:"leaderWorkerTemplate"`
		} `json:"spec"`
	}
	if !s.decode(&set) {
		return
	}
	workers, size := s.expect(workerTemplate, &set.Spec.Group.Worker, s.Roster.Min-1, nil), set.Spec.Group.Subgroups.Size
	last := leader.Labels[subgroupIndex]
	for i := 0; i < len(workers) && size > 0 && inner != ""; i++ {
		index := strconv.Itoa((i + 1) / size)
		if len(workers)%size == 0 { // the leader is then one more in the first
			index = strconv.Itoa(i / size)
		}
		workers[i].Labels[subgroupIndex] = index
		if index != last {
			standApart(workers[i], subgroupKey, leader.Name+"-"+index, inner)
		}
		last = index
	}
}
