package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// objectIndex holds the objects of all sources. Files that are linted together often reuse a name, so a key is
// resolved for one source: among its own objects first, then in its file, and then in all files. The first object wins.
type objectIndex struct {
	objects  map[scopedKey]*unstructured.Unstructured
	sourceOf map[*unstructured.Unstructured]*source
	children map[workload.Key][]*unstructured.Unstructured
}

// scopedKey is a key within one source, within one file, or, if neither is set, within all files.
type scopedKey struct {
	key    workload.Key
	source *source
	file   string
}

// scopes returns a key in each of the source's scopes, from the narrowest to the widest.
func (s *source) scopes(key workload.Key) [3]scopedKey {
	return [3]scopedKey{{key: key, source: s}, {key: key, file: s.file}, {key: key}}
}

func newObjectIndex(sources []*source) *objectIndex {
	index := &objectIndex{
		objects:  map[scopedKey]*unstructured.Unstructured{},
		sourceOf: map[*unstructured.Unstructured]*source{},
		children: map[workload.Key][]*unstructured.Unstructured{},
	}
	for _, s := range sources {
		for _, o := range s.objects {
			index.add(s, o)
		}
	}
	// The UIDs here are made up, so a child's reference to its parent must be given the parent's new UID.
	for o, s := range index.sourceOf {
		// A TrainJob's PodGroup has the JobSet as its parent, and must go on naming the TrainJob.
		if parent := index.resolve(workload.Parent(o), s); parent != nil && !isOwnedByNamesake(o, parent) {
			o.SetOwnerReferences(controlledBy(workload.KeyOfObject(parent), parent.GetUID()))
		}
	}
	return index
}

// isOwnedByNamesake reports whether an object's owner has the name of its parent, but is of another kind.
func isOwnedByNamesake(o, parent *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Name == parent.GetName() && owner.Kind != parent.GetKind()
	})
}

func (index *objectIndex) add(s *source, o *unstructured.Unstructured) {
	for _, scope := range s.scopes(workload.KeyOfObject(o)) {
		if index.objects[scope] == nil {
			index.objects[scope] = o
		}
	}
	index.sourceOf[o] = s
	parent := workload.Parent(o)
	index.children[parent] = append(index.children[parent], o)
}

// resolve returns the object that a key means to a source, or nil.
func (index *objectIndex) resolve(key workload.Key, s *source) *unstructured.Unstructured {
	for _, scope := range s.scopes(key) {
		if o := index.objects[scope]; o != nil {
			return o
		}
	}
	return nil
}

// clusterView implements [workload.Objects]. It is a cluster with no nodes, with the objects
// of the files as one source sees them, and with the Pods of at most one workload.
type clusterView struct {
	index  *objectIndex
	viewer *source
	pods   []*corev1.Pod
	// podsByKey has the Pods by the keys that [workload.KeyNamedBy] and [workload.KeyBehindGroup] return.
	podsByKey map[workload.Key][]*corev1.Pod
}

func newClusterView(index *objectIndex, viewer *source) *clusterView {
	return &clusterView{index: index, viewer: viewer, podsByKey: map[workload.Key][]*corev1.Pod{}}
}

func (v *clusterView) Object(key workload.Key) *unstructured.Unstructured {
	return v.index.resolve(key, v.viewer)
}

// Children leaves out a child whose name means another object to the viewer.
func (v *clusterView) Children(key workload.Key) []*unstructured.Unstructured {
	isHidden := func(child *unstructured.Unstructured) bool { return v.Object(workload.KeyOfObject(child)) != child }
	return slices.DeleteFunc(slices.Clone(v.index.children[key]), isHidden)
}

func (v *clusterView) Pod(_, name string) *corev1.Pod {
	for _, pod := range v.pods {
		if pod.Name == name {
			return pod
		}
	}
	return nil
}

func (v *clusterView) Pods(key workload.Key) []*corev1.Pod  { return v.podsByKey[key] }
func (*clusterView) Node(string) *corev1.Node               { return nil }
func (*clusterView) BoundFor(*corev1.Pod) string            { return "" }
func (*clusterView) ReadClaims([]*corev1.Pod, []model.Role) {}
