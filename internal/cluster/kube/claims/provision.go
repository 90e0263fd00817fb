package claims

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// storageDemand is the volumes of one class that are to be made for one member, in bytes.
type storageDemand struct {
	Member
	// perPod is for each of the member's Pods, and once for the claims that they share.
	perPod, once  int64
	largestVolume int64
}

func (d *storageDemand) total() int64 { return d.once + d.perPod*int64(max(d.Count, 1)) }

// needsExistingVolume reports whether a claim is too large for any capacity of its class, but suits a volume that is free.
func (r volumeResolver) needsExistingVolume(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) bool {
	return r.reportsCapacity(class) &&
		claim.Spec.Resources.Requests.Storage().Value() > r.currentStorage().largestVolume[class.Name] &&
		len(r.MatchingVolumes(claim)) > 0
}

// resolveStorage keeps the gang's new volumes within the capacities that their drivers report.
func (r volumeResolver) resolveStorage(members []Member) {
	byClass := map[string][]*storageDemand{}
	seen := sets.New[string]()
	for _, m := range members {
		for class, demand := range r.storageDemandsOf(m, seen) {
			byClass[class] = append(byClass[class], demand)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		storage := r.currentStorage()
		plan := storagePlan{
			class:      class,
			capacities: storage.byClass[class],
			nodes:      storage.nodesByCapacity(class, r.objects.Nodes.All()),
		}
		plan.apply(byClass[class])
	}
}

// storageDemandsOf is by class. A claim that several members name is made for the first, so it adds its claims to seen.
func (r volumeResolver) storageDemandsOf(m Member, seen sets.Set[string]) map[string]*storageDemand {
	demands := map[string]*storageDemand{}
	for _, entry := range r.VolumeClaimsOf(m.Pod) {
		class, size := r.storageFor(r.claimOrDraft(entry))
		isEphemeral := entry.template != nil
		if size == 0 || (seen.Has(entry.Name) && !isEphemeral) {
			continue
		}
		seen.Insert(entry.Name)
		demand := cmp.Or(demands[class], &storageDemand{Member: m})
		demands[class] = demand
		demand.largestVolume = max(demand.largestVolume, size)
		if isEphemeral || !m.standsForSeveral() {
			demand.perPod += size
		} else {
			demand.once += size
		}
	}
	return demands
}

// storageFor returns what a claim will take of its class's capacities, which may be nothing. The claim may be nil.
func (r volumeResolver) storageFor(claim *corev1.PersistentVolumeClaim) (className string, bytes int64) {
	if claim == nil || claim.Annotations[AnnotationSelectedNode] != "" {
		return "", 0
	}
	class := r.DelayedBindingClass(claim)
	if class == nil || !r.reportsCapacity(class) || r.needsExistingVolume(claim, class) {
		return "", 0
	}
	return class.Name, claim.Spec.Resources.Requests.Storage().Value()
}

// storagePlan fits a gang's demands into the capacities of one class.
type storagePlan struct {
	class      string
	capacities []*storageCapacity
	nodes      map[*storageCapacity][]*corev1.Node
}

// apply has each member request its storage from its node. That is enough unless several nodes draw on one capacity.
func (p storagePlan) apply(demands []*storageDemand) {
	for _, d := range demands {
		d.request(model.Resources{model.NewStoragePrefix + p.class: d.perPod}, 1)
	}
	if slices.ContainsFunc(p.capacities, func(c *storageCapacity) bool { return len(p.nodes[c]) > 1 }) {
		p.shareOut(demands)
		return
	}
	for _, d := range demands {
		p.ruleOutWhatRequestsMiss(d)
	}
}

// ruleOutWhatRequestsMiss is for a capacity that makes only small volumes, and for a claim that a role's Pods share.
func (p storagePlan) ruleOutWhatRequestsMiss(d *storageDemand) {
	suits := func(c *storageCapacity) bool { return c.largestVolume >= d.largestVolume && c.total >= d.perPod+d.once }
	isMissed := func(c *storageCapacity) bool { return c.total >= d.perPod && !suits(c) }
	if d.once > 0 || slices.ContainsFunc(p.capacities, isMissed) {
		p.restrict(d, p.matching(suits))
	}
}

// shareOut lets the gang use any capacity that has room for all of its volumes. If there is none, it gives each member
// the first capacity that still has room, the largest first.
func (p storagePlan) shareOut(demands []*storageDemand) {
	var total int64
	for _, d := range demands {
		total += d.total()
	}
	left := map[*storageCapacity]int64{}
	for _, c := range p.capacities {
		left[c] = c.total
	}
	for _, d := range demands {
		usable := p.matching(func(c *storageCapacity) bool { return c.largestVolume >= d.largestVolume && p.hasNodeFor(c, d.Member) })
		slices.SortStableFunc(usable, func(a, b *storageCapacity) int { return cmp.Compare(b.total, a.total) })
		chosen := slices.DeleteFunc(slices.Clone(usable), func(c *storageCapacity) bool { return c.total < total })
		if i := slices.IndexFunc(usable, func(c *storageCapacity) bool { return left[c] >= d.total() }); len(chosen) == 0 && i >= 0 {
			chosen = usable[i : i+1]
			left[usable[i]] -= d.total()
		}
		p.restrict(d, chosen)
	}
}

func (p storagePlan) matching(matches func(*storageCapacity) bool) []*storageCapacity {
	return slices.DeleteFunc(slices.Clone(p.capacities), func(c *storageCapacity) bool { return !matches(c) })
}

// hasNodeFor reports whether some node can use the capacity, and suits the member's selectors and its other volumes.
func (p storagePlan) hasNodeFor(c *storageCapacity, m Member) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(m.Pod)
	return slices.ContainsFunc(p.nodes[c], func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // An affinity that does not parse matches no node.
		isOutOfReach := func(selector corev1.NodeSelector) bool { return !NodeMatches(node, &selector) }
		return matches && !slices.ContainsFunc(m.Role.Needs.Access, isOutOfReach)
	})
}

func (p storagePlan) restrict(d *storageDemand, capacities []*storageCapacity) {
	if len(capacities) == 0 {
		d.waitFor("the class %s has too little storage capacity left for the gang's new volumes; see kubectl get csistoragecapacities -A", p.class)
		return
	}
	terms := termSet{}
	for _, c := range capacities {
		terms.add(anyOf(termOf(c.NodeTopology)))
	}
	room := model.VolumeRoom{Nodes: *terms.selector(), Others: "with too little storage capacity of the class " + p.class}
	d.Role.Needs.VolumeRoom = append(d.Role.Needs.VolumeRoom, room)
}
