package manifest

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

// fileWorkload is one workload in the files, with its Pods.
type fileWorkload struct {
	*clusterView
	key workload.Key
	// source defines the workload. It is nil if the object that the Pods name is not in the files, or if only the Pods describe their group.
	source   *source
	podSetOf map[*corev1.Pod]*podSet
	// delayedPods counts the Pods that are created only once others run, and delay is the reason for the last of them.
	delayedPods int
	delay       *creationDelay
}

// location returns that of the workload's object, or of the template of its first Pod if the object is not in the files.
func (w *fileWorkload) location() location {
	if w.source != nil {
		return w.source.body
	}
	return w.podSetOf[w.pods[0]].location
}

// workloadGrouper sorts Pods into workloads.
type workloadGrouper struct {
	index *objectIndex
	// workloads are in the order in which they were first seen.
	workloads []*fileWorkload
	byKey     map[scopedKey]*fileWorkload
}

// groupIntoWorkloads creates the Pods of the sources, and sorts them into workloads.
func groupIntoWorkloads(sources []*source) []*fileWorkload {
	g := workloadGrouper{index: newObjectIndex(sources), byKey: map[scopedKey]*fileWorkload{}}
	for _, s := range sources {
		reader := workload.Reader{Objects: newClusterView(g.index, s)}
		// A group has no Pods of its own. It is a workload even if no Pod in the files names it.
		if len(s.podSets) == 0 && len(s.objects) > 0 {
			if key := workload.KeyOfObject(s.objects[0]); reader.WorkloadFor(key) == key {
				g.findOrAdd(key, s, s)
			}
		}
		for _, set := range s.podSets {
			g.addPods(reader, s, set)
		}
	}
	return g.workloads
}

// addPods creates the Pods of one of a source's sets, and adds each to its workload.
func (g *workloadGrouper) addPods(reader workload.Reader, s *source, set *podSet) {
	var previouslyNamed, previouslyBehind, key workload.Key
	for i := range set.count {
		pod := set.newPod(i, s.meta.Namespace)
		// Finding the workload is slow. A Pod that names the same object as the Pod before it has the same workload,
		// unless each of those Pods is a gang of one.
		named, behind := workload.KeyNamedBy(pod), workload.KeyBehindGroup(pod)
		if named != previouslyNamed || behind != previouslyBehind || key.IsLonePod() {
			key = reader.Workload(pod)
		}
		previouslyNamed, previouslyBehind = named, behind
		set.gangKind = key.Kind

		definedBy := g.definingSource(key, s)
		w := g.findOrAdd(key, definedBy, cmp.Or(definedBy, s))
		w.pods = append(w.pods, pod)
		w.podsByKey[named] = append(w.podsByKey[named], pod)
		if !behind.IsZero() {
			w.podsByKey[behind] = append(w.podsByKey[behind], pod)
		}
		w.podSetOf[pod] = set
		if set.isDelayed(i, key) {
			w.delayedPods++
			w.delay = set.delay
		}
	}
}

// definingSource returns the source that defines the workload of some Pods of podSource, or nil if it is not in the files.
// A lone Pod and a LeaderWorkerSet's group have no object of their name, so the source of their Pods defines them.
func (g *workloadGrouper) definingSource(key workload.Key, podSource *source) *source {
	if key.Kind == podSource.kind || key.IsLonePod() {
		return podSource
	}
	return g.index.sourceOf[g.index.resolve(key, podSource)]
}

// findOrAdd returns the workload with the key that a source defines. A new workload sees the objects as the viewer does.
func (g *workloadGrouper) findOrAdd(key workload.Key, definedBy, viewer *source) *fileWorkload {
	id := scopedKey{key: key, source: definedBy}
	if w := g.byKey[id]; w != nil {
		return w
	}
	w := &fileWorkload{
		clusterView: newClusterView(g.index, viewer),
		key:         key,
		source:      definedBy,
		podSetOf:    map[*corev1.Pod]*podSet{},
	}
	g.byKey[id] = w
	g.workloads = append(g.workloads, w)
	return w
}
