package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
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
	// Features are what a kubelet must allow or support to admit it, such as a sysctl.
	// They do not limit placement until one has refused it.
	Features []string `json:"features,omitempty"`
	// Claims says that it has volume claims or resource claims. Its cluster reads
	// them, adds to the requests, and fills in the next two.
	Claims bool `json:"claims,omitempty"`
	// Access has the nodes that can reach each volume or device. All must match.
	Access []corev1.NodeSelector `json:"access,omitempty"`
	// Awaited says which claim cannot be met yet. The member is not placed until it can.
	Awaited string `json:"awaited,omitempty"`
	// Unsupported names a hard constraint that Muster cannot honour, and what to
	// do about it. Such a member is never placed.
	Unsupported string `json:"unsupported,omitempty"`
}

// ClaimsUnread is what a submitted member with claims awaits, until a cluster has read them.
const ClaimsUnread = "its cluster has yet to read its volume claims and resource claims"

// HasUnreadClaims reports whether the member awaits claims that no cluster has read yet.
func (n *Needs) HasUnreadClaims() bool { return n.Awaited != "" && n.Cluster == "" }

// HostPort is a port on the node itself. An empty IP stands for all of the node's.
type HostPort struct {
	IP       string          `json:"ip,omitempty"`
	Protocol corev1.Protocol `json:"protocol"`
	Port     int32           `json:"port"`
}

// PodTerm selects Pods, among whom or away from whom a member must run, in the
// domains of a node label.
type PodTerm struct {
	// Namespaces is empty if the term covers them all.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector matches nothing if it is nil.
	Selector    *metav1.LabelSelector `json:"selector,omitempty"`
	TopologyKey string                `json:"topologyKey"`
}

// Spread is a topology spread constraint with DoNotSchedule.
type Spread struct {
	PodTerm
	MaxSkew    int `json:"maxSkew"`
	MinDomains int `json:"minDomains,omitempty"`
	// These say which nodes count, where they differ from Kubernetes' defaults.
	IgnoreAffinity bool `json:"ignoreAffinity,omitempty"`
	HonourTaints   bool `json:"honourTaints,omitempty"`
}

// NeedsOf works out what a Pod asks, whether or not the API server has filled in its defaults.
func NeedsOf(pod *corev1.Pod) Needs {
	spec := &pod.Spec
	needs := Needs{Requests: ResourcesOf(Requests(spec)), NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, HostPorts: hostPorts(spec)}
	if a := spec.Affinity; a != nil {
		if a.NodeAffinity != nil {
			needs.NodeAffinity = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		if a.PodAffinity != nil {
			needs.Affinity = needs.terms(pod, a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
		}
		if a.PodAntiAffinity != nil {
			needs.AntiAffinity = needs.terms(pod, a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
		}
	}
	for _, c := range spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.ScheduleAnyway {
			needs.Spread = append(needs.Spread, Spread{
				PodTerm: needs.terms(pod, []corev1.PodAffinityTerm{{LabelSelector: c.LabelSelector, TopologyKey: c.TopologyKey, MatchLabelKeys: c.MatchLabelKeys}})[0],
				MaxSkew: int(c.MaxSkew), MinDomains: int(ptr.Deref(c.MinDomains, 0)),
				IgnoreAffinity: ptr.Deref(c.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore,
				HonourTaints:   ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor,
			})
		}
	}
	needs.Features = features(spec)
	needs.Claims = len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Volumes, IsVolumeClaim)
	return needs
}

func features(spec *corev1.PodSpec) (list []string) {
	addProfile := func(profile *corev1.AppArmorProfile) {
		if profile != nil {
			list = append(list, "AppArmor "+ptr.Deref(profile.LocalhostProfile, string(profile.Type)))
		}
	}
	if spec.OS != nil {
		list = append(list, "OS "+string(spec.OS.Name))
	}
	if security := spec.SecurityContext; security != nil {
		addProfile(security.AppArmorProfile)
		for _, sysctl := range security.Sysctls {
			list = append(list, "sysctl "+sysctl.Name)
		}
		if policy := security.SupplementalGroupsPolicy; policy != nil {
			list = append(list, "supplementalGroupsPolicy "+string(*policy))
		}
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if security := containers[i].SecurityContext; security != nil {
				addProfile(security.AppArmorProfile)
			}
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// IsVolumeClaim reports whether a volume comes by a PersistentVolumeClaim.
func IsVolumeClaim(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }

// Requests is what Kubernetes would book. As there, a limit with no request is one.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	over := func(lists ...corev1.ResourceList) corev1.ResourceList {
		all := corev1.ResourceList{}
		for _, list := range lists {
			maps.Copy(all, list)
		}
		return all
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: slices.Clone(spec.Containers), InitContainers: slices.Clone(spec.InitContainers), Overhead: spec.Overhead}}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			containers[i].Resources.Requests = over(containers[i].Resources.Limits, containers[i].Resources.Requests)
		}
	}
	if whole := spec.Resources; whole != nil {
		containers := resourcehelper.AggregateContainerRequests(&pod, resourcehelper.PodResourcesOptions{})
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: over(whole.Limits, containers, whole.Requests)}
	}
	return resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
}

// hostPorts are those of the containers that run for the Pod's whole life.
func hostPorts(spec *corev1.PodSpec) (ports []HostPort) {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	for _, c := range append(sidecars, spec.Containers...) {
		for _, p := range c.Ports {
			port := HostPort{IP: p.HostIP, Protocol: p.Protocol, Port: p.HostPort}
			if spec.HostNetwork {
				port.Port = p.ContainerPort
			}
			if port.IP == "0.0.0.0" {
				port.IP = ""
			}
			if port.Protocol == "" {
				port.Protocol = corev1.ProtocolTCP
			}
			if port.Port > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// terms widens a term that it cannot honour to every namespace, which is the safe
// reading of a running Pod's anti-affinity.
func (n *Needs) terms(pod *corev1.Pod, terms []corev1.PodAffinityTerm) (out []PodTerm) {
	for _, t := range terms {
		term := PodTerm{Namespaces: t.Namespaces, Selector: t.LabelSelector.DeepCopy(), TopologyKey: t.TopologyKey}
		if s := t.NamespaceSelector; s != nil {
			term.Namespaces = nil
			if len(s.MatchLabels)+len(s.MatchExpressions) > 0 {
				n.Unsupported = "Muster cannot honour a namespaceSelector with labels in Pod affinity; list the namespaces"
			}
		} else if len(t.Namespaces) == 0 {
			term.Namespaces = []string{pod.Namespace}
		}
		// The API server does this as it creates a Pod; doing it twice changes nothing.
		for _, key := range sets.List(sets.New(t.MatchLabelKeys...).Insert(t.MismatchLabelKeys...)) {
			if value, ok := pod.Labels[key]; ok && term.Selector != nil {
				operator := metav1.LabelSelectorOpIn
				if slices.Contains(t.MismatchLabelKeys, key) {
					operator = metav1.LabelSelectorOpNotIn
				}
				term.Selector.MatchExpressions = append(term.Selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
		out = append(out, term)
	}
	return out
}
