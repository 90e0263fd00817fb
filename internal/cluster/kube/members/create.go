package members

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/network"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Creator creates the Pods of submitted gangs, unbound, with their Services and Ingresses.
type Creator struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
	Pods         *PodBuilder
	Services     *network.Services
	Cluster      config.Cluster
}

// createAll creates the needed members before the extras, so that an extra never takes the last of a quota.
// It returns the Pods by rank.
func (c *Creator) createAll(ctx context.Context, a cluster.Attempt, members []cluster.Member) ([]*corev1.Pod, error) {
	// Muster's priority classes are its own, so a Pod names its class only if the cluster has a class of that name too.
	priorityClass := members[0].Record.Class.Name
	exists, err := c.API.HasPriorityClass(ctx, priorityClass)
	if err != nil {
		return nil, err
	}
	if !exists {
		priorityClass = ""
	}
	pods := make([]*corev1.Pod, len(members[0].Record.Members))
	create := func(m cluster.Member) (err error) {
		pods[m.Rank], err = c.create(ctx, a, m, priorityClass)
		return err
	}
	needed := filter(members, func(m cluster.Member) bool { return !m.Extra })
	if err := c.API.ForEachMember(ctx, needed, create); err != nil {
		return nil, err
	}
	extras := filter(members, func(m cluster.Member) bool { return m.Extra })
	if err := c.API.ForEachMember(ctx, extras, create); err != nil {
		return nil, err
	}
	return pods, nil
}

func (c *Creator) create(ctx context.Context, a cluster.Attempt, m cluster.Member, priorityClass string) (*corev1.Pod, error) {
	if settings := c.Cluster.Kubernetes; !settings.Covers(m.Namespace) {
		return nil, api.Permanentf("cluster %s does not list the namespace %s; use one of %q", c.Cluster.Name, m.Namespace, settings.Namespaces)
	}
	pod, err := c.findOrCreatePod(ctx, c.Pods.build(a, m, priorityClass))
	if err != nil {
		return nil, err
	}
	if !c.Installation.IsMemberOf(a, pod) {
		return nil, api.Permanentf("a Pod named %s/%s exists already", pod.Namespace, pod.Name)
	}
	return pod, c.Services.Create(ctx, a, m, pod)
}

// findOrCreatePod returns the Pod that has the wanted name. A repeated creation may fail on a quota before
// it fails on the name, so the Pod is looked for before the call, and again after any error.
func (c *Creator) findOrCreatePod(ctx context.Context, wanted *corev1.Pod) (*corev1.Pod, error) {
	if pod := c.Cache.Pods.Get(wanted.Namespace, wanted.Name); pod != nil {
		return pod, nil
	}
	var created *corev1.Pod
	createErr := c.API.RetryIfDenied(ctx, func() (err error) {
		created, err = c.API.CreatePod(ctx, wanted)
		return err
	})
	if createErr == nil {
		return created, nil
	}
	existing, _ := c.API.GetPod(ctx, wanted.Namespace, wanted.Name) // If this fails too, createErr is the more useful error.
	if existing == nil {
		return nil, createErr
	}
	return existing, nil
}
