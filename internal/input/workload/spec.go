package workload

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// maxLabels bounds the labels that a gang's record and its final event carry.
const maxLabels = 16

// defaultSpec is the spec of a workload with no waiting Pod.
func (s *reading) defaultSpec() model.Spec {
	w := s.workload
	spec := model.Spec{
		Workload: &w, Queue: w.Namespace, Name: w.Name, JobSet: w.Name, Pool: s.Cluster.Pool,
		OnMemberFailure: model.Continue, OnPreemption: model.Fail,
		AssemblyTimeout: s.Config.AssemblyTimeout, StartTimeout: s.Config.StartTimeout,
	}
	if s.object != nil {
		spec.Labels = few(s.object.GetLabels())
	} else if s.current() {
		spec.Labels = few(s.definer.GetLabels())
	}
	return spec
}

func few(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return nil
	}
	kept := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(labels))[:min(len(labels), maxLabels)] {
		kept[key] = labels[key]
	}
	return kept
}

// readSpec completes the spec from the waiting Pods, and checks it.
func (s *reading) readSpec() {
	spec, size := &s.Roster.Spec, s.Roster.Min
	spec.Queue = cmp.Or(s.queue, spec.Queue)
	if k := s.Cluster.Kubernetes; k != nil && !k.Covers(s.workload.Namespace) {
		s.fault(Finding{Path: "metadata.namespace"}, "Muster does not work in the namespace %s of cluster %s; use one that its configuration lists",
			s.workload.Namespace, s.Cluster.Name)
	}
	if len(s.Waiting) > 0 {
		size = max(size, len(s.Waiting)+len(s.bound))
		s.readAnnotations()
		s.requireTopology()
		s.readPriority()
	}
	if size > s.Config.MaxGangSize {
		s.fault(Finding{Path: cmp.Or(s.MinPath, "spec")}, "the gang has %d members, and maxGangSize is %d; use fewer", size, s.Config.MaxGangSize)
	}
}

// readAnnotations stops at the first Pod with faults, since the rest of its template would repeat them.
func (s *reading) readAnnotations() {
	spec, leader := &s.Roster.Spec, s.Waiting[0]
	for i, pod := range s.Waiting {
		if i > 0 && jobfile.Alike(s.Waiting[i-1], pod, s.pool) {
			continue
		}
		if key := jobfile.Disagreement(leader, pod); key != "" {
			s.fault(Finding{Pod: pod, Path: annotationPath(key)}, "this is %q here, but %q on Pod %s; give every Pod of the gang the same",
				pod.Annotations[key], leader.Annotations[key], leader.Name)
			return
		}
		read := s.readPod(pod)
		for _, f := range findings(pod, read) {
			s.fault(f, "%s", f.Message)
		}
		if len(read.Errors) > 0 {
			return
		} else if i > 0 {
			if why := jobfile.Mismatch(read.Spec.Placeholder, spec.Placeholder, "Pod "+leader.Name); why != "" {
				s.fault(Finding{Pod: pod, Path: "spec"}, "%s", why)
				return
			}
			continue
		}
		for _, f := range read.Warnings {
			s.Findings = append(s.Findings, Finding{Code: Ignored, Pod: pod, Path: f.Path, Message: f.Message})
		}
		spec.Queue, spec.Topology, spec.Placeholder = read.Spec.Queue, read.Spec.Topology, read.Spec.Placeholder
		spec.OnMemberFailure, spec.OnPreemption, spec.MaxRestarts = read.Spec.OnMemberFailure, read.Spec.OnPreemption, read.Spec.MaxRestarts
	}
}

// findings are a Pod's faults.
func findings(pod *corev1.Pod, read jobfile.PodSettings) (list []Finding) {
	for _, f := range read.Errors {
		code := Invalid
		if slices.Contains(read.Pinned, f) {
			code = PinnedCPU
		}
		list = append(list, Finding{Code: code, Pod: pod, Path: f.Path, Message: f.Message})
	}
	return list
}

func (s *reading) readPriority() {
	spec := &s.Roster.Spec
	for i, pod := range s.Waiting {
		if class := s.classOf(pod); i == 0 || class.Value > spec.Class.Value {
			spec.Class = class
		}
		if ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
			spec.Preempts = model.PreemptNone
		}
		spec.LongRunning = spec.LongRunning || !s.finite && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	}
}

func (s *reading) classOf(pod *corev1.Pod) model.PriorityClass {
	if s.class != (model.PriorityClass{}) {
		return s.class
	}
	configured, _ := s.Config.Class(pod.Spec.PriorityClassName)
	return model.PriorityClass{Name: pod.Spec.PriorityClassName, Value: ptr.Deref(pod.Spec.Priority, 0), Preemptible: configured.Preemptible}
}

func (s *reading) readPod(pod *corev1.Pod) jobfile.PodSettings {
	return jobfile.ReadPod(pod, jobfile.Workload{
		Min: s.Roster.Min, Queue: s.queue, GangQueue: s.GangQueue, Pool: s.Cluster.Pool, Class: s.class.Name, Priority: s.class.Value,
	}, &s.Config.Rules)
}
