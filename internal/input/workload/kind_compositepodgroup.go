package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

const (
	compositeAPIVersion = "scheduling.k8s.io/v1alpha3"
	compositeKindName   = "CompositePodGroup"
)

// compositePodGroupKind makes one gang of minGroupCount of its complete child groups, and the engine picks those that fit.
// Once those have started, each remaining group is a gang of its own, so that it also starts whole.
var compositePodGroupKind = &kind{
	apiVersion:       compositeAPIVersion,
	name:             compositeKindName,
	resource:         "compositepodgroups",
	podLink:          linkByGroupName,
	read:             readCompositePodGroup,
	enabled:          func(settings *config.Kubernetes) bool { return settings.CompositePodGroups },
	mayBeInComposite: true,
	hasChildGroups:   true,
	asksForNoGang:    nativeGroupAsksForNoGang,
	remedyIfMissing:  "create it",
	status:           nativeGroupStatus("CompositePodGroupInitiallyScheduled"),
}

func readCompositePodGroup(b *builder) {
	root, ok := decode[nativeGroup](b, b.object)
	if !ok {
		return
	}
	b.applyScheduling(root.Spec, "spec")
	place := b.readAncestors()
	if _, missing := b.ancestors(b.object); !missing.IsZero() {
		b.Roster.Min = 1
		return // the composite may be its own descendant, in which case reading its children would never end
	}

	if len(b.pods.bound) == 0 { // some of its groups may run as gangs of their own
		maps.Copy(b.policy.fixedDomains, b.domainsInUse([]*unstructured.Unstructured{b.object}))
	}

	tree := &treeReader{
		builder:   b,
		waiting:   groupPods(b.Waiting, nativeGroupName),
		bound:     groupPods(b.pods.bound, nativeGroupName),
		succeeded: groupPods(filterPods(b.pods.succeeded, hasFinishedItsWork), nativeGroupName),
	}
	b.policy.inComposite = map[string]placeInComposite{}
	demand, completeChildren := tree.readComposite(b.object, root.Spec, b.enterGroup(place, b.object))
	b.MinPath = "spec.schedulingPolicy.gang.minGroupCount"
	b.Roster.Min = max(demand.min, 1)
	b.Roster.Done = demand.done
	if !demand.complete {
		b.addObstacle(Finding{Code: MembersMissing, Path: b.MinPath},
			"%d of its %d groups are complete", completeChildren, max(root.Spec.Policy.Gang.MinGroupCount, 1))
	}
	chosen := slices.Concat(demand.needed, demand.extras)
	b.policy.anyPodsWillDo = false
	if demand.complete && len(b.pods.bound) == 0 && demand.hasPodsToStart() {
		b.policy.choice = &demand.choice
		chosen = append(chosen, demand.alternatives...)
	}
	b.pods.excluded = slices.DeleteFunc(b.Waiting, sets.New(chosen...).Has)
	b.Waiting = chosen
}

// groupDemand is what one group, with its descendants, adds to the gang of its composite.
type groupDemand struct {
	min, done int
	// needed and extras are the group's waiting Pods.
	needed, extras []*corev1.Pod
	// alternatives are the Pods of its complete descendants that are not among the first. choice has all that could start.
	alternatives []*corev1.Pod
	choice       podChoice
	// complete says that the group has enough Pods, or enough complete children, for its minimum.
	complete bool
	// running says that one of the group's Pods is bound for this gang, and begun that one is or has been, for any gang.
	running, begun bool
}

// started reports whether the gang must have the group. One that has begun, and can neither go on nor be completed, is like any other.
func (d groupDemand) started() bool { return d.running || (d.begun && d.complete) }

// hasPodsToStart reports whether the waiting Pods are all that the minimum lacks, and some are needed.
func (d groupDemand) hasPodsToStart() bool {
	return len(d.needed) > 0 && len(d.needed)+d.done == d.min
}

// preference orders the children of a composite: first those that have started, then the complete ones, then the rest.
func (d groupDemand) preference() int {
	switch {
	case d.started():
		return 0
	case d.complete:
		return 1
	default:
		return 2
	}
}

func (d *groupDemand) add(child groupDemand) {
	d.min += child.min
	d.done += child.done
	d.needed = append(d.needed, child.needed...)
	d.extras = append(d.extras, child.extras...)
	d.alternatives = append(d.alternatives, child.alternatives...)
	d.running = d.running || child.running
	d.begun = d.begun || child.started()
}

// treeReader reads the groups under a CompositePodGroup. The keys of its maps are the names of PodGroups.
type treeReader struct {
	*builder
	waiting, bound, succeeded map[string][]*corev1.Pod
}

// readComposite adds up the first minGroupCount children, and any others that have started. It also counts the complete children.
// The place applies to everything under this composite.
func (t *treeReader) readComposite(o *unstructured.Unstructured, spec schedulingSpec, place placeInComposite) (groupDemand, int) {
	children, startedApart := t.readChildren(o, place)
	minGroups := max(spec.Policy.Gang.MinGroupCount, 1)
	wanted := minGroups - startedApart
	total := groupDemand{choice: choiceAmong(children, wanted), begun: startedApart > 0}
	completeChildren := startedApart
	for i, child := range children {
		if child.complete {
			completeChildren++
		}
		if i < wanted || child.started() {
			total.add(child)
		} else if child.complete {
			total.alternatives = append(total.alternatives, slices.Concat(child.needed, child.extras, child.alternatives)...)
		}
	}
	total.complete = completeChildren >= minGroups
	return total, completeChildren
}

// readChildren returns the children that are in this gang, by preference and then, as for kube-scheduler, the oldest first.
// It also counts those that have started as gangs of their own, since they count towards the minimum too.
func (t *treeReader) readChildren(o *unstructured.Unstructured, place placeInComposite) (children []groupDemand, startedApart int) {
	byAge := func(a, b *unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	}
	isInGang := func(group *unstructured.Unstructured) bool { return slices.Contains(t.related, group) }
	for _, child := range slices.SortedStableFunc(slices.Values(t.children(KeyOfObject(o))), byAge) {
		if !slices.ContainsFunc(t.subtree(child), isInGang) {
			if t.hasStarted(child) {
				startedApart++
			}
			continue
		}
		group, ok := decode[nativeGroup](t.builder, child)
		if ok {
			children = append(children, t.readChild(child, group.Spec, place))
		}
	}
	slices.SortStableFunc(children, func(a, b groupDemand) int { return cmp.Compare(a.preference(), b.preference()) })
	return children, startedApart
}

// choiceAmong needs the rest of each child that has started, and as many of the other complete ones as make up the wanted number.
func choiceAmong(children []groupDemand, wanted int) podChoice {
	var required []podChoice
	others := podChoice{min: wanted}
	for _, child := range children {
		if !child.started() {
			if child.complete {
				others.groups = append(others.groups, child.choice)
			}
			continue
		}
		others.min--
		if len(child.needed) > 0 {
			required = append(required, child.choice)
		}
	}
	if len(required) == 0 {
		return others
	}
	if others.min > 0 {
		required = append(required, others)
	}
	return podChoice{min: len(required), groups: required}
}

func (t *treeReader) readChild(o *unstructured.Unstructured, spec schedulingSpec, place placeInComposite) groupDemand {
	place = t.enterGroup(place, o)
	if key := spec.topologyKey(); key != "" {
		place.topology = append(slices.Clip(place.topology), model.Group{Name: o.GetKind() + "/" + o.GetName(), Label: key})
		t.requireNativePool("spec", "the topology constraint of "+o.GetName())
	}
	if kindOfObject(o).hasChildGroups {
		demand, _ := t.readComposite(o, spec, place)
		return demand
	}
	t.policy.inComposite[o.GetName()] = place
	return t.podGroupDemand(o.GetName(), max(spec.Policy.Gang.MinCount, 1))
}

func (t *treeReader) podGroupDemand(name string, minimum int) groupDemand {
	waiting := t.waiting[name]
	succeeded := len(t.succeeded[name])
	started := len(t.bound[name]) + succeeded
	missing := max(minimum-started, 0)
	needed := min(missing, len(waiting))
	return groupDemand{
		min:      minimum,
		done:     min(succeeded, minimum),
		needed:   waiting[:needed],
		extras:   waiting[needed:],
		choice:   podChoice{min: missing, pods: waiting},
		complete: len(waiting) >= missing,
		running:  len(t.bound[name]) > 0,
		begun:    started > 0,
	}
}
