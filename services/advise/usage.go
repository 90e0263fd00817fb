package advise

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

// usage merges the Pods of each workload in the namespace, and returns the usage of each of the workload's containers.
func (n *namespaceCollector) usage() []advice.Usage {
	podsByOwner := map[podOwner][]*measuredPod{}
	for name, owner := range n.ownersOf(slices.Collect(maps.Keys(n.pods))) {
		podsByOwner[owner] = append(podsByOwner[owner], n.pods[name])
	}
	var usage []advice.Usage
	for owner, pods := range podsByOwner {
		slices.SortFunc(pods, newestFirst) // the newest Pod has the current requests
		usage = append(usage, n.usageOfOwner(owner, pods)...)
	}
	return usage
}

func newestFirst(a, b *measuredPod) int {
	return cmp.Or(
		b.lastSeen().Compare(a.lastSeen()),
		b.firstSeen().Compare(a.firstSeen()),
		b.created.Compare(a.created),
		cmp.Compare(a.name, b.name),
	)
}

// usageOfOwner returns the usage of each container and shape in the Pods of one owner. The newest Pod must come first.
func (n *namespaceCollector) usageOfOwner(owner podOwner, pods []*measuredPod) []advice.Usage {
	var usage []advice.Usage
	containers := currentContainers(owner.Kind, pods)
	for _, container := range containers {
		for shape, replicas := range groupByShape(owner.Kind, pods, container) {
			u := n.mergeReplicas(replicas, container)
			if u.Ran <= 0 {
				continue
			}
			u.Owner = owner.Owner
			u.Container = displayName(owner.role, container, len(containers))
			if shape != "" {
				u.Shape = shape
				u.ExamplePod = replicas[0].name
			}
			usage = append(usage, u)
		}
	}
	return usage
}

// displayName returns the name under which a container is shown. In a submitted gang
// that is the role, or ROLE/CONTAINER if the role has several containers.
func displayName(role, container string, containerCount int) string {
	switch {
	case role == "":
		return container
	case containerCount > 1:
		return role + "/" + container
	default:
		return role
	}
}

// currentContainers returns the names of the containers that a workload still has. The newest Pod must come first. If the
// kind has one template, a container that only earlier Pods had has been removed. Otherwise it may belong to another role.
func currentContainers(kind string, pods []*measuredPod) []string {
	names := sets.New[string]()
	for _, pod := range pods {
		if !advice.HasOneTemplate(kind) || pod.lastSeen().Equal(pods[0].lastSeen()) {
			names.Insert(slices.Collect(maps.Keys(pod.containers))...)
		}
	}
	return sets.List(names)
}

// groupByShape groups the Pods that have a container by that container's requests, and keeps the newest Pod first.
// The requests stand for the role: roles may share a container's name, no metric gives a Pod's role,
// and the requests stay the same when a Pod is replaced. A kind with one template has one group, whose shape is "".
func groupByShape(kind string, pods []*measuredPod, container string) map[string][]*measuredPod {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *measuredPod) bool { return pod.containers[container] == nil })
	if advice.HasOneTemplate(kind) {
		return map[string][]*measuredPod{"": pods}
	}
	groups := map[string][]*measuredPod{}
	for _, pod := range pods {
		c := pod.containers[container]
		shape := "cpu=" + advice.FormatCores(c.cpuRequest) + ",memory=" + advice.FormatBytes(c.memoryRequest)
		// A shape whose newest Pod stopped long before the workload's newest Pod has been resized, and is left out.
		if groups[shape] != nil || advice.IsRecent(pod.lastSeen(), pods[0].lastSeen()) {
			groups[shape] = append(groups[shape], pod)
		}
	}
	return groups
}

// mergeReplicas merges the samples of one container over Pods that all have the container. The newest Pod must come first.
func (n *namespaceCollector) mergeReplicas(pods []*measuredPod, container string) advice.Usage {
	cpu, memory := advice.Histogram{}, advice.Histogram{}
	var memoryPeak float64
	var measured advice.Spans
	firstSeen := pods[0].firstSeen()
	for _, pod := range pods {
		c := pod.containers[container]
		cpu.Add(c.cpu)
		memory.Add(c.memory)
		memoryPeak = max(memoryPeak, c.memoryPeak)
		measured = append(measured, c.measured...)
		firstSeen = earlier(firstSeen, pod.firstSeen())
	}
	measured = measured.Joined()
	ran := time.Duration(max(cpu.Count(), memory.Count())) * n.step()
	current := n.newestWithKnownRequests(pods, container)
	return advice.Usage{
		Init: current.isInit,
		CPU: advice.Measure{
			Requested: current.cpuRequest,
			P95:       cpu.Quantile(0.95),
			Peak:      cpu.Quantile(1),
			Missing:   len(cpu) == 0,
		},
		Memory: advice.Measure{
			Requested: current.memoryRequest,
			P95:       min(memory.Quantile(0.95)*advice.Mi, memoryPeak), // a bucket's value may be above the exact peak
			Peak:      memoryPeak,
			Missing:   len(memory) == 0,
		},
		Ran:      ran,
		Active:   min(ran, measured.Since(time.Time{})),
		Measured: measured,
		First:    firstSeen.Add(-n.period()),
		Last:     pods[0].lastSeen(),
	}
}

// newestWithKnownRequests returns the container in the newest Pod that kube-state-metrics has reported on, or the zero value.
// A Pod that kube-state-metrics missed is skipped, because it would wrongly seem to have no requests.
func (n *namespaceCollector) newestWithKnownRequests(pods []*measuredPod, container string) measuredContainer {
	for _, pod := range pods {
		if pod.hasRequests || n.hasController(pod.name) {
			return *pod.containers[container]
		}
	}
	return measuredContainer{}
}
