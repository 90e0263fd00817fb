package members

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/network"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// annotationJobSet has Armada's name.
const annotationJobSet = "armada_jobset_id"

// leaderPort is torchrun's default. A Pod has its own network, so any port would do.
const leaderPort = 29500

// PodBuilder makes the Pods of submitted gangs from their templates, in memory.
type PodBuilder struct {
	Config       *config.Config
	Settings     *config.Kubernetes
	Installation marks.Installation
}

// leader returns the address of rank 0. The address is known before any Pod exists, and is the same on every cluster.
func (b *PodBuilder) leader(r *gang.Record) gang.Leader {
	if len(r.Members) == 1 {
		return gang.Leader{Addr: "127.0.0.1", Port: leaderPort}
	}
	first := &r.Members[0]
	domain := b.Settings.Domain
	for _, other := range b.Config.Clusters {
		if other.Name == first.Cluster && other.Kubernetes != nil {
			domain = other.Kubernetes.Domain
		}
	}
	addr := fmt.Sprintf("%s.%s.svc.%s", network.LeaderService(r.ID), r.Roles[first.Role].Namespace, domain)
	return gang.Leader{Addr: addr, Port: leaderPort}
}

// build returns a member's Pod, unbound. priorityClass may be empty.
func (b *PodBuilder) build(a cluster.Attempt, m cluster.Member, priorityClass string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:        marks.CreatedPodName(a, m.Rank),
			Namespace:   m.Namespace,
			Labels:      withJobID(m.Template.Labels, m.JobID()),
			Annotations: withJobID(m.Template.Annotations, m.JobID()),
		},
		Spec: *m.Template.Spec.DeepCopy(),
	}
	maps.Copy(pod.Labels, b.Installation.Labels(a, m))
	maps.Copy(pod.Annotations, b.Installation.PodAnnotations(a, m))
	pod.Annotations[annotationJobSet] = cmp.Or(m.Role().JobSet, m.Record.JobSet)

	spec := &pod.Spec
	spec.SchedulerName = b.Config.SchedulerNames[0]
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.PriorityClassName = priorityClass
	// Admission fills in these two from the class.
	spec.Priority = nil
	spec.PreemptionPolicy = nil
	if m.TimeLimit > 0 {
		secondsRoundedUp := int64((m.TimeLimit + time.Second - 1) / time.Second)
		spec.ActiveDeadlineSeconds = &secondsRoundedUp
	}
	env := m.Env(b.leader(m.Record))
	prependEnv(spec.InitContainers, env)
	prependEnv(spec.Containers, env)
	return pod
}

// withJobID returns a copy of a template's labels or annotations, with the job id in place of its placeholder. It never returns nil.
func withJobID(template map[string]string, jobID string) map[string]string {
	filled := make(map[string]string, len(template))
	for key, value := range template {
		filled[key] = strings.ReplaceAll(value, model.JobIDPlaceholder, jobID)
	}
	return filled
}

// prependEnv puts variables before each container's own. It leaves out a variable that the container sets itself.
func prependEnv(containers []corev1.Container, env []corev1.EnvVar) {
	for i := range containers {
		own := containers[i].Env
		isOverridden := func(added corev1.EnvVar) bool {
			return slices.ContainsFunc(own, func(v corev1.EnvVar) bool { return v.Name == added.Name })
		}
		containers[i].Env = append(slices.DeleteFunc(slices.Clone(env), isOverridden), own...)
	}
}
