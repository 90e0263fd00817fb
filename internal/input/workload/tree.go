package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

func parentGroup(o *unstructured.Unstructured) string {
	name, _, _ := unstructured.NestedString(o.Object, "spec", "parentCompositePodGroupName")
	return name
}

// readsComposites is true of files, for which there may be no cluster to say.
func (r Reader) readsComposites() bool {
	return r.Cluster.Kubernetes == nil || r.Cluster.Kubernetes.CompositePodGroups
}

// ancestors are a group's composites, the widest first. If the line breaks off, or is too long,
// missing is the next one's key.
func (r Reader) ancestors(o *unstructured.Unstructured) (line []*unstructured.Unstructured, missing Key) {
	for parentGroup(o) != "" {
		missing = Parent(o)
		o = r.Objects.Object(missing)
		if o == nil || len(line) == maxDepth-1 {
			return line, missing
		}
		line = slices.Insert(line, 0, o)
	}
	return line, Key{}
}

// takerInTree is the workload for which a group's Pods were bound. If none was, it is the widest
// composite that has yet to start its minimum, or failing that the group itself.
func (r Reader) takerInTree(o *unstructured.Unstructured) Key {
	line, missing := r.ancestors(o)
	if !r.readsComposites() || missing != (Key{}) {
		return KeyOfObject(o) // whose reading says why it waits
	}
	if pod := r.boundPod(o); pod != nil {
		if i := slices.IndexFunc(line, func(whole *unstructured.Unstructured) bool { return r.Objects.HeldFor(pod) == string(whole.GetUID()) }); i >= 0 {
			return KeyOfObject(line[i])
		}
		return KeyOfObject(o)
	}
	if i := slices.IndexFunc(line, r.yetToStart); i >= 0 {
		return KeyOfObject(line[i])
	}
	return KeyOfObject(o)
}

// yetToStart counts a basic composite as having a minimum of one group, if it has a rule that the rest must follow.
func (r Reader) yetToStart(whole *unstructured.Unstructured) bool {
	want, _, _ := unstructured.NestedInt64(whole.Object, "spec", "schedulingPolicy", "gang", "minGroupCount")
	started := slices.DeleteFunc(r.partsOf(KeyOfObject(whole)), func(part *unstructured.Unstructured) bool { return !r.hasBound(part) })
	return !isLoose(whole, "spec") && int64(len(started)) < max(want, 1)
}

// tree has the keys of a group and all its relations, any of which may take Pods from another.
func (r Reader) tree(o *unstructured.Unstructured) []Key {
	line, missing := r.ancestors(o)
	root := KeyOfObject(append(line, o)[0])
	keys := []Key{KeyOfObject(o), root}
	if missing != (Key{}) {
		keys = append(keys, missing)
	}
	for _, part := range r.descendants(root, "", maxDepth) {
		keys = append(keys, KeyOfObject(part))
	}
	return keys
}

// joinTree keeps a group that starts after its composites within the domains that those have.
func (s *reading) joinTree() {
	at := Finding{Code: Unsupported, Path: "spec.parentCompositePodGroupName"}
	line, missing := s.ancestors(s.object)
	switch {
	case parentGroup(s.object) != "" && !s.readsComposites():
		s.obstruct(at, "it is part of a CompositePodGroup, which is alpha; set compositePodGroups: true for cluster %s", s.Cluster.Name)
	case len(line) == maxDepth-1 && missing != Key{}:
		at.Code = NeverComplete
		s.obstruct(at, "its groups nest more than %d deep, or in a circle; use fewer levels", maxDepth)
	case missing != Key{}:
		at.Code = MembersMissing
		s.obstruct(at, "CompositePodGroup %s/%s does not exist; create it", missing.Namespace, missing.Name)
	}
	s.pinned = map[string]string{}
	for _, whole := range line {
		var group nativeGroup
		if runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &group) != nil || group.Spec.label() == "" {
			continue
		}
		if pod := s.boundPod(whole); pod != nil {
			if node := s.Objects.Node(pod.Spec.NodeName); node != nil {
				s.pinned[group.Spec.label()] = node.Labels[group.Spec.label()]
			}
		}
	}
}
