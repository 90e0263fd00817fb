package jobfile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// This file checks a job file against what its queue may use: pools, priority classes and namespaces.

// checkQueue checks a field that may name the queue, and checks that the queue exists.
func (r *reader) checkQueue(at *yamldoc.Value) {
	named := at.Text()
	switch {
	case named != "" && !events.ValidName(named):
		at.Errorf("%q is not a valid queue name; %s", named, events.NameRule)
	case named != "" && named != r.queue.Name:
		at.Errorf("the file names the queue %s, but was submitted to %s; change one to match the other", named, r.queue.Name)
	case !r.queueExists:
		at.Errorf("there is no queue %s; use one that the configuration lists", r.queue.Name)
	}
}

// readPool defaults to the queue's first pool, or else to the default pool.
func (r *reader) readPool(at *yamldoc.Value) config.Pool {
	name := at.Text()
	if name == "" && len(r.queue.Pools) > 0 {
		name = r.queue.Pools[0]
	}
	name = cmp.Or(name, config.DefaultPool)
	if !r.rules.HasPool(name) {
		at.Errorf("there is no pool %q; use one that the configuration lists", name)
	}
	r.checkAllowed(at, "pool", name, r.queue.Pools)
	pool := r.rules.Pool(name)
	if pool.WorkloadsOnly {
		at.Errorf("pool %s takes no job files, since it has workloadsOnly, "+
			"which the Helm chart sets until its clusters list their namespaces; have them listed, or create a workload with kubectl", name)
	}
	return pool
}

func (r *reader) readPriorityClass(at *yamldoc.Value) model.PriorityClass {
	class, exists := r.rules.Class(cmp.Or(at.Text(), config.DefaultClass))
	if !exists {
		var names []string
		for _, known := range r.rules.PriorityClasses {
			names = append(names, known.Name)
		}
		at.Errorf("there is no priority class %q; use one of %s", class.Name, strings.Join(names, ", "))
	}
	r.checkAllowed(at, "priority class", class.Name, r.queue.PriorityClasses)
	return class
}

// readNamespace defaults to the queue's first namespace. If the configuration lists no queues, any namespace is allowed.
func (r *reader) readNamespace(at *yamldoc.Value) string {
	allowed := r.queue.SubmissionNamespaces()
	namespace := cmp.Or(at.Text(), allowed[0])
	config.CheckNamespace(at, namespace)
	if len(r.rules.Queues) > 0 && r.queueExists {
		r.checkAllowed(at, "namespace", namespace, allowed)
	}
	return namespace
}

// checkAllowed checks that a name is in one of the queue's lists. An empty list allows any name.
func (r *reader) checkAllowed(at *yamldoc.Value, noun, name string, allowed []string) {
	if len(allowed) > 0 && !slices.Contains(allowed, name) {
		at.Errorf("queue %s may not use the %s %q; use one of %s", r.queue.Name, noun, name, strings.Join(allowed, ", "))
	}
}
