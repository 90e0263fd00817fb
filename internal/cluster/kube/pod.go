package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Armada's names.
const (
	labelJobID       = "armada_job_id"
	labelRunID       = "armada_job_run_id"
	labelQueue       = "armada_queue_id"
	labelPodNumber   = "armada_pod_number"
	annotationJobSet = "armada_jobset_id"
)

// leaderPort is torchrun's default. A Pod has its own network, so any would do.
const leaderPort = 29500

// leader is known before any Pod exists, and is the same on every cluster.
func (c *Cluster) leader(r *gang.Record) gang.Leader {
	if len(r.Members) == 1 {
		return gang.Leader{Addr: "127.0.0.1", Port: leaderPort}
	}
	first, domain := &r.Members[0], c.settings.Domain
	for _, other := range c.config.Clusters {
		if other.Name == first.Cluster && other.Kubernetes != nil {
			domain = other.Kubernetes.Domain
		}
	}
	return gang.Leader{Addr: leaderService(r.ID) + "." + r.Roles[first.Role].Namespace + ".svc." + domain, Port: leaderPort}
}

// runID tells a member's attempts apart.
func runID(a cluster.Attempt, m cluster.Member) string {
	return strings.ToLower(ids.Event(m.JobID(), a.Number))
}

// labels are on everything that is made for a member.
func (c *Cluster) labels(a cluster.Attempt, m cluster.Member) map[string]string {
	return map[string]string{
		labelInstallation: c.installation, labelGang: a.ID, labelJobID: m.JobID(), labelRunID: runID(a, m), labelPodNumber: "0",
		labelQueue: strings.TrimRight(a.Queue, "_-"), // a label's value may not end in those
	}
}

// newPod is the member's Pod, unbound. Muster's priority classes are its own, so the
// Pod names one only if the cluster has it too.
func (c *Cluster) newPod(a cluster.Attempt, m cluster.Member, class string) *corev1.Pod {
	filled := func(template, ours map[string]string) map[string]string {
		all := make(map[string]string, len(template)+len(ours))
		for key, value := range template {
			all[key] = strings.ReplaceAll(value, model.JobIDPlaceholder, m.JobID())
		}
		maps.Copy(all, ours)
		return all
	}
	pod := &corev1.Pod{Spec: *m.Template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Name: podName(a, m.Rank), Namespace: m.Namespace,
		Labels: filled(m.Template.Labels, c.labels(a, m)), Annotations: filled(m.Template.Annotations, c.marks(a, m)),
	}}
	pod.Annotations[annotationJobSet] = cmp.Or(m.Role().JobSet, m.Record.JobSet)

	spec := &pod.Spec
	spec.SchedulerName, spec.RestartPolicy = c.config.SchedulerNames[0], corev1.RestartPolicyNever
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class, nil, nil // admission fills these in
	if m.TimeLimit > 0 {
		spec.ActiveDeadlineSeconds = new(int64((m.TimeLimit + time.Second - 1) / time.Second))
	}
	env := m.Env(c.leader(m.Record))
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			own := containers[i].Env
			containers[i].Env = append(slices.DeleteFunc(slices.Clone(env), func(ours corev1.EnvVar) bool {
				return slices.ContainsFunc(own, func(v corev1.EnvVar) bool { return v.Name == ours.Name })
			}), own...)
		}
	}
	return pod
}
