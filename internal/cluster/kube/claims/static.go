package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// static is an unbound claim that needs one of the volumes that exist.
type static struct {
	name    string
	users   []Member
	volumes []*corev1.PersistentVolume
	// each says that every one of its user's count has a claim of its own.
	each bool
}

// Suiting are the volumes that a claim could have, wherever they are, the smallest first. The same
// objects give the same order, so a choice that is not yet in the cache is only made again.
func (r *Reader) Suiting(claim *corev1.PersistentVolumeClaim) []*corev1.PersistentVolume {
	selector, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
	if err != nil {
		return nil
	}
	all := byName(r.Volumes.All())
	if i := slices.IndexFunc(all, func(v *corev1.PersistentVolume) bool {
		ref := v.Spec.ClaimRef
		return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID)
	}); i >= 0 {
		return all[i : i+1]
	}
	all = slices.DeleteFunc(all, func(v *corev1.PersistentVolume) bool {
		return !suits(&claim.Spec, &v.Spec) || v.Spec.StorageClassName != classOf(claim) || v.Status.Phase != corev1.VolumeAvailable ||
			v.DeletionTimestamp != nil || claim.Spec.Selector != nil && !selector.Matches(labels.Set(v.Labels))
	})
	slices.SortStableFunc(all, func(a, b *corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	return all
}

func suits(claim *corev1.PersistentVolumeClaimSpec, v *corev1.PersistentVolumeSpec) bool {
	return v.ClaimRef == nil && v.Capacity.Storage().Cmp(*claim.Resources.Requests.Storage()) >= 0 &&
		ptr.Deref(v.VolumeMode, corev1.PersistentVolumeFilesystem) == ptr.Deref(claim.VolumeMode, corev1.PersistentVolumeFilesystem) &&
		ptr.Deref(v.VolumeAttributesClassName, "") == ptr.Deref(claim.VolumeAttributesClassName, "") &&
		!slices.ContainsFunc(claim.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.AccessModes, mode) })
}

// volumeLabel marks the members that keep apart so that each finds a volume.
const volumeLabel = model.ClaimCapacityPrefix + "volumes"

// spread leaves placement the choice, if each member needs one volume and there are as many
// places with one. The members then go one to a place, since placement does not count volumes.
func spread(statics []*static) bool {
	members, roles, scopes := 0, map[*model.Role]bool{}, map[string]bool{}
	places := make([]map[string]corev1.NodeSelectorTerm, len(statics))
	for i, s := range statics {
		if len(s.users) > 1 || !s.each && s.users[0].Count > 1 || roles[s.users[0].Role] {
			return false
		}
		members, roles[s.users[0].Role], places[i] = members+s.users[0].Count, true, map[string]corev1.NodeSelectorTerm{}
		for _, v := range s.volumes {
			scope := scopeOf(Reach(v))
			scopes[scope] = true
			if scope == "" || len(scopes) > 1 {
				return false
			}
			places[i][Reach(v).String()] = Reach(v).NodeSelectorTerms[0]
		}
	}
	if slices.ContainsFunc(places, func(terms map[string]corev1.NodeSelectorTerm) bool { return len(terms) < max(members, 1) }) {
		return false
	}
	mark := map[string]string{volumeLabel: digest(statics[0].name, statics[0].users[0].Pod.UID)}
	for i, s := range statics {
		m := s.users[0]
		m.limit(anyOf(places[i]))
		if members > 1 {
			labels := maps.Clone(mark)
			maps.Copy(labels, m.Role.Labels)
			m.Role.Labels, m.Role.Needs.AntiAffinity = labels, append(m.Role.Needs.AntiAffinity, model.PodTerm{
				Namespaces: []string{m.Pod.Namespace}, Selector: &metav1.LabelSelector{MatchLabels: mark}, TopologyKey: scopeOf(Reach(s.volumes[0])),
			})
		}
	}
	return true
}

// assign gives each member's claims the first volumes that are left in one place, and their users that place.
func (r *Reader) assign(statics []*static) {
	taken, nodes := map[*corev1.PersistentVolume]bool{}, r.Nodes.All()
	for len(statics) > 0 {
		m, n := statics[0].users[0], 1
		for n < len(statics) && statics[n].users[0].Role == m.Role {
			n++
		}
		own, affinity := statics[:n], nodeaffinity.GetRequiredNodeAffinity(m.Pod)
		statics = statics[n:]
		i := slices.IndexFunc(own[0].volumes, func(v *corev1.PersistentVolume) bool {
			return !taken[v] && slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
				matches, _ := affinity.Match(node) // one that does not parse matches none
				return matches && !node.Spec.Unschedulable && Reaches(node, Reach(v))
			}) && takeTogether(own, Reach(v), taken)
		})
		for _, s := range own {
			for _, user := range s.users {
				if i < 0 {
					user.await("no free volume suits the volume claim %s, within reach of its Pod's nodes and its other volumes; add one", s.name)
				} else {
					user.limit(Reach(own[0].volumes[i]))
				}
			}
		}
	}
}

// takeTogether takes a volume in one place for every claim, or none.
func takeTogether(statics []*static, place *corev1.NodeSelector, taken map[*corev1.PersistentVolume]bool) bool {
	chosen := map[*corev1.PersistentVolume]bool{}
	for _, s := range statics {
		left := 1
		if s.each {
			left = s.users[0].Count
		}
		for _, v := range s.volumes {
			if left > 0 && !taken[v] && !chosen[v] && (Reach(v) == nil || Reach(v).String() == place.String()) {
				chosen[v], left = true, left-1
			}
		}
		if left > 0 {
			return false
		}
	}
	maps.Copy(taken, chosen)
	return true
}
