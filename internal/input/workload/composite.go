package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const compositeVersion, composite = "scheduling.k8s.io/v1alpha3", "CompositePodGroup"

// compositeKind makes one gang of the first minGroupCount groups that are complete. Once
// those have started, each other group is a gang of its own, so that it too starts whole.
var compositeKind = &kind{
	apiVersion: compositeVersion, name: composite, resource: "compositepodgroups",
	read: readComposite, status: groupStatus("CompositePodGroupInitiallyScheduled"), advice: "; create it",
	loose: func(o *unstructured.Unstructured) bool { return isLoose(o, "spec") },
}

// branch is what a group adds to its composite's gang.
type branch struct {
	min, done int
	// needed and extra are its waiting Pods.
	needed, extra     []*corev1.Pod
	complete, started bool
}

func readComposite(s *reading) {
	var root nativeGroup
	if !s.decode(&root) {
		return
	}
	s.obey(root.Spec, "spec")
	s.joinTree()
	if _, missing := s.ancestors(s.object); missing != (Key{}) { // it may be its own descendant
		s.Roster.Min = 1
		return
	}
	waiting, groups := map[string][]*corev1.Pod{}, map[string][]model.Group{}
	for _, pod := range s.Waiting {
		waiting[groupName(pod)] = append(waiting[groupName(pod)], pod)
	}
	s.groups = func(pod *corev1.Pod) []model.Group { return groups[groupName(pod)] }
	b, have := (&survey{s, waiting, groups}).branches(s.object, root.Spec, nil)
	s.Roster.Min, s.Roster.Done, s.MinPath = max(b.min, 1), b.done, "spec.schedulingPolicy.gang.minGroupCount"
	if !b.complete {
		s.obstruct(Finding{Code: MembersMissing, Path: s.MinPath}, "%d of its %d groups are complete", have, max(root.Spec.Policy.Gang.MinGroupCount, 1))
	}
	chosen := slices.Concat(b.needed, b.extra)
	s.excluded, s.Waiting = slices.DeleteFunc(s.Waiting, sets.New(chosen...).Has), chosen
}

// survey has, by the name of their PodGroup, the waiting Pods and the groups that they are in.
type survey struct {
	*reading
	waiting map[string][]*corev1.Pod
	in      map[string][]model.Group
}

// branches also counts the groups that are complete.
func (s *survey) branches(o *unstructured.Unstructured, c scheduling, within []model.Group) (whole branch, complete int) {
	var all []branch
	for _, part := range s.partsOf(KeyOfObject(o)) {
		var group nativeGroup
		if !slices.Contains(s.parts, part) || !s.decodeOther(part, &group) {
			continue
		}
		inner := within
		if label := group.Spec.label(); label != "" {
			inner = append(slices.Clip(within), model.Group{Name: part.GetKind() + "/" + part.GetName(), Label: label})
			s.nativeOnly(Finding{Path: "spec"}, "the topology constraint of "+part.GetName())
		}
		if part.GetKind() == composite {
			b, _ := s.branches(part, group.Spec, inner)
			all = append(all, b)
		} else {
			all = append(all, s.leaf(part, group.Spec, inner))
		}
	}
	slices.SortStableFunc(all, func(a, b branch) int { return a.turn() - b.turn() })
	want := max(c.Policy.Gang.MinGroupCount, 1)
	for i, b := range all {
		if b.complete {
			complete++
		}
		if i < want || b.started {
			whole.min, whole.done, whole.started = whole.min+b.min, whole.done+b.done, whole.started || b.started
			whole.needed, whole.extra = append(whole.needed, b.needed...), append(whole.extra, b.extra...)
		}
	}
	whole.complete = complete >= want
	return whole, complete
}

func (b branch) turn() int { return slices.Index([]bool{b.started, b.complete, true}, true) }

func (s *survey) leaf(o *unstructured.Unstructured, c scheduling, within []model.Group) branch {
	b, waiting := branch{min: max(c.Policy.Gang.MinCount, 1)}, s.waiting[o.GetName()]
	s.in[o.GetName()] = within
	has := func(pods []*corev1.Pod) int {
		return len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return groupName(pod) != o.GetName() }))
	}
	bound, succeeded := has(s.bound), has(s.succeeded)
	missing := max(b.min-bound-succeeded, 0)
	b.done, b.started, b.complete = min(succeeded, b.min), bound+succeeded > 0, len(waiting) >= missing
	b.needed, b.extra = waiting[:min(missing, len(waiting))], waiting[min(missing, len(waiting)):]
	return b
}
