package config

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Queue is a tenant. Each list says what the queue may use. An empty list allows everything,
// except for Namespaces; see [Queue.PodNamespaces].
type Queue struct {
	Name            string              `json:"name"`
	Weight          *float64            `json:"weight"`
	Limits          corev1.ResourceList `json:"limits"`
	Namespaces      []string            `json:"namespaces"`
	Pools           []string            `json:"pools"`
	PriorityClasses []string            `json:"priorityClasses"`
	Slurm           SlurmAccess         `json:"slurm"`
}

// Queue looks up a queue, and reports whether it exists. If the configuration lists no queue, every name is that of a queue.
func (r *Rules) Queue(name string) (Queue, bool) {
	if i := slices.IndexFunc(r.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return r.Queues[i], true
	}
	return Queue{Name: name}, len(r.Queues) == 0
}

// PodNamespaces returns the namespaces whose Pods may name a listed queue. A queue that lists no namespace
// has the namespace of its own name, or none if its name is not valid for a namespace.
func (q Queue) PodNamespaces() []string {
	if len(q.Namespaces) == 0 && isNamespaceName(q.Name) {
		return []string{q.Name}
	}
	return q.Namespaces
}

// SubmissionNamespaces returns the namespaces in which a listed queue's submissions may run. The first is the default.
func (q Queue) SubmissionNamespaces() []string {
	if len(q.Namespaces) > 0 {
		return q.Namespaces
	}
	return slices.Compact(append([]string{corev1.NamespaceDefault}, q.PodNamespaces()...))
}

// AllowsPodClass reports whether a queue may have a Pod of that class. A Pod with no class counts as a Pod
// of the default class, unless it would have a higher priority than that class or be harder to preempt.
func (r *Rules) AllowsPodClass(q Queue, class model.PriorityClass) bool {
	if len(q.PriorityClasses) == 0 {
		return true
	}
	if class.Name != "" {
		return slices.Contains(q.PriorityClasses, class.Name)
	}
	defaultClass, _ := r.Class(DefaultClass)
	if defaultClass.Preemptible || class.Value > defaultClass.Value {
		return false
	}
	return slices.Contains(q.PriorityClasses, DefaultClass)
}

func (c *Config) checkQueue(at *yamldoc.Value, queue Queue) {
	checkSlurmAccess(at.Field("slurm"), queue.Slurm)
	checkKeys(at.Field("limits"), queue.Limits)
	if queue.Weight != nil && *queue.Weight <= 0 {
		at.Field("weight").Errorf("must be more than zero")
	}
	checkNamespaces(at.Field("namespaces"), queue.Namespaces)
	for i, pool := range queue.Pools {
		c.checkPoolExists(at.Field("pools").Index(i), pool)
	}
	for i, class := range queue.PriorityClasses {
		if _, ok := c.Class(class); !ok {
			at.Field("priorityClasses").Index(i).Errorf("there is no priority class %q; add it to priorityClasses", class)
		}
	}
}
