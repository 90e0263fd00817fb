package manifest

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// shelf has every source's objects. Files that are linted together often reuse a name, so a
// source sees its own objects first, then those of its file, and then the first of the name.
type shelf struct {
	objects map[shelfMark]*unstructured.Unstructured
	sources map[*unstructured.Unstructured]*source
	parts   map[workload.Key][]*unstructured.Unstructured
}

type shelfMark struct {
	workload.Key
	source *source
	file   string
}

func (s *source) marks(key workload.Key) []shelfMark {
	return []shelfMark{{key, s, ""}, {key, nil, s.file}, {key, nil, ""}}
}

func shelve(sources []*source) *shelf {
	all := &shelf{map[shelfMark]*unstructured.Unstructured{}, map[*unstructured.Unstructured]*source{}, map[workload.Key][]*unstructured.Unstructured{}}
	for _, s := range sources {
		for _, o := range s.objects {
			for _, mark := range s.marks(workload.KeyOfObject(o)) {
				all.objects[mark] = cmp.Or(all.objects[mark], o)
			}
			all.sources[o], all.parts[workload.Parent(o)] = s, append(all.parts[workload.Parent(o)], o)
		}
	}
	// The UID that a file gives an owner is not the one that it has here.
	for o, s := range all.sources {
		if whole := (&group{shelf: all, viewer: s}).Object(workload.Parent(o)); whole != nil {
			o.SetOwnerReferences(controlledBy(whole.GetAPIVersion(), whole.GetKind(), whole.GetName(), whole.GetUID()))
		}
	}
	return all
}

// group is one workload, as a cluster that holds no other's Pods.
type group struct {
	*shelf
	key workload.Key
	// source is nil if the object that the Pods name is not in the files. viewer is whose view it has.
	source, viewer *source
	pods           []*corev1.Pod
	byKey          map[workload.Key][]*corev1.Pod
	batches        map[*corev1.Pod]*batch
	// late counts the Pods that are made only once others run, and delay is why for one of them.
	late  int
	delay *delay
}

func (g *group) Object(key workload.Key) *unstructured.Unstructured {
	marks := g.viewer.marks(key)
	return cmp.Or(g.objects[marks[0]], g.objects[marks[1]], g.objects[marks[2]])
}

func (g *group) Parts(key workload.Key) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(g.parts[key]), func(o *unstructured.Unstructured) bool { return g.Object(workload.KeyOfObject(o)) != o })
}

func (g *group) Pod(_, name string) *corev1.Pod {
	if i := slices.IndexFunc(g.pods, func(pod *corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return g.pods[i]
	}
	return nil
}

func (g *group) Pods(key workload.Key) []*corev1.Pod  { return g.byKey[key] }
func (*group) Node(string) *corev1.Node               { return nil }
func (*group) HeldFor(*corev1.Pod) string             { return "" }
func (*group) ReadClaims([]*corev1.Pod, []model.Role) {}

// grouping finds the group of each Pod.
type grouping struct {
	*shelf
	groups []*group
	byID   map[shelfMark]*group
}

// group makes the sources' Pods, and sorts them into workloads.
func (r *reader) group() []*group {
	all := grouping{shelf: shelve(r.sources), byID: map[shelfMark]*group{}}
	for _, s := range r.sources {
		view := workload.Reader{Objects: &group{shelf: all.shelf, viewer: s}}
		if len(s.batches) == 0 && len(s.objects) > 0 {
			if key := workload.KeyOfObject(s.objects[0]); view.Taker(key) == key {
				all.find(key, s, s)
			}
		}
		for i := range s.batches {
			all.add(view, s, &s.batches[i])
		}
	}
	return all.groups
}

func (all *grouping) add(view workload.Reader, s *source, b *batch) {
	// A batch's Pods mostly name one object, and following that is the slow part.
	var named, key workload.Key
	for i := range b.count {
		pod := b.pod(i, s.meta.Namespace)
		if workload.Of(pod) != named || key.Kind == "Pod" {
			named, key = workload.Of(pod), view.Workload(pod)
		}
		definer := all.sources[view.Objects.Object(key)]
		if key.Kind == s.kind || key.Kind == "Pod" {
			definer = s
		}
		g := all.find(key, definer, cmp.Or(definer, s))
		g.pods, g.byKey[named], g.batches[pod] = append(g.pods, pod), append(g.byKey[named], pod), b
		if b.delay != nil && i >= b.delay.from && (!b.delay.handled || strings.HasSuffix(key.Kind, "PodGroup")) {
			g.late, g.delay = g.late+1, b.delay
		}
	}
}

func (all *grouping) find(key workload.Key, s, viewer *source) *group {
	id := shelfMark{Key: key, source: s}
	if all.byID[id] == nil {
		all.byID[id] = &group{shelf: all.shelf, key: key, source: s, viewer: viewer, byKey: map[workload.Key][]*corev1.Pod{}, batches: map[*corev1.Pod]*batch{}}
		all.groups = append(all.groups, all.byID[id])
	}
	return all.byID[id]
}
