package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// spreadLabel marks the members that must keep apart so that each finds a volume.
const spreadLabel = model.ClaimCapacityPrefix + "volumes"

// staticClaim is an unbound volume claim whose class provisions nothing, so it needs one of the volumes that exist.
type staticClaim struct {
	name  string
	users []Member
	// volumes are those that the claim could be bound to, smallest first.
	volumes []*corev1.PersistentVolume
	// perPod says that there is one user, and that each of its Count Pods gets a claim of its own.
	perPod bool
}

// MatchingVolumes returns the volumes that a claim could be bound to, on any node, smallest first. The same
// objects always give the same order, so a caller whose last choice is not yet in the cache makes the same choice again.
func (r *Reader) MatchingVolumes(claim *corev1.PersistentVolumeClaim) []*corev1.PersistentVolume {
	selector, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
	if err != nil {
		return nil
	}
	if claim.Spec.Selector == nil {
		selector = labels.Everything()
	}
	var matching []*corev1.PersistentVolume
	for _, volume := range cache.SortedByName(r.objects.Volumes.All()) {
		if isPreboundTo(volume, claim) {
			return []*corev1.PersistentVolume{volume}
		}
		if isAvailable(volume) && satisfies(volume, claim) && selector.Matches(labels.Set(volume.Labels)) {
			matching = append(matching, volume)
		}
	}
	slices.SortStableFunc(matching, func(a, b *corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	return matching
}

func isPreboundTo(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.Namespace != claim.Namespace || ref.Name != claim.Name {
		return false
	}
	return ref.UID == "" || ref.UID == claim.UID
}

func isAvailable(volume *corev1.PersistentVolume) bool {
	return volume.Spec.ClaimRef == nil && volume.Status.Phase == corev1.VolumeAvailable && volume.DeletionTimestamp == nil
}

// satisfies reports whether a volume has the class, size, mode and access modes that a claim asks for.
func satisfies(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	has, wants := &volume.Spec, &claim.Spec
	for _, mode := range wants.AccessModes {
		if !slices.Contains(has.AccessModes, mode) {
			return false
		}
	}
	return has.StorageClassName == storageClassName(claim) &&
		has.Capacity.Storage().Cmp(*wants.Resources.Requests.Storage()) >= 0 &&
		ptr.Deref(has.VolumeMode, corev1.PersistentVolumeFilesystem) == ptr.Deref(wants.VolumeMode, corev1.PersistentVolumeFilesystem) &&
		ptr.Deref(has.VolumeAttributesClassName, "") == ptr.Deref(wants.VolumeAttributesClassName, "")
}

// spreadKey reports whether the choice of volumes can be left to placement, which does not count volumes.
// That is so if each Pod needs exactly one volume of its own, every volume lies in one domain of the same
// topology key, and each claim has volumes in as many domains as there are Pods. For example, 2 Pods
// can be spread if there are free volumes on 2 nodes, but not if both volumes are on 1 node.
func spreadKey(static []*staticClaim) (key string, ok bool) {
	if !eachPodHasOneClaim(static) {
		return "", false
	}
	keys := sets.New[string]()
	for _, claim := range static {
		for _, volume := range claim.volumes {
			keys.Insert(topologyKey(VolumeNodes(volume)))
		}
	}
	if keys.Len() != 1 || keys.Has("") {
		return "", false
	}
	needed := max(countPods(static), 1)
	for _, claim := range static {
		if len(claim.domains()) < needed {
			return "", false
		}
	}
	return keys.UnsortedList()[0], true
}

// eachPodHasOneClaim reports whether no Pod has two of the claims, and no two Pods share one.
func eachPodHasOneClaim(static []*staticClaim) bool {
	roles := sets.New[*model.Role]()
	for _, claim := range static {
		user := claim.users[0]
		sharedWithinRole := !claim.perPod && user.Count > 1
		if len(claim.users) > 1 || sharedWithinRole || roles.Has(user.Role) {
			return false
		}
		roles.Insert(user.Role)
	}
	return true
}

func countPods(static []*staticClaim) int {
	pods := 0
	for _, claim := range static {
		pods += claim.users[0].Count
	}
	return pods
}

// domains has a term for each domain that holds one of the claim's volumes. Every volume must have a topology key.
func (c *staticClaim) domains() termSet {
	terms := termSet{}
	for _, volume := range c.volumes {
		terms.add(VolumeNodes(volume))
	}
	return terms
}

// spreadOverVolumes restricts each member to the domains that have a volume for it, and gives the
// members an anti-affinity to each other, so that no two Pods need a volume in the same domain.
func spreadOverVolumes(static []*staticClaim, key string) {
	for _, claim := range static {
		claim.users[0].restrictTo(claim.domains().selector())
	}
	if countPods(static) <= 1 {
		return
	}
	gangLabel := map[string]string{spreadLabel: digest(static[0].name, static[0].users[0].Pod.UID)}
	for _, claim := range static {
		m := claim.users[0]
		roleLabels := maps.Clone(gangLabel)
		maps.Copy(roleLabels, m.Role.Labels)
		m.Role.Labels = roleLabels
		m.Role.Needs.AntiAffinity = append(m.Role.Needs.AntiAffinity, model.PodTerm{
			Namespaces:  []string{m.Pod.Namespace},
			Selector:    &metav1.LabelSelector{MatchLabels: gangLabel},
			TopologyKey: key,
		})
	}
}

// assignVolumes chooses the volumes itself. It gives each member's claims the first free volumes that are
// in one place, and restricts every user of those claims to that place.
func (r *Reader) assignVolumes(static []*staticClaim) {
	taken := sets.New[*corev1.PersistentVolume]()
	allNodes := r.objects.Nodes.All()
	for _, memberClaims := range groupByFirstUser(static) {
		place, volumes := findVolumes(memberClaims, allNodes, taken)
		if volumes == nil {
			waitForVolumes(memberClaims)
			continue
		}
		maps.Copy(taken, volumes)
		for _, claim := range memberClaims {
			for _, user := range claim.users {
				user.restrictTo(place)
			}
		}
	}
}

func waitForVolumes(static []*staticClaim) {
	for _, claim := range static {
		for _, user := range claim.users {
			user.waitFor("no free volume suits the volume claim %s, within reach of its Pod's nodes and its other volumes; add one",
				claim.name)
		}
	}
}

// groupByFirstUser relies on the claims being in the order of their first users.
func groupByFirstUser(static []*staticClaim) [][]*staticClaim {
	var groups [][]*staticClaim
	for i, claim := range static {
		if i == 0 || claim.users[0].Role != static[i-1].users[0].Role {
			groups = append(groups, nil)
		}
		last := len(groups) - 1
		groups[last] = append(groups[last], claim)
	}
	return groups
}

// findVolumes returns the first place that has a node for one member and free volumes for all of its claims.
// A place is the node selector of a volume. If there is no such place, volumes is nil.
func findVolumes(
	memberClaims []*staticClaim, allNodes []*corev1.Node, taken sets.Set[*corev1.PersistentVolume],
) (place *corev1.NodeSelector, volumes sets.Set[*corev1.PersistentVolume]) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(memberClaims[0].users[0].Pod)
	for _, first := range memberClaims[0].volumes {
		if taken.Has(first) {
			continue
		}
		place = VolumeNodes(first)
		hasNode := slices.ContainsFunc(allNodes, func(node *corev1.Node) bool {
			matches, _ := affinity.Match(node) // An affinity that does not parse matches no node.
			return matches && !node.Spec.Unschedulable && NodeMatches(node, place)
		})
		if !hasNode {
			continue
		}
		if volumes := volumesIn(place, memberClaims, taken); volumes != nil {
			return place, volumes
		}
	}
	return nil, nil
}

// volumesIn chooses free volumes in one place for all of the claims. It returns nil if there are too few.
func volumesIn(
	place *corev1.NodeSelector, static []*staticClaim, taken sets.Set[*corev1.PersistentVolume],
) sets.Set[*corev1.PersistentVolume] {
	chosen := sets.New[*corev1.PersistentVolume]()
	for _, claim := range static {
		missing := 1
		if claim.perPod {
			missing = claim.users[0].Count
		}
		for _, volume := range claim.volumes {
			isFree := !taken.Has(volume) && !chosen.Has(volume)
			if missing > 0 && isFree && isUsableIn(place, volume) {
				chosen.Insert(volume)
				missing--
			}
		}
		if missing > 0 {
			return nil
		}
	}
	return chosen
}

// isUsableIn reports whether a volume is in exactly that place, or can be used on every node.
func isUsableIn(place *corev1.NodeSelector, volume *corev1.PersistentVolume) bool {
	selector := VolumeNodes(volume)
	return selector == nil || selector.String() == place.String()
}
