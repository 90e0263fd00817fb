package workload

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	exclusiveGroupAnnotation    = leaderWorkerSetPrefix + "exclusive-topology"
	exclusiveSubgroupAnnotation = leaderWorkerSetPrefix + "subgroup-exclusive-topology"
	subgroupIndexLabel          = leaderWorkerSetPrefix + "subgroup-index"
	subgroupKeyLabel            = leaderWorkerSetPrefix + "subgroup-key"
)

// readExclusivePlacement keeps a LeaderWorkerSet's group, and each of its subgroups, within one topology domain. Keeping other
// groups out of that domain needs no code here: the LeaderWorkerSet's webhook gives the Pods an ordinary anti-affinity.
func (b *builder) readExclusivePlacement(leader *corev1.Pod) {
	groupTopology := b.readExclusiveTopology(leader, exclusiveGroupAnnotation)
	subgroupTopology := b.readExclusiveTopology(leader, exclusiveSubgroupAnnotation)
	b.policy.requiredTopology = groupTopology
	if subgroupTopology != "" {
		b.policy.groupAffinityLabel = subgroupKeyLabel
		b.policy.groupsOf = func(pod *corev1.Pod) []model.Group {
			index := pod.Labels[subgroupIndexLabel]
			if index == "" {
				return nil
			}
			return []model.Group{{Name: index, Label: subgroupTopology}}
		}
	}
	hasOnlyUnboundLeader := len(b.pods.all) == 1 && leader.Spec.NodeName == ""
	if groupTopology != "" && hasOnlyUnboundLeader {
		b.expectWorkers(leader, subgroupTopology)
	}
}

// readExclusiveTopology returns the node label that an annotation of the leader, or else of the LeaderWorkerSet, names.
func (b *builder) readExclusiveTopology(leader *corev1.Pod, annotation string) string {
	topologyKey := cmp.Or(leader.Annotations[annotation], b.annotation(annotation))
	if topologyKey != "" {
		b.requireNativePool(annotationPath(annotation), "exclusive placement")
	}
	return topologyKey
}

// leaderWorkerSubgroups is a LeaderWorkerSet with the fields that say what its workers will be.
type leaderWorkerSubgroups struct {
	Spec struct {
		Group struct {
			Worker    corev1.PodTemplateSpec `json:"workerTemplate"`
			Subgroups struct {
				Size int `json:"subGroupSize"`
			} `json:"subGroupPolicy"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

// expectWorkers holds room for the workers of an exclusive group, which are created only once the leader is bound.
func (b *builder) expectWorkers(leader *corev1.Pod, subgroupTopology string) {
	set, ok := decode[leaderWorkerSubgroups](b, b.object)
	if !ok {
		return
	}
	workers := b.expectPods(workerTemplatePath, &set.Spec.Group.Worker, b.Roster.Min-1, nil)
	subgroupSize := set.Spec.Group.Subgroups.Size
	if subgroupSize <= 0 || subgroupTopology == "" {
		return
	}
	previous := leader.Labels[subgroupIndexLabel]
	for i, worker := range workers {
		subgroup := strconv.Itoa(subgroupOfWorker(i, len(workers), subgroupSize))
		worker.Labels[subgroupIndexLabel] = subgroup
		if subgroup != previous { // the first Pod of a subgroup keeps other subgroups out of the domain
			addExclusivePlacement(worker, subgroupKeyLabel, leader.Name+"-"+subgroup, subgroupTopology)
		}
		previous = subgroup
	}
}

// subgroupOfWorker returns the subgroup of worker i, which counts from 0. The leader takes one place in subgroup 0, unless the
// workers alone fill whole subgroups. With a size of 2, three workers are in 0, 1 and 1, and four are in 0, 0, 1 and 1.
func subgroupOfWorker(i, workers, subgroupSize int) int {
	if workers%subgroupSize == 0 {
		return i / subgroupSize
	}
	return (i + 1) / subgroupSize
}
