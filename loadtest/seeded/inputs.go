package seeded

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

// This file says in the engine's terms what a plan says in the judge's.

const clusterName = "mixed"

func resourcesOf(amounts judge.Resources) model.Resources {
	resources := model.Resources{}
	for name, amount := range map[string]int64{"cpu": amounts[judge.CPU] * 1000, "memory": amounts[judge.Memory] << 30, "nvidia.com/gpu": amounts[judge.GPU]} {
		if amount > 0 {
			resources[name] = amount
		}
	}
	return resources
}

func (p *plan) settings() model.PoolSettings {
	settings := model.PoolSettings{Hierarchy: []string{rackLabel}, Queues: map[string]model.QueueSettings{}}
	for name, q := range p.queues {
		settings.Queues[name] = model.QueueSettings{Weight: q.Weight, Limits: resourcesOf(q.Limits)}
	}
	return settings
}

func (p *plan) modelNodes() (nodes []model.Node) {
	for _, n := range p.nodes {
		node := model.Node{Name: n.Name, Ready: true, Labels: n.Labels, Allocatable: resourcesOf(n.Has)}
		for _, key := range n.Taints {
			node.Taints = append(node.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (r *request) spec(name string) model.Spec {
	spec := model.Spec{
		Queue: r.queue, Name: name, Size: r.Size, Priority: r.Priority, Topology: model.Topology{Required: r.Within},
		Class:           model.PriorityClass{Value: r.Class.Value, Preemptible: r.Class.Preemptible},
		OnMemberFailure: model.Continue, OnPreemption: model.Fail, AssemblyTimeout: time.Hour, StartTimeout: time.Hour,
	}
	if r.requeue {
		spec.OnPreemption = model.Requeue
	}
	if r.isSweep() {
		spec.Size, spec.Workload = 0, &events.Workload{Cluster: clusterName, Kind: "Job", Name: name}
	}
	return spec
}

func (r *request) isSweep() bool { return r.completions > 0 }

func (r *request) role() model.Role {
	role := model.Role{Name: "worker", TimeLimit: r.TimeLimit, Needs: model.Needs{Requests: resourcesOf(r.Member)}}
	if r.isSweep() {
		role.Class = model.PriorityClass{Value: r.Class.Value, Preemptible: r.Class.Preemptible}
	} else {
		role.Min, role.Count = r.min, r.Size
	}
	for _, key := range r.Tolerates {
		role.Needs.Tolerations = append(role.Needs.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	switch models := r.Selector[modelLabel]; {
	case len(models) == 1:
		role.Needs.NodeSelector = map[string]string{modelLabel: models[0]}
	case len(models) > 1:
		role.Needs.NodeAffinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: modelLabel, Operator: corev1.NodeSelectorOpIn, Values: models}},
		}}}
	}
	return role
}
