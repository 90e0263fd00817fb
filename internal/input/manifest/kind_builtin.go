package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

func expandPod(s *source) {
	spec := decodeSpec[corev1.PodSpec](s)
	if s.Field("status").Present() { // the Pod was saved from a cluster, whose scheduler chose the node
		spec.NodeName = ""
	}
	s.podSets = append(s.podSets, &podSet{
		location: s.location,
		template: &corev1.PodTemplateSpec{ObjectMeta: s.meta, Spec: *spec},
		count:    1,
		identify: func(_ int, pod *corev1.Pod) { pod.Name = s.meta.Name },
	})
}

func expandJob(s *source) {
	spec := decodeSpec[batchv1.JobSpec](s)
	s.addJob(spec, s.meta.Annotations, s.ownerKey())
}

// expandCronJob turns the source into one of the Jobs that the CronJob would create.
func expandCronJob(s *source) {
	spec := decodeSpec[batchv1.CronJobSpec](s)
	cronJob := s.key()
	s.kind = "Job"
	s.body = s.sub("spec.jobTemplate")
	s.addJob(&spec.JobTemplate.Spec, spec.JobTemplate.Annotations, cronJob)
}

func (s *source) addJob(spec *batchv1.JobSpec, annotations map[string]string, parent workload.Key) {
	count := s.checkJobSize("spec", spec)
	indexLabel := ""
	if ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion {
		indexLabel = workload.CompletionIndexLabel
	}
	if spec.Scheduling != nil {
		checkScheduling(s.body.At("spec.scheduling"), "minCount")
	}
	spec.Suspend = nil
	job := s.addOwnObject(spec)
	job.SetAnnotations(annotations)
	s.noteDelegation(s.body, job, parent)
	pods := s.addReplicas(&spec.Template, count, indexLabel)
	pods.controller = &s.body
}

// checkJobSize checks the counts in the Job spec at a path, and returns how many Pods the Job runs at once.
func (s *source) checkJobSize(path string, spec *batchv1.JobSpec) int {
	parallelism := s.checkCount(path+".parallelism", spec.Parallelism, 0)
	if spec.Completions == nil {
		return parallelism
	}
	completions := s.checkCount(path+".completions", spec.Completions, 0)
	return min(parallelism, completions)
}

func expandDeployment(s *source) {
	spec := decodeSpec[appsv1.DeploymentSpec](s)
	replicas := s.checkCount("spec.replicas", spec.Replicas, 0)
	s.addReplicas(&spec.Template, replicas, "")
}

func expandReplicaSet(s *source) {
	spec := decodeSpec[appsv1.ReplicaSetSpec](s)
	replicas := s.checkCount("spec.replicas", spec.Replicas, 0)
	s.addReplicas(&spec.Template, replicas, "")
}

func expandStatefulSet(s *source) {
	spec := decodeSpec[appsv1.StatefulSetSpec](s)
	replicas := s.checkCount("spec.replicas", spec.Replicas, 0)
	pods := s.addReplicas(&spec.Template, replicas, workload.PodIndexLabel)
	if spec.PodManagementPolicy != appsv1.ParallelPodManagement {
		pods.delay = &creationDelay{
			at:           s.sub("spec.podManagementPolicy"),
			firstDelayed: 1,
			reason:       "a StatefulSet makes each Pod only once the last is ready",
			remedy:       "set podManagementPolicy: Parallel",
		}
	}
}

// addReplicas adds the Pods of the template at spec.template.
func (s *source) addReplicas(template *corev1.PodTemplateSpec, count int, indexLabel string) *podSet {
	return s.addPods(controlledPods{
		templatePath: "spec.template",
		template:     template,
		count:        count,
		namePrefix:   s.meta.Name,
		indexLabel:   indexLabel,
	})
}
