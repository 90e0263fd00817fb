package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/internal/workload"
)

// group is one workload, as a cluster that holds nothing else. Files that are
// linted together often reuse a name, and would otherwise get in each other's way.
type group struct {
	key workload.Key
	// source is nil if the object that the Pods name is not in the files.
	source  *source
	pods    []*corev1.Pod
	batches map[*corev1.Pod]*batch
	// late counts the Pods that are made only once others run, and delay is why for one of them.
	late  int
	delay *delay
}

func (g *group) Object(schema.GroupVersionResource, string, string) *unstructured.Unstructured {
	if g.source == nil {
		return nil
	}
	return g.source.object
}

func (g *group) Pods(workload.Key) []*corev1.Pod { return g.pods }
func (*group) HeldFor(*corev1.Pod) string        { return "" }
func (*group) Obstacle(*corev1.Pod) string       { return "" }

// grouping finds the group of each Pod.
type grouping struct {
	groups []*group
	byID   map[groupID]*group
	// podGroups has each PodGroup under its file, and the first of its name under no file too.
	podGroups map[podGroupID]*source
}

type groupID struct {
	workload.Key
	*source
}

type podGroupID struct {
	workload.Key
	file string
}

// group makes the sources' Pods, and sorts them into workloads.
func (r *reader) group() []*group {
	all := grouping{byID: map[groupID]*group{}, podGroups: map[podGroupID]*source{}}
	for _, s := range r.sources {
		for _, id := range []podGroupID{{s.key(), s.file}, {s.key(), ""}} {
			if len(s.batches) == 0 && all.podGroups[id] == nil {
				all.podGroups[id] = s
			}
		}
	}
	for _, s := range r.sources {
		if len(s.batches) == 0 {
			all.find(s.key(), s)
		}
		for i := range s.batches {
			all.add(s, &s.batches[i])
		}
	}
	return all.groups
}

func (all *grouping) add(s *source, b *batch) {
	for i := range b.count {
		pod := b.pod(i, s.meta.Namespace)
		key, definer := workload.Of(pod), s
		if key.Kind != s.kind && key.Kind != "Pod" {
			if definer = all.podGroups[podGroupID{key, s.file}]; definer == nil {
				definer = all.podGroups[podGroupID{key, ""}]
			}
		}
		g := all.find(key, definer)
		g.pods, g.batches[pod] = append(g.pods, pod), b
		if b.delay != nil && i >= b.delay.from {
			g.late, g.delay = g.late+1, b.delay
		}
	}
}

func (all *grouping) find(key workload.Key, s *source) *group {
	g := all.byID[groupID{key, s}]
	if g == nil {
		g = &group{key: key, source: s, batches: map[*corev1.Pod]*batch{}}
		all.groups, all.byID[groupID{key, s}] = append(all.groups, g), g
	}
	return g
}
