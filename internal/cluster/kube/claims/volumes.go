package claims

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// Kubernetes' annotations. Its own helpers for volumes import every API group, which would double the time of a first build.
const (
	SelectedNode      = "volume.kubernetes.io/selected-node"
	BoundByController = "pv.kubernetes.io/bound-by-controller"
	bindCompleted     = "pv.kubernetes.io/bind-completed"
)

// VolumeClaim is one of a Pod's. Claim is nil if it does not exist.
type VolumeClaim struct {
	Name  string
	Claim *corev1.PersistentVolumeClaim
	// template is set for an ephemeral volume.
	template *corev1.PersistentVolumeClaimTemplate
}

// VolumesOf takes a namesake of an ephemeral volume's claim, left by an earlier Pod, as not existing.
func (r *Reader) VolumesOf(pod *corev1.Pod) (claims []VolumeClaim) {
	for _, v := range pod.Spec.Volumes {
		if source := v.PersistentVolumeClaim; source != nil {
			claims = append(claims, VolumeClaim{Name: source.ClaimName, Claim: r.VolumeClaims.Get(pod.Namespace, source.ClaimName)})
		} else if v.Ephemeral != nil {
			c := VolumeClaim{Name: ephemeral.VolumeClaimName(pod, &v), template: v.Ephemeral.VolumeClaimTemplate}
			if claim := r.VolumeClaims.Get(pod.Namespace, c.Name); claim != nil && ephemeral.VolumeIsForPod(pod, claim) == nil {
				c.Claim = claim
			}
			claims = append(claims, c)
		}
	}
	return claims
}

// BoundVolume is nil until the claim and its volume are both bound.
func (r *Reader) BoundVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if !metav1.HasAnnotation(claim.ObjectMeta, bindCompleted) {
		return nil
	}
	return r.Volumes.Get("", claim.Spec.VolumeName)
}

// WaitingClass is the claim's class, if the claim waits for its first consumer.
func (r *Reader) WaitingClass(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	class := r.StorageClasses.Get("", classOf(claim))
	if class == nil || claim.Spec.VolumeName != "" || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil
	}
	return class
}

// Provisions reports whether a class makes volumes on demand.
func Provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "kubernetes.io/no-provisioner"
}

// Reach is the nodes that can use a volume: its affinity, or failing that its zone. It is nil for all.
func Reach(v *corev1.PersistentVolume) *corev1.NodeSelector {
	if v.Spec.NodeAffinity != nil {
		return v.Spec.NodeAffinity.Required
	} else if zones := v.Labels[corev1.LabelTopologyZone]; zones != "" {
		return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zones, "__")},
		}}}}
	}
	return nil
}

func (r *Reader) resolveVolumes(members []Member) {
	var statics []*static
	named, seen := map[string]*static{}, map[string]bool{}
	for _, m := range members {
		for _, c := range r.VolumesOf(m.Pod) {
			claim := r.unbound(m, c, !seen[c.Name])
			seen[c.Name] = true
			if claim == nil {
				continue
			}
			s := named[c.Name]
			if s == nil || c.template != nil {
				s = &static{name: c.Name, volumes: r.Suiting(claim), each: c.template != nil}
				named[c.Name], statics = s, append(statics, s)
			}
			s.users = append(s.users, m)
		}
	}
	if len(statics) > 0 && !spread(statics) {
		r.assign(statics)
	}
}

// unbound limits a member by one claim. It returns the claim if that needs one of the volumes that exist.
func (r *Reader) unbound(m Member, c VolumeClaim, first bool) *corev1.PersistentVolumeClaim {
	claim := c.Claim
	if claim == nil && c.template != nil {
		claim = &corev1.PersistentVolumeClaim{Spec: c.template.Spec}
		claim.Spec.StorageClassName = cmp.Or(claim.Spec.StorageClassName, r.defaultClass())
	}
	if claim == nil || claim.DeletionTimestamp != nil {
		m.await("the volume claim %s does not exist, or is being deleted; create it", c.Name)
		return nil
	}
	switch bound, class := r.BoundVolume(claim), r.WaitingClass(claim); {
	case bound != nil:
		m.limit(Reach(bound))
	case class == nil && m.Pod.UID == "" && c.template != nil: // it will be bound once the Pod is made
	case class == nil:
		m.await("the volume claim %s is not bound, and its class does not wait for a first consumer; see kubectl describe pvc %[1]s", c.Name)
	case claim.Annotations[SelectedNode] != "" && first && m.Count <= 1: // others may reach the volume from elsewhere
		m.limit(onNode(claim.Annotations[SelectedNode]))
	case Provisions(class):
		m.limit(allowed(class))
	default:
		return claim
	}
	return nil
}

func (r *Reader) defaultClass() *string {
	for _, class := range byName(r.StorageClasses.All()) {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			return &class.Name
		}
	}
	return nil
}

func allowed(class *storagev1.StorageClass) *corev1.NodeSelector {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	nodes := new(corev1.NodeSelector)
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, e := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values})
		}
		nodes.NodeSelectorTerms = append(nodes.NodeSelectorTerms, term)
	}
	return nodes
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}
