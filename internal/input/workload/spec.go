package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
)

// maxLabels bounds the number of labels that a gang's record and its final event carry.
const maxLabels = 16

// defaultSpec returns the spec of a workload that has no waiting Pod.
func (b *builder) defaultSpec() model.Spec {
	w := b.workload
	spec := model.Spec{
		Workload:        &w,
		Queue:           w.Namespace,
		Name:            w.Name,
		JobSet:          w.Name,
		Pool:            b.Cluster.Pool,
		OnMemberFailure: model.Continue,
		OnPreemption:    model.Fail,
		AssemblyTimeout: b.Config.AssemblyTimeout,
		StartTimeout:    b.Config.StartTimeout,
	}
	if b.object != nil {
		spec.Labels = truncateLabels(b.object.GetLabels())
	} else if b.isCurrent() {
		spec.Labels = truncateLabels(b.keyHolder.GetLabels())
	}
	return spec
}

// truncateLabels returns the first maxLabels labels, in the order of their keys.
func truncateLabels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return nil
	}
	keys := slices.Sorted(maps.Keys(labels))
	kept := map[string]string{}
	for _, key := range keys[:min(len(keys), maxLabels)] {
		kept[key] = labels[key]
	}
	return kept
}

// readSpec completes the spec from the waiting Pods, and checks it.
func (b *builder) readSpec() {
	b.Roster.Spec.Queue = cmp.Or(b.policy.queue, b.Roster.Spec.Queue)
	if settings := b.Cluster.Kubernetes; settings != nil && !settings.Covers(b.workload.Namespace) {
		b.addFault(Finding{Path: "metadata.namespace"},
			"Muster does not work in the namespace %s of cluster %s; use one that its configuration lists",
			b.workload.Namespace, b.Cluster.Name)
	}
	size := b.Roster.Min
	if len(b.Waiting) > 0 {
		size = max(size, len(b.Waiting)+len(b.pods.bound))
		b.readAnnotations()
		b.applyRequiredTopology()
		b.readPreemptionSettings()
	}
	if size > b.Config.MaxGangSize {
		b.addFault(Finding{Path: cmp.Or(b.MinPath, "spec")},
			"the gang has %d members, and maxGangSize is %d; use fewer", size, b.Config.MaxGangSize)
	}
}

// readAnnotations takes the gang's settings from the first waiting Pod, and checks that the other Pods agree.
// It stops at the first Pod with faults, because the other Pods from the same template would repeat them.
func (b *builder) readAnnotations() {
	leader := b.Waiting[0]
	settings := b.podSettings(leader)
	if faults := podFaults(leader, settings); len(faults) > 0 {
		b.addFaults(faults)
		return
	}
	for _, warning := range settings.Warnings {
		b.addFinding(Finding{Code: Ignored, Pod: leader, Path: warning.Path, Message: warning.Message})
	}
	spec := &b.Roster.Spec
	spec.Queue = settings.Spec.Queue
	spec.Submitter = settings.Spec.Submitter
	spec.Topology = settings.Spec.Topology
	spec.Placeholder = settings.Spec.Placeholder
	spec.OnMemberFailure = settings.Spec.OnMemberFailure
	spec.OnPreemption = settings.Spec.OnPreemption
	spec.MaxRestarts = settings.Spec.MaxRestarts

	for i := 1; i < len(b.Waiting); i++ {
		if jobfile.Alike(b.Waiting[i-1], b.Waiting[i], b.pool) {
			continue
		}
		if faults := b.followerFaults(b.Waiting[i], leader); len(faults) > 0 {
			b.addFaults(faults)
			return
		}
	}
}

// followerFaults returns the faults of a Pod that is not the first: its own, or a difference from the leader.
func (b *builder) followerFaults(pod, leader *corev1.Pod) []Finding {
	if key := jobfile.Disagreement(leader, pod); key != "" {
		message := fmt.Sprintf("this is %q here, but %q on Pod %s; give every Pod of the gang the same",
			pod.Annotations[key], leader.Annotations[key], leader.Name)
		return []Finding{{Pod: pod, Path: annotationPath(key), Message: message}}
	}
	settings := b.podSettings(pod)
	if faults := podFaults(pod, settings); len(faults) > 0 {
		return faults
	}
	if why := jobfile.Mismatch(settings.Spec.Placeholder, b.Roster.Spec.Placeholder, "Pod "+leader.Name); why != "" {
		return []Finding{{Pod: pod, Path: "spec", Message: why}}
	}
	return nil
}

// podSettings reads and checks what one Pod asks for, by the rules that apply to job files.
func (b *builder) podSettings(pod *corev1.Pod) jobfile.PodSettings {
	w := jobfile.Workload{
		Min:       b.Roster.Min,
		Queue:     b.policy.queue,
		GangQueue: b.GangQueue,
		Pool:      b.Cluster.Pool,
		Class:     b.policy.class.Name,
		Priority:  b.policy.class.Value,
	}
	return jobfile.ReadPod(pod, w, &b.Config.Rules)
}

// podFaults converts the errors in a Pod's settings to findings.
func podFaults(pod *corev1.Pod, settings jobfile.PodSettings) []Finding {
	var faults []Finding
	for _, fault := range settings.Errors {
		code := Invalid
		if slices.Contains(settings.Pinned, fault) {
			code = PinnedCPU
		}
		faults = append(faults, Finding{Code: code, Pod: pod, Path: fault.Path, Message: fault.Message})
	}
	return faults
}

// readPreemptionSettings gives the gang the highest priority class among its waiting Pods. One Pod is
// enough to keep the gang from preempting, or to mark the gang as long-running.
func (b *builder) readPreemptionSettings() {
	spec := &b.Roster.Spec
	for i, pod := range b.Waiting {
		if class := b.classOf(pod); i == 0 || class.Value > spec.Class.Value {
			spec.Class = class
		}
		if ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
			spec.Preempts = model.PreemptNone
		}
		if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !b.policy.runsToCompletion {
			spec.LongRunning = true
		}
	}
}

func (b *builder) classOf(pod *corev1.Pod) model.PriorityClass {
	if b.policy.class != (model.PriorityClass{}) {
		return b.policy.class
	}
	configured, _ := b.Config.Class(pod.Spec.PriorityClassName)
	return model.PriorityClass{
		Name:        pod.Spec.PriorityClassName,
		Value:       ptr.Deref(pod.Spec.Priority, 0),
		Preemptible: configured.Preemptible,
	}
}
