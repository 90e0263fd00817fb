package manifest

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/workload"
	"github.com/muster-scheduler/muster/internal/yamldoc"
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
}

func decodeSpec[T any](s *source) *T {
	spec := new(T)
	s.body.Field("spec").Decode(spec, yamldoc.Lenient)
	return spec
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

// replicate adds Pods that differ only in their numbers.
func (s *source) replicate(template *corev1.PodTemplateSpec, count int, indexLabel string) {
	s.batches = append(s.batches, batch{place: s.body.at("spec.template"), template: template, count: count, finish: func(i int, pod *corev1.Pod) {
		pod.Name = s.meta.Name + "-" + strconv.Itoa(i)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: s.apiVersion, Kind: s.kind, Name: s.meta.Name, UID: s.meta.UID, Controller: new(true)}}
		if indexLabel != "" {
			pod.Labels[indexLabel] = strconv.Itoa(i)
		}
	}})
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
	count, indexLabel := s.count("spec.parallelism", spec.Parallelism, 0), ""
	if spec.Completions != nil {
		count = min(count, s.count("spec.completions", spec.Completions, 0))
	}
	if spec.CompletionMode != nil && *spec.CompletionMode == batchv1.IndexedCompletion {
		indexLabel = workload.CompletionIndex
	}
	if spec.Scheduling != nil {
		s.body.At("spec.scheduling").Warnf("Muster does not read this; the Pods that a Job runs at once are one gang")
	}
	spec.Suspend = nil
	s.hold(spec)
	s.replicate(&spec.Template, count, indexLabel)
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

type leaderWorkerSetSpec struct {
	Replicas        *int32      `json:"replicas"`
	StartupPolicy   string      `json:"startupPolicy"`
	RolloutStrategy yamldoc.Any `json:"rolloutStrategy"`
	NetworkConfig   yamldoc.Any `json:"networkConfig"`
	Group           struct {
		Size            *int32                  `json:"size"`
		Leader          *corev1.PodTemplateSpec `json:"leaderTemplate"`
		Worker          corev1.PodTemplateSpec  `json:"workerTemplate"`
		RestartPolicy   string                  `json:"restartPolicy"`
		SubGroupPolicy  yamldoc.Any             `json:"subGroupPolicy"`
		Claims          yamldoc.Any             `json:"volumeClaimTemplates"`
		ClaimsRetention yamldoc.Any             `json:"persistentVolumeClaimRetentionPolicy"`
	} `json:"leaderWorkerTemplate"`
}

func leaderWorkerSet(s *source) {
	spec := decodeSpec[leaderWorkerSetSpec](s)
	groups, size := s.count("spec.replicas", spec.Replicas, 0), s.count("spec.leaderWorkerTemplate.size", spec.Group.Size, 1)
	seat := func(pod *corev1.Pod, group, worker int) {
		if pod.Name = fmt.Sprintf("%s-%d", s.meta.Name, group); worker > 0 {
			pod.Name += "-" + strconv.Itoa(worker)
		}
		pod.Labels[workload.SetName], pod.Labels[workload.GroupIndex], pod.Labels[workload.WorkerIndex] = s.meta.Name, strconv.Itoa(group), strconv.Itoa(worker)
	}
	workers := batch{place: s.at("spec.leaderWorkerTemplate.workerTemplate"), template: &spec.Group.Worker, count: groups * (size - 1),
		finish: func(i int, pod *corev1.Pod) { seat(pod, i/(size-1), 1+i%(size-1)) }}
	leaders := batch{place: workers.place, template: cmp.Or(spec.Group.Leader, workers.template), count: groups,
		finish: func(i int, pod *corev1.Pod) { seat(pod, i, 0) }}
	if spec.Group.Leader != nil {
		leaders.place = s.at("spec.leaderWorkerTemplate.leaderTemplate")
	}
	if spec.StartupPolicy == "LeaderReady" {
		workers.delay = &delay{at: s.at("spec.startupPolicy"), why: "LeaderReady makes no worker until the leader runs", cure: "use LeaderCreated"}
	}
	s.hold(spec)
	s.batches = []batch{leaders, workers}
}

type podGroupSpec struct {
	MinMember         *int32              `json:"minMember"`
	MinResources      corev1.ResourceList `json:"minResources"`
	ScheduleTimeout   int32               `json:"scheduleTimeoutSeconds"`
	SchedulingTimeout int32               `json:"schedulingTimeoutSeconds"`
}

func podGroup(s *source) {
	spec := decodeSpec[podGroupSpec](s)
	s.count("spec.minMember", spec.MinMember, 1)
	if spec.SchedulingTimeout != 0 {
		s.At("spec.schedulingTimeoutSeconds").Warnf("the CRD lacks this field, so the API server refuses or drops it; write scheduleTimeoutSeconds")
	}
	s.hold(spec)
}

type volcanoSpec struct {
	MinMember       *int32              `json:"minMember"`
	MinResources    corev1.ResourceList `json:"minResources"`
	MinTaskMember   map[string]int32    `json:"minTaskMember"`
	Queue           string              `json:"queue"`
	PriorityClass   string              `json:"priorityClassName"`
	SubGroupPolicy  []yamldoc.Any       `json:"subGroupPolicy"`
	NetworkTopology *struct {
		Mode     string `json:"mode"`
		Tier     int32  `json:"highestTierAllowed"`
		TierName string `json:"highestTierName"`
	} `json:"networkTopology"`
}

func volcanoPodGroup(s *source) {
	spec := decodeSpec[volcanoSpec](s)
	s.count("spec.minMember", spec.MinMember, 0)
	if spec.PriorityClass != "" {
		s.At("spec.priorityClassName").Warnf("this is ignored; a gang has the priority of its Pods")
	}
	s.hold(spec)
}
