package workload

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// expect has room held for Pods that will come from the template at a path, once others
// are bound. Waiting for them instead would be a deadlock. It returns them.
func (s *reading) expect(path string, template *corev1.PodTemplateSpec, count int, labels map[string]string) []*corev1.Pod {
	if count <= 0 || count > s.Config.MaxGangSize {
		return nil
	}
	s.nativeOnly(Finding{Path: path}, "Pods that are made only once others run")
	if !s.ours(template.Spec.SchedulerName) {
		s.otherScheduler(Finding{Path: path + ".spec.schedulerName"}, "the template at "+path, template.Spec.SchedulerName)
	}
	first := len(s.expected)
	for range count {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.workload.Namespace, Labels: map[string]string{}}, Spec: template.Spec}
		maps.Copy(pod.Labels, template.Labels)
		maps.Copy(pod.Labels, labels)
		s.expected = append(s.expected, pod)
	}
	return s.expected[first:]
}

// standApart gives an expected Pod what a webhook for exclusive placement will give the
// real one: a key, and no share of its domain with Pods that have another.
func standApart(pod *corev1.Pod, key, value, topologyKey string) {
	affinity := pod.Spec.Affinity.DeepCopy()
	if affinity == nil {
		affinity = new(corev1.Affinity)
	}
	if affinity.PodAntiAffinity == nil {
		affinity.PodAntiAffinity = new(corev1.PodAntiAffinity)
	}
	terms := &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{
		TopologyKey: topologyKey, MismatchLabelKeys: []string{key}, NamespaceSelector: new(metav1.LabelSelector),
		LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpExists}}},
	})
	pod.Labels[key], pod.Spec.Affinity = value, affinity
}
