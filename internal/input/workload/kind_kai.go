package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// KAIMinimumAnnotation is the annotation in which a workload gives KAI its minimum.
const KAIMinimumAnnotation = "kai.scheduler/batch-min-member"

// kaiGroupKind makes one gang of the Pods of a controller that has no kind of its own here, such as a Deployment,
// if they have KAI's annotation.
var kaiGroupKind = &kind{
	apiVersion:  "v1",
	name:        "KAIPodGroup",
	podLink:     linkByNameAlone,
	read:        readKAIGroup,
	nameFromPod: kaiGroupName,
}

// kaiGroupName is the name of the Pod's controller, or of its Deployment. If each
// ReplicaSet were a gang, a rollout would wait for Pods that it never makes at once.
func kaiGroupName(pod *corev1.Pod) string {
	if _, annotated := pod.Annotations[KAIMinimumAnnotation]; !annotated {
		return ""
	}
	name := controllerOf(pod).Name
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
		return strings.TrimSuffix(name, "-"+hash)
	}
	return name
}

func readKAIGroup(b *builder) {
	b.readGroupMinimum(b.minimumInPods(KAIMinimumAnnotation), annotationPath(KAIMinimumAnnotation))
}

// kaiMinimum returns the minimum that KAI's annotation gives, or 0. It looks in the annotations of an object, and then
// in those of its Pod template, if there is one. The path is that of the object in the workload, with a final dot, or "".
func (b *builder) kaiMinimum(path string, object, template map[string]string) int {
	if value, annotated := object[KAIMinimumAnnotation]; annotated {
		return b.parseMinimum(Finding{Path: path + annotationPath(KAIMinimumAnnotation)}, value)
	}
	if value, annotated := template[KAIMinimumAnnotation]; annotated {
		return b.parseMinimum(Finding{Path: path + "spec.template." + annotationPath(KAIMinimumAnnotation)}, value)
	}
	return 0
}
