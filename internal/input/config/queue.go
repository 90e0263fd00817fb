package config

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// PodNamespaces are those whose Pods may name a listed queue. One that lists none has
// its namesake, or nothing if its name is not that of a namespace.
func (q Queue) PodNamespaces() []string {
	if len(q.Namespaces) > 0 || len(validation.IsDNS1123Label(q.Name)) > 0 {
		return q.Namespaces
	}
	return []string{q.Name}
}

// SubmissionNamespaces are those in which a listed queue's submissions may run. The first is the default.
func (q Queue) SubmissionNamespaces() []string {
	if len(q.Namespaces) > 0 {
		return q.Namespaces
	}
	return slices.Compact(append([]string{corev1.NamespaceDefault}, q.PodNamespaces()...))
}

// AllowsPodClass reports whether a queue may have a Pod of that class. A Pod with no class
// counts as one of the default class, unless it would rank higher or be harder to preempt.
func (r *Rules) AllowsPodClass(q Queue, class model.PriorityClass) bool {
	if len(q.PriorityClasses) == 0 {
		return true
	}
	if class.Name == "" {
		standIn, _ := r.Class(DefaultClass)
		if standIn.Preemptible || standIn.Value < class.Value {
			return false
		}
	}
	return slices.Contains(q.PriorityClasses, cmp.Or(class.Name, DefaultClass))
}
