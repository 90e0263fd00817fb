package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Needs is what one member asks of its node.
type Needs struct {
	Requests     Resources            `json:"requests,omitempty"`
	NodeSelector map[string]string    `json:"nodeSelector,omitempty"`
	NodeAffinity *corev1.NodeSelector `json:"nodeAffinity,omitempty"`
	Tolerations  []corev1.Toleration  `json:"tolerations,omitempty"`
	// Cluster is set for a Pod that exists already, and so can run nowhere else.
	Cluster   string     `json:"cluster,omitempty"`
	HostPorts []HostPort `json:"hostPorts,omitempty"`
	// Affinity and AntiAffinity are the required terms only.
	Affinity     []PodTerm `json:"affinity,omitempty"`
	AntiAffinity []PodTerm `json:"antiAffinity,omitempty"`
	Spread       []Spread  `json:"spread,omitempty"`
	// Features are what a kubelet must allow or support to admit the member, such as a sysctl.
	// They limit placement only through a [Refusal].
	Features []string `json:"features,omitempty"`
	// DeclaredFeatures must all be among the node's.
	DeclaredFeatures []string `json:"declaredFeatures,omitempty"`
	// Claims says that the member has volume claims, disks or resource claims. Its cluster reads
	// them, adds to Requests and AntiAffinity, and fills in Access, VolumeRoom and Awaited.
	Claims bool `json:"claims,omitempty"`
	// Access has a selector for each volume or device, of the nodes that can reach it. A node must match them all.
	Access []corev1.NodeSelector `json:"access,omitempty"`
	// VolumeRoom limits the member to the nodes that have room for its volumes. A node must meet every entry.
	VolumeRoom []VolumeRoom `json:"volumeRoom,omitempty"`
	// Awaited says which claim cannot be met yet. The member is not placed until it can.
	Awaited string `json:"awaited,omitempty"`
	// Unsupported names a hard constraint that Muster cannot honour, and what to
	// do about it. Such a member is never placed.
	Unsupported string `json:"unsupported,omitempty"`
}

// VolumeRoom is the nodes on which some of a member's volumes can be made or attached.
type VolumeRoom struct {
	Nodes corev1.NodeSelector `json:"nodes"`
	// Others describes the other nodes, in words that can follow their number.
	Others string `json:"others"`
}

// ClaimsUnread is what a submitted member with claims awaits, until a cluster has read them.
const ClaimsUnread = "its cluster has yet to read its volume claims and resource claims"

// HasUnreadClaims reports whether the member awaits claims that no cluster has read yet.
func (n *Needs) HasUnreadClaims() bool { return n.Awaited != "" && n.Cluster == "" }

// NamesItsNodes reports whether the member may go only to nodes that it, or one of its claims, gives by name.
func (n *Needs) NamesItsNodes() bool {
	if n.NodeSelector[corev1.LabelHostname] != "" || (n.NodeAffinity != nil && namesNodes(*n.NodeAffinity)) {
		return true
	}
	return slices.ContainsFunc(n.Access, namesNodes)
}

func namesNodes(selector corev1.NodeSelector) bool {
	isName := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField)
	}
	isOpen := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchFields, isName) && !slices.ContainsFunc(term.MatchExpressions, isName)
	}
	return len(selector.NodeSelectorTerms) > 0 && !slices.ContainsFunc(selector.NodeSelectorTerms, isOpen)
}

// HostPort is a port on the node itself. An empty IP stands for all of the node's.
type HostPort struct {
	IP       string          `json:"ip,omitempty"`
	Protocol corev1.Protocol `json:"protocol"`
	Port     int32           `json:"port"`
}

// PodTerm selects the Pods that a member must run near, or away from. Two nodes are near
// if they have the same value of the label TopologyKey.
type PodTerm struct {
	// Namespaces is empty if the term covers them all.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector matches nothing if it is nil.
	Selector    *metav1.LabelSelector `json:"selector,omitempty"`
	TopologyKey string                `json:"topologyKey"`
	// Volume is set in an anti-affinity that no user wrote. It names a volume that the selected Pods cannot share with the member.
	Volume string `json:"volume,omitempty"`
}

// Spread is a topology spread constraint with DoNotSchedule.
type Spread struct {
	PodTerm
	MaxSkew    int `json:"maxSkew"`
	MinDomains int `json:"minDomains,omitempty"`
	// These two say which nodes count, where they differ from Kubernetes' defaults.
	IgnoreAffinity bool `json:"ignoreAffinity,omitempty"`
	HonourTaints   bool `json:"honourTaints,omitempty"`
}
