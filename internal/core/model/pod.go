package model

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// NeedsOf works out what a Pod asks of its node, whether or not the API server has filled in its defaults.
func NeedsOf(pod *corev1.Pod) Needs {
	spec := &pod.Spec
	needs := Needs{
		Requests:         ResourcesOf(Requests(spec)),
		NodeSelector:     spec.NodeSelector,
		Tolerations:      spec.Tolerations,
		HostPorts:        hostPorts(spec),
		Spread:           hardSpreads(pod),
		Features:         kubeletFeatures(spec),
		DeclaredFeatures: declaredFeatures(spec),
		Claims:           HasClaims(pod),
	}
	if spec.Affinity != nil {
		needs.setAffinities(pod)
	}
	return needs
}

// setAffinities takes the required terms of a Pod's affinities. The preferred terms are ignored.
func (n *Needs) setAffinities(pod *corev1.Pod) {
	affinity := pod.Spec.Affinity
	var affine, antiAffine []corev1.PodAffinityTerm
	if affinity.NodeAffinity != nil {
		n.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAffinity != nil {
		affine = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAntiAffinity != nil {
		antiAffine = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, term := range affine {
		n.Affinity = append(n.Affinity, podTerm(pod, term))
	}
	for _, term := range antiAffine {
		n.AntiAffinity = append(n.AntiAffinity, podTerm(pod, term))
	}
	if slices.ContainsFunc(slices.Concat(affine, antiAffine), selectsNamespacesByLabel) {
		n.Unsupported = "Muster cannot honour a namespaceSelector with labels in Pod affinity; list the namespaces"
	}
}

func selectsNamespacesByLabel(term corev1.PodAffinityTerm) bool {
	selector := term.NamespaceSelector
	return selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0
}

// podTerm converts one of a Pod's terms. Any namespaceSelector is taken to select every
// namespace, which is the safe reading of the anti-affinity of a Pod that already runs.
func podTerm(pod *corev1.Pod, term corev1.PodAffinityTerm) PodTerm {
	namespaces := term.Namespaces
	switch {
	case term.NamespaceSelector != nil:
		namespaces = nil
	case len(namespaces) == 0:
		namespaces = []string{pod.Namespace}
	}
	return PodTerm{Namespaces: namespaces, Selector: selectorWithLabelKeys(pod, term), TopologyKey: term.TopologyKey}
}

// selectorWithLabelKeys merges matchLabelKeys and mismatchLabelKeys into a copy of the term's selector.
// The API server does the same as it creates a Pod, and doing it twice changes nothing.
func selectorWithLabelKeys(pod *corev1.Pod, term corev1.PodAffinityTerm) *metav1.LabelSelector {
	if term.LabelSelector == nil {
		return nil
	}
	selector := term.LabelSelector.DeepCopy()
	keys := sets.New(term.MatchLabelKeys...).Insert(term.MismatchLabelKeys...)
	for _, key := range sets.List(keys) {
		value, labelled := pod.Labels[key]
		if !labelled {
			continue
		}
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}}
		if slices.Contains(term.MismatchLabelKeys, key) {
			requirement.Operator = metav1.LabelSelectorOpNotIn
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

// hardSpreads returns the Pod's topology spread constraints with DoNotSchedule.
func hardSpreads(pod *corev1.Pod) []Spread {
	var spreads []Spread
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.ScheduleAnyway {
			continue
		}
		term := corev1.PodAffinityTerm{LabelSelector: c.LabelSelector, TopologyKey: c.TopologyKey, MatchLabelKeys: c.MatchLabelKeys}
		spreads = append(spreads, Spread{
			PodTerm:        podTerm(pod, term),
			MaxSkew:        int(c.MaxSkew),
			MinDomains:     int(ptr.Deref(c.MinDomains, 0)),
			IgnoreAffinity: ptr.Deref(c.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore,
			HonourTaints:   ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor,
		})
	}
	return spreads
}

// kubeletFeatures returns a Pod's [Needs.Features], sorted.
func kubeletFeatures(spec *corev1.PodSpec) []string {
	var features []string
	addAppArmor := func(profile *corev1.AppArmorProfile) {
		if profile != nil {
			features = append(features, "AppArmor "+ptr.Deref(profile.LocalhostProfile, string(profile.Type)))
		}
	}
	if spec.OS != nil {
		features = append(features, "OS "+string(spec.OS.Name))
	}
	if security := spec.SecurityContext; security != nil {
		addAppArmor(security.AppArmorProfile)
		for _, sysctl := range security.Sysctls {
			features = append(features, "sysctl "+sysctl.Name)
		}
		if policy := security.SupplementalGroupsPolicy; policy != nil {
			features = append(features, "supplementalGroupsPolicy "+string(*policy))
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if security := container.SecurityContext; security != nil {
			addAppArmor(security.AppArmorProfile)
		}
	}
	slices.Sort(features)
	return slices.Compact(features)
}

// featuresVersion is the release of the library that infers features. It leaves out any that all kubelets of that time have.
var featuresVersion = version.MajorMinor(1, 37)

// declaredFeatures returns a Pod's [Needs.DeclaredFeatures].
func declaredFeatures(spec *corev1.PodSpec) []string {
	framework := nodedeclaredfeatures.DefaultFramework
	// These two fail only without a version, or for the features of another framework.
	needed, _ := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: spec}, featuresVersion)
	if needed.IsEmpty() {
		return nil
	}
	names, _ := framework.Unmap(needed)
	return names
}

// Requests is what Kubernetes would book for a Pod. As in Kubernetes, a limit with no request counts as the request.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers:     withDefaultRequests(spec.Containers),
		InitContainers: withDefaultRequests(spec.InitContainers),
		Overhead:       spec.Overhead,
	}}
	if podLevel := spec.Resources; podLevel != nil {
		ofContainers := resourcehelper.AggregateContainerRequests(&pod, resourcehelper.PodResourcesOptions{})
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: merge(podLevel.Limits, ofContainers, podLevel.Requests)}
	}
	return resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
}

func withDefaultRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		resources := &containers[i].Resources
		resources.Requests = merge(resources.Limits, resources.Requests)
	}
	return containers
}

// merge returns a new list, in which each of the lists overrides those before it.
func merge(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(merged, list)
	}
	return merged
}

// IsSidecar reports whether an init container runs on beside the Pod's main containers.
func IsSidecar(initContainer corev1.Container) bool {
	return ptr.Deref(initContainer.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// LastingContainers returns those that run for the Pod's whole life: its sidecars, and then its main containers.
func LastingContainers(spec *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return !IsSidecar(c) })
	return append(sidecars, spec.Containers...)
}

func hostPorts(spec *corev1.PodSpec) []HostPort {
	var ports []HostPort
	for _, container := range LastingContainers(spec) {
		for _, declared := range container.Ports {
			if port := hostPort(declared, spec.HostNetwork); port.Port > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// hostPort fills in the API server's defaults. The Port is 0 if the container takes none of the node's.
func hostPort(declared corev1.ContainerPort, hostNetwork bool) HostPort {
	port := HostPort{IP: declared.HostIP, Protocol: cmp.Or(declared.Protocol, corev1.ProtocolTCP), Port: declared.HostPort}
	if hostNetwork {
		port.Port = declared.ContainerPort
	}
	if port.IP == "0.0.0.0" {
		port.IP = ""
	}
	return port
}
