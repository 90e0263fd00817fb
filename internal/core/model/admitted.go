package model

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Admitted is what a kubelet will check of a Pod that was made from a role's template. Admission may have added
// to the template: a namespace's node selector, a RuntimeClass's overhead, a LimitRange's defaults or a sidecar.
type Admitted struct {
	Requests         Resources            `json:"requests,omitempty"`
	NodeSelector     map[string]string    `json:"nodeSelector,omitempty"`
	NodeAffinity     *corev1.NodeSelector `json:"nodeAffinity,omitempty"`
	Tolerations      []corev1.Toleration  `json:"tolerations,omitempty"`
	HostPorts        []HostPort           `json:"hostPorts,omitempty"`
	DeclaredFeatures []string             `json:"declaredFeatures,omitempty"`
}

// AdmittedOf reads a Pod that the API server has stored.
func AdmittedOf(pod *corev1.Pod) *Admitted {
	needs := NeedsOf(pod)
	return &Admitted{
		Requests:         needs.Requests,
		NodeSelector:     needs.NodeSelector,
		NodeAffinity:     needs.NodeAffinity,
		Tolerations:      needs.Tolerations,
		HostPorts:        needs.HostPorts,
		DeclaredFeatures: needs.DeclaredFeatures,
	}
}

// AddsTo reports whether a node that meets the needs might still refuse the Pod.
func (a *Admitted) AddsTo(needs *Needs) bool {
	for resource, amount := range a.Requests {
		if amount > needs.Requests[resource] {
			return true
		}
	}
	return !maps.Equal(a.NodeSelector, needs.NodeSelector) ||
		!equality.Semantic.DeepEqual(a.NodeAffinity, needs.NodeAffinity) ||
		len(a.HostPorts) > len(needs.HostPorts) ||
		len(a.DeclaredFeatures) > len(needs.DeclaredFeatures)
}

// WithAdmitted returns the role with the needs of its admitted Pod, and whatever its claims have added. A nil changes nothing.
func (r *Role) WithAdmitted(a *Admitted) Role {
	role := *r
	if a == nil {
		return role
	}
	role.Admitted = a
	role.Needs.Requests = Resources{}
	maps.Copy(role.Needs.Requests, r.Needs.Requests)
	maps.Copy(role.Needs.Requests, a.Requests)
	role.Needs.NodeSelector = a.NodeSelector
	role.Needs.NodeAffinity = a.NodeAffinity
	role.Needs.Tolerations = a.Tolerations
	role.Needs.HostPorts = a.HostPorts
	role.Needs.DeclaredFeatures = a.DeclaredFeatures
	return role
}

// RolesWithAdmitted returns a copy of the roles, each with what was admitted for its index.
func RolesWithAdmitted(roles []Role, admitted map[int]*Admitted) []Role {
	changed := make([]Role, len(roles))
	for i := range roles {
		changed[i] = roles[i].WithAdmitted(admitted[i])
	}
	return changed
}
