package claims

import (
	"cmp"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
)

// These are Kubernetes' annotations. Its own helpers for volumes import every API group, which would double the time of a first build.
const (
	// AnnotationSelectedNode tells a provisioner which node a claim's volume is for.
	AnnotationSelectedNode = "volume.kubernetes.io/selected-node"
	// AnnotationBoundByController says that a volume's claimRef was not set by a user.
	AnnotationBoundByController = "pv.kubernetes.io/bound-by-controller"
	annotationBindCompleted     = "pv.kubernetes.io/bind-completed"
	annotationDefaultClass      = "storageclass.kubernetes.io/is-default-class"
)

// VolumeClaim is one of a Pod's volume claims.
type VolumeClaim struct {
	Name string
	// Claim is nil if the claim does not exist.
	Claim *corev1.PersistentVolumeClaim
	// template is set for an ephemeral volume.
	template *corev1.PersistentVolumeClaimTemplate
}

// VolumeClaimsOf lists a Pod's volume claims.
func (r *Reader) VolumeClaimsOf(pod *corev1.Pod) []VolumeClaim {
	var list []VolumeClaim
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			name := volume.PersistentVolumeClaim.ClaimName
			list = append(list, VolumeClaim{Name: name, Claim: r.objects.VolumeClaims.Get(pod.Namespace, name)})
		case volume.Ephemeral != nil:
			list = append(list, r.ephemeralClaim(pod, &volume))
		}
	}
	return list
}

// ephemeralClaim ignores a claim of the same name that an earlier Pod left behind.
func (r *Reader) ephemeralClaim(pod *corev1.Pod, volume *corev1.Volume) VolumeClaim {
	entry := VolumeClaim{Name: ephemeral.VolumeClaimName(pod, volume), template: volume.Ephemeral.VolumeClaimTemplate}
	if claim := r.objects.VolumeClaims.Get(pod.Namespace, entry.Name); claim != nil && ephemeral.VolumeIsForPod(pod, claim) == nil {
		entry.Claim = claim
	}
	return entry
}

// BoundVolume returns the claim's volume, or nil until the claim and the volume are bound to each other.
func (r *Reader) BoundVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if !metav1.HasAnnotation(claim.ObjectMeta, annotationBindCompleted) {
		return nil
	}
	return r.objects.Volumes.Get("", claim.Spec.VolumeName)
}

// DelayedBindingClass returns the claim's StorageClass if the claim waits for its first consumer, and otherwise nil.
func (r *Reader) DelayedBindingClass(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	class := r.objects.StorageClasses.Get("", storageClassName(claim))
	if class == nil || claim.Spec.VolumeName != "" {
		return nil
	}
	if ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil
	}
	return class
}

func storageClassName(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}

// Provisions reports whether a class makes volumes on demand.
func Provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "kubernetes.io/no-provisioner"
}

// volumeResolver is one call of [Reader.Resolve].
type volumeResolver struct {
	*Reader
	// currentStorage reads the storage capacities at most once, and only if some claim needs them.
	currentStorage func() *storage
}

func (r *Reader) resolveVolumes(members []Member) {
	resolver := volumeResolver{Reader: r, currentStorage: sync.OnceValue(r.storage)}
	r.resolveStatic(resolver.collectStaticClaims(members))
	r.resolveExclusive(members)
	r.resolveAttachments(members)
	resolver.resolveStorage(members)
}

func (r *Reader) resolveStatic(static []*staticClaim) {
	if len(static) == 0 {
		return
	}
	if key, ok := spreadKey(static); ok {
		spreadOverVolumes(static, key)
		return
	}
	r.assignVolumes(static)
}

// collectStaticClaims applies each of the members' claims that needs no choice among existing volumes, and returns the other claims.
func (r volumeResolver) collectStaticClaims(members []Member) []*staticClaim {
	var static []*staticClaim
	byName := map[string]*staticClaim{}
	seen := sets.New[string]()
	for _, m := range members {
		for _, entry := range r.VolumeClaimsOf(m.Pod) {
			claim := r.applyVolumeClaim(m, entry, seen)
			seen.Insert(entry.Name)
			if claim == nil {
				continue
			}
			perPod := entry.template != nil
			if byName[entry.Name] == nil || perPod {
				byName[entry.Name] = &staticClaim{name: entry.Name, volumes: r.MatchingVolumes(claim), perPod: perPod}
				static = append(static, byName[entry.Name])
			}
			byName[entry.Name].users = append(byName[entry.Name].users, m)
		}
	}
	return static
}

// applyVolumeClaim restricts a member to the nodes where a claim has or can get a volume, or makes the member wait for the claim.
// If the claim needs one of the existing volumes, it changes nothing, and returns the claim.
// seen has the names of the claims that have been applied to the gang's earlier members.
func (r volumeResolver) applyVolumeClaim(m Member, entry VolumeClaim, seen sets.Set[string]) (static *corev1.PersistentVolumeClaim) {
	claim := r.claimOrDraft(entry)
	if claim == nil || claim.DeletionTimestamp != nil {
		m.waitFor("the volume claim %s does not exist, or is being deleted; create it", entry.Name)
		return nil
	}
	if volume := r.BoundVolume(claim); volume != nil {
		for _, selector := range boundVolumeNodes(volume) {
			m.restrictTo(selector)
		}
		return nil
	}
	class := r.DelayedBindingClass(claim)
	if class == nil {
		// The claim of an ephemeral volume is made and bound only once its Pod exists, so waiting for the claim would never end.
		awaitsPod := m.Pod.UID == "" && entry.template != nil
		if !awaitsPod {
			m.waitFor("the volume claim %s is not bound, and its class does not wait for a first consumer; see kubectl describe pvc %[1]s",
				entry.Name)
		}
		return nil
	}
	// Only the first Pod must go to the selected node. Later Pods may be able to use the volume from other nodes.
	isFirstPod := !seen.Has(entry.Name) && m.Count <= 1
	if selected := claim.Annotations[AnnotationSelectedNode]; selected != "" && isFirstPod {
		m.restrictTo(selectorForNode(selected))
		return nil
	}
	if Provisions(class) && !r.needsExistingVolume(claim, class) {
		m.restrictTo(allowedTopologies(class))
		return nil
	}
	return claim
}

// claimOrDraft returns the entry's claim. For an ephemeral volume that has none yet, it returns the claim that will be made.
func (r *Reader) claimOrDraft(entry VolumeClaim) *corev1.PersistentVolumeClaim {
	if entry.Claim != nil || entry.template == nil {
		return entry.Claim
	}
	claim := &corev1.PersistentVolumeClaim{Spec: entry.template.Spec}
	claim.Spec.StorageClassName = cmp.Or(claim.Spec.StorageClassName, r.defaultStorageClass())
	return claim
}

func (r *Reader) defaultStorageClass() *string {
	for _, class := range cache.SortedByName(r.objects.StorageClasses.All()) {
		if class.Annotations[annotationDefaultClass] == "true" {
			return &class.Name
		}
	}
	return nil
}

// allowedTopologies matches the nodes for which a class may provision a volume. It is nil if the class may for every node.
func allowedTopologies(class *storagev1.StorageClass) *corev1.NodeSelector {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	selector := new(corev1.NodeSelector)
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, expression := range topology.MatchLabelExpressions {
			requirement := corev1.NodeSelectorRequirement{Key: expression.Key, Operator: corev1.NodeSelectorOpIn, Values: expression.Values}
			term.MatchExpressions = append(term.MatchExpressions, requirement)
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}
