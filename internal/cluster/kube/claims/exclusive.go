package claims

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// inUse is the value of the label that a Pod is given, in placement, for each of its exclusive volumes.
const inUse = "used"

// maxExclusiveTerms is how many exclusive volumes a gang may have, and still be given a term for each.
const maxExclusiveTerms = 16

// exclusiveVolume is a volume that a Pod may not share with another Pod in the same domain, unless both only read it.
type exclusiveVolume struct {
	// label is the same for every Pod that uses the volume.
	label       string
	description string
	// claim is the name of a ReadWriteOncePod claim, whose domain is the cluster. It is "" for a disk, whose domain is the node.
	claim    string
	readOnly bool
}

func (v exclusiveVolume) conflictsWith(other exclusiveVolume) bool {
	return v.label == other.label && (!v.readOnly || !other.readOnly)
}

// exclusiveVolumesOf follows kube-scheduler's VolumeRestrictions.
func (r *Reader) exclusiveVolumesOf(pod *corev1.Pod) []exclusiveVolume {
	var list []exclusiveVolume
	for i := range pod.Spec.Volumes {
		source := &pod.Spec.Volumes[i].VolumeSource
		if source.PersistentVolumeClaim == nil {
			list = append(list, exclusiveDisks(source)...)
			continue
		}
		claim := r.objects.VolumeClaims.Get(pod.Namespace, source.PersistentVolumeClaim.ClaimName)
		if claim == nil || !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			continue
		}
		volume := exclusiveVolume{
			label:       model.ClaimCapacityPrefix + digest(pod.Namespace, claim.Name),
			description: "the ReadWriteOncePod volume claim " + claim.Name,
			claim:       claim.Name,
		}
		if !slices.Contains(list, volume) {
			list = append(list, volume)
		}
	}
	return list
}

func exclusiveDisks(source *corev1.VolumeSource) []exclusiveVolume {
	disk := func(description string, readOnly bool, where ...any) exclusiveVolume {
		return exclusiveVolume{label: model.ClaimCapacityPrefix + digest(description, where), description: description, readOnly: readOnly}
	}
	var disks []exclusiveVolume
	switch {
	case source.GCEPersistentDisk != nil:
		disks = append(disks, disk("the GCE disk "+source.GCEPersistentDisk.PDName, source.GCEPersistentDisk.ReadOnly))
	case source.AWSElasticBlockStore != nil:
		disks = append(disks, disk("the EBS volume "+source.AWSElasticBlockStore.VolumeID, false))
	case source.ISCSI != nil:
		disks = append(disks, disk("the iSCSI target "+source.ISCSI.IQN, source.ISCSI.ReadOnly))
	case source.RBD != nil:
		// Two images are the same if they have any monitor in common. A template lacks the API server's default pool.
		image := cmp.Or(source.RBD.RBDPool, "rbd") + "/" + source.RBD.RBDImage
		for _, monitor := range source.RBD.CephMonitors {
			disks = append(disks, disk("the RBD image "+image, source.RBD.ReadOnly, monitor))
		}
	}
	return disks
}

// WithExclusiveVolumes returns a Pod's labels, with one for each volume that it may not share, and its
// anti-affinity, with terms that keep other Pods with those labels away. It changes neither argument.
func (r *Reader) WithExclusiveVolumes(pod *corev1.Pod, terms []model.PodTerm) (map[string]string, []model.PodTerm) {
	volumes := r.exclusiveVolumesOf(pod)
	return withLabelsOf(volumes, pod.Labels), withTermsOf(volumes, terms)
}

func withLabelsOf(volumes []exclusiveVolume, labels map[string]string) map[string]string {
	if len(volumes) == 0 {
		return labels
	}
	all := map[string]string{}
	maps.Copy(all, labels)
	for _, volume := range volumes {
		all[volume.label] = inUse
	}
	return all
}

func withTermsOf(volumes []exclusiveVolume, terms []model.PodTerm) []model.PodTerm {
	terms = slices.Clip(terms)
	for _, volume := range volumes {
		if volume.readOnly {
			continue // Anti-affinity holds both ways, so a writer's term keeps a reader away too.
		}
		term := model.PodTerm{
			Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{volume.label: inUse}},
			TopologyKey: corev1.LabelHostname,
			Volume:      volume.description,
		}
		if volume.claim != "" {
			term.TopologyKey = model.ClusterLabel
		}
		terms = append(terms, term)
	}
	return terms
}

// resolveExclusive keeps members from the Pods with which they may not share a volume.
//
// A term lets a gang reserve a volume and preempt for it, but makes its member unlike the others, and placement is slow
// with many kinds of member. Labels alone cost nothing. So a gang with many such volumes has terms only for those that
// its members share, and waits while any of its claims is in use. The check before its start catches the rest.
func (r *Reader) resolveExclusive(members []Member) {
	byMember := make([][]exclusiveVolume, len(members))
	users := map[string]int{} // by label
	for i, m := range members {
		byMember[i] = r.exclusiveVolumesOf(m.Pod)
		for _, volume := range byMember[i] {
			users[volume.label] += max(m.Count, m.Role.Count)
		}
	}
	neededUsers := map[string]int{} // by label, among the members so far
	for i, m := range members {
		var withTerms []exclusiveVolume
		for _, volume := range byMember[i] {
			neededUsers[volume.label] += m.Count
			if volume.claim != "" && m.Count > 0 && neededUsers[volume.label] > 1 {
				m.waitFor("more than one member needs %s, and only one Pod can have it; give each its own claim", volume.description)
			}
			if len(users) <= maxExclusiveTerms || users[volume.label] > 1 {
				withTerms = append(withTerms, volume)
				continue
			}
			r.waitIfInUse(m, volume)
		}
		m.Role.Labels = withLabelsOf(byMember[i], m.Role.Labels)
		m.Role.Needs.AntiAffinity = withTermsOf(withTerms, m.Role.Needs.AntiAffinity)
	}
}

func (r *Reader) waitIfInUse(m Member, volume exclusiveVolume) {
	if node := r.nodeOfOtherUser(m.Pod, volume.claim); node != "" {
		m.waitFor("another Pod, on %s, has %s", node, volume.description)
	}
}
