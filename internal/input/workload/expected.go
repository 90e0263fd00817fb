package workload

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// expectPods adds count members whose Pods the controller will create from the template only once other Pods are bound.
// Room is held for these members, because waiting for their Pods would be a deadlock. The path is that of the template,
// and labels are those that the controller will add. It returns the Pods that stand for the members.
func (b *builder) expectPods(path string, template *corev1.PodTemplateSpec, count int, labels map[string]string) []*corev1.Pod {
	if count <= 0 || count > b.Config.MaxGangSize {
		return nil
	}
	b.requireNativePool(path, "Pods that are made only once others run")
	if scheduler := template.Spec.SchedulerName; !b.isMusterScheduler(scheduler) {
		b.reportOtherScheduler(Finding{Path: path + ".spec.schedulerName"}, "the template at "+path, scheduler)
	}

	spec := withExtendedResourceTolerations(template.Spec)
	podLabels := b.sharedLabels()
	maps.Copy(podLabels, template.Labels)
	maps.Copy(podLabels, labels)
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: b.workload.Namespace, Labels: maps.Clone(podLabels)},
			Spec:       spec,
		}
	}
	b.pods.expected = append(b.pods.expected, pods...)
	return pods
}

// sharedLabels returns the workloadLabels of the first waiting Pod, in a new map.
func (b *builder) sharedLabels() map[string]string {
	shared := map[string]string{}
	if len(b.Waiting) == 0 {
		return shared
	}
	for _, key := range workloadLabels {
		if value, ok := b.Waiting[0].Labels[key]; ok {
			shared[key] = value
		}
	}
	return shared
}

// withExtendedResourceTolerations does what the ExtendedResourceToleration admission plugin will do to the real Pod:
// a Pod that requests a resource such as nvidia.com/gpu tolerates the taint of that name.
func withExtendedResourceTolerations(spec corev1.PodSpec) corev1.PodSpec {
	for _, name := range slices.Sorted(maps.Keys(model.Requests(&spec))) {
		toleration := corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		isExtended := strings.Contains(toleration.Key, "/")
		if isExtended && !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(slices.Clip(spec.Tolerations), toleration)
		}
	}
	return spec
}

// addExclusivePlacement does to an expected Pod what a webhook for exclusive placement will do to the real Pod. It sets the label
// key=value, and adds an anti-affinity to every Pod in the same topology domain that has another value for that label.
func addExclusivePlacement(pod *corev1.Pod, key, value, topologyKey string) {
	affinity := pod.Spec.Affinity.DeepCopy()
	if affinity == nil {
		affinity = new(corev1.Affinity)
	}
	if affinity.PodAntiAffinity == nil {
		affinity.PodAntiAffinity = new(corev1.PodAntiAffinity)
	}
	hasKey := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpExists}
	terms := &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{
		TopologyKey:       topologyKey,
		MismatchLabelKeys: []string{key},
		NamespaceSelector: new(metav1.LabelSelector),
		LabelSelector:     &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{hasKey}},
	})
	pod.Spec.Affinity = affinity
	pod.Labels[key] = value
}
