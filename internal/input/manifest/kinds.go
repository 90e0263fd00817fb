package manifest

import (
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// kinds has, by apiVersion and kind, what decodes an object and says which Pods its controller would make.
var kinds = map[string]func(*source){
	"v1 Pod":              pod,
	"batch/v1 Job":        job,
	"batch/v1 CronJob":    cronJob,
	"apps/v1 Deployment":  deployment,
	"apps/v1 ReplicaSet":  replicaSet,
	"apps/v1 StatefulSet": statefulSet,

	"leaderworkerset.x-k8s.io/v1 LeaderWorkerSet": leaderWorkerSet,
	"scheduling.x-k8s.io/v1alpha1 PodGroup":       podGroup,
	"scheduling.volcano.sh/v1beta1 PodGroup":      volcanoPodGroup,
	"batch.volcano.sh/v1alpha1 Job":               volcanoJob,
	"jobset.x-k8s.io/v1alpha2 JobSet":             jobSet,
	"kubeflow.org/v1 PyTorchJob":                  pyTorchJob,
	"kubeflow.org/v2beta1 MPIJob":                 mpiJob,
	"ray.io/v1 RayCluster":                        rayCluster,
	"ray.io/v1 RayJob":                            rayJob,

	"scheduling.k8s.io/v1beta1 PodGroup":           nativeGroup,
	"scheduling.k8s.io/v1alpha3 PodGroup":          nativeGroup,
	"scheduling.k8s.io/v1alpha2 PodGroup":          earlyGroup,
	"scheduling.k8s.io/v1alpha3 CompositePodGroup": compositeGroup,
	"scheduling.k8s.io/v1beta1 Workload":           templates,
	"scheduling.k8s.io/v1alpha3 Workload":          templates,
	"scheduling.k8s.io/v1alpha2 Workload":          func(s *source) { s.warnEarly() },
}

func decodeSpec[T any](s *source) *T {
	spec := new(T)
	s.body.Field("spec").Decode(spec, yamldoc.Lenient)
	return spec
}

// decodeKnown is for another project's type, of which T has only the fields that bear on the gang.
func decodeKnown[T any](at *yamldoc.Value) *T {
	known := new(T)
	at.Decode(known, yamldoc.Partial)
	return known
}

// items counts a list that must not be empty.
func (s *source) items(path, noun string) (n int) {
	list := s.body.At(path)
	for list.Index(n).Present() {
		n++
	}
	if n == 0 {
		list.Errorf("list at least one %s", noun)
	}
	return n
}

// count is a number of Pods, which is 1 if it is left out.
func (s *source) count(path string, n *int32, least int32) int {
	if n == nil {
		return 1
	} else if *n < least {
		s.body.At(path).Errorf("expected %d or more, but found %d", least, *n)
	}
	return int(max(*n, least))
}

// role adds Pods that the source controls, and that have these labels and their number in index.
func (s *source) role(path, name string, template *corev1.PodTemplateSpec, count int, labels map[string]string, index string) *batch {
	s.batches = append(s.batches, batch{place: s.body.at(path), template: template, count: count, finish: func(i int, pod *corev1.Pod) {
		pod.Name, pod.OwnerReferences = name+"-"+strconv.Itoa(i), controlledBy(s.apiVersion, s.kind, s.meta.Name, s.meta.UID)
		maps.Copy(pod.Labels, labels)
		if index != "" {
			pod.Labels[index] = strconv.Itoa(i)
		}
	}})
	return &s.batches[len(s.batches)-1]
}

// replicate adds Pods that differ only in their numbers.
func (s *source) replicate(template *corev1.PodTemplateSpec, count int, indexLabel string) {
	s.role("spec.template", s.meta.Name, template, count, nil, indexLabel)
}

func pod(s *source) {
	template := &corev1.PodTemplateSpec{ObjectMeta: s.meta, Spec: *decodeSpec[corev1.PodSpec](s)}
	if s.Field("status").Present() { // it was saved from a cluster, which chose the node
		template.Spec.NodeName = ""
	}
	s.batches = []batch{{place: s.place, template: template, count: 1, finish: func(_ int, pod *corev1.Pod) { pod.Name = s.meta.Name }}}
}

func job(s *source) { s.runJob(decodeSpec[batchv1.JobSpec](s)) }

func cronJob(s *source) {
	spec := decodeSpec[batchv1.CronJobSpec](s)
	s.kind, s.body = "Job", s.at("spec.jobTemplate")
	s.runJob(&spec.JobTemplate.Spec)
}

func (s *source) runJob(spec *batchv1.JobSpec) {
	count, indexLabel := s.atOnce("spec", spec), ""
	if spec.CompletionMode != nil && *spec.CompletionMode == batchv1.IndexedCompletion {
		indexLabel = workload.CompletionIndex
	}
	if spec.Scheduling != nil {
		checkScheduling(s.body.At("spec.scheduling"), "minCount")
	}
	spec.Suspend = nil
	s.hold(spec)
	s.replicate(&spec.Template, count, indexLabel)
}

// atOnce is how many Pods the Job whose spec is at a path runs at once.
func (s *source) atOnce(path string, spec *batchv1.JobSpec) int {
	count := s.count(path+".parallelism", spec.Parallelism, 0)
	if spec.Completions != nil {
		count = min(count, s.count(path+".completions", spec.Completions, 0))
	}
	return count
}

func deployment(s *source) {
	spec := decodeSpec[appsv1.DeploymentSpec](s)
	s.replicate(&spec.Template, s.count("spec.replicas", spec.Replicas, 0), "")
}

func replicaSet(s *source) {
	spec := decodeSpec[appsv1.ReplicaSetSpec](s)
	s.replicate(&spec.Template, s.count("spec.replicas", spec.Replicas, 0), "")
}

func statefulSet(s *source) {
	spec := decodeSpec[appsv1.StatefulSetSpec](s)
	s.replicate(&spec.Template, s.count("spec.replicas", spec.Replicas, 0), workload.PodIndex)
	if spec.PodManagementPolicy != appsv1.ParallelPodManagement {
		s.batches[0].delay = &delay{at: s.at("spec.podManagementPolicy"), from: 1,
			why: "a StatefulSet makes each Pod only once the last is ready", cure: "set podManagementPolicy: Parallel"}
	}
}
