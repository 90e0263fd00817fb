package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterLabel is a topology label that every node has: its cluster's name.
const ClusterLabel = "muster.dev/cluster"

// Node is a node as its cluster reports it.
type Node struct {
	Name     string            `json:"name"`
	Ready    bool              `json:"ready"`
	Cordoned bool              `json:"cordoned,omitempty"`
	Labels   map[string]string `json:"labels"`
	Taints   []corev1.Taint    `json:"taints,omitempty"`
	// Allocatable may have the resource "pods", which limits the number of members.
	Allocatable Resources `json:"allocatable"`
	// Aliases maps the resource of a DeviceClass to the extended resource that counts the same devices on this node.
	// Whatever takes one of those devices books the latter, but only a resource claim books the former too.
	Aliases  map[string]string `json:"aliases,omitempty"`
	Refusals []Refusal         `json:"refusals,omitempty"`
	// DeclaredFeatures are those that the node's kubelet says it has.
	DeclaredFeatures []string `json:"declaredFeatures,omitempty"`
}

// MissingFeatures returns the declared features that a member needs and the node lacks.
func (n *Node) MissingFeatures(needs *Needs) []string {
	return slices.DeleteFunc(slices.Clone(needs.DeclaredFeatures), func(feature string) bool {
		return slices.Contains(n.DeclaredFeatures, feature)
	})
}

// Occupant takes room on a node that no record books. It is another scheduler's Pod, or what a member's
// Pod requests beyond what was booked for it. An occupant of the second sort has only Requests.
type Occupant struct {
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Requests of a Pod include 1 of the resource "pods".
	Requests     Resources  `json:"requests,omitempty"`
	HostPorts    []HostPort `json:"hostPorts,omitempty"`
	AntiAffinity []PodTerm  `json:"antiAffinity,omitempty"`
	// Nominated says that the Pod is not on the node yet. Its room is kept, but it satisfies no affinity.
	Nominated bool `json:"nominated,omitempty"`
	// Pinning is the Pod's name, if the kubelet may have pinned CPUs for it.
	Pinning string `json:"pinning,omitempty"`
}

// Budget is a PodDisruptionBudget, with the number of disruptions that it still allows.
type Budget struct {
	Namespace string `json:"namespace"`
	// Selector matches nothing if it is nil.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Allowed  int                   `json:"allowed"`
}
