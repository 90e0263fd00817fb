package workload

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// workloadLabels are those that a controller gives all of a workload's Pods, and that their affinities may select by.
var workloadLabels = []string{
	SetName, GroupIndex, leaderWorkerPrefix + "group-key", jobSetPrefix + "jobset-name", jobSetPrefix + "jobset-uid",
	"training.kubeflow.org/job-name", "training.kubeflow.org/operator-name",
}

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
	first, spec, inherited := len(s.expected), template.Spec, map[string]string{}
	// Where nodes are tainted with the name of a device, admission lets the Pods that ask for it in.
	for _, name := range slices.Sorted(maps.Keys(model.Requests(&spec))) {
		toleration := corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		if strings.Contains(toleration.Key, "/") && !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(slices.Clip(spec.Tolerations), toleration)
		}
	}
	for i := 0; i < len(workloadLabels) && len(s.Waiting) > 0; i++ {
		if value, ok := s.Waiting[0].Labels[workloadLabels[i]]; ok {
			inherited[workloadLabels[i]] = value
		}
	}
	for range count {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.workload.Namespace, Labels: maps.Clone(inherited)}, Spec: spec}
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
