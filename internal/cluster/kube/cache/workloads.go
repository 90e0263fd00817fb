package cache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

const workloadsByParent = "parent"

// workloadInformer follows the first of a kind's versions that the cluster has.
func workloadInformer(client dynamic.Interface, kind workload.Kind) *Informer[*unstructured.Unstructured] {
	var served dynamic.ResourceInterface // The probe sets this before the informer starts.
	source := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return served.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return served.Watch(ctx, options)
		},
	}
	informer := newInformer(source, resource[*unstructured.Unstructured]{
		name:    kind.Resources[0].GroupResource().String(),
		indexes: indexes[*unstructured.Unstructured]{workloadsByParent: parentKey},
	})
	informer.probe = func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, api.CallTimeout)
		defer cancel()
		for _, version := range kind.Resources {
			served = client.Resource(version)
			_, err = served.List(ctx, metav1.ListOptions{Limit: 1})
			if !apierrors.IsNotFound(err) {
				break
			}
		}
		return err
	}
	return informer
}

func parentKey(object *unstructured.Unstructured) string {
	if parent := workload.Parent(object); parent != (workload.Key{}) {
		return parent.String()
	}
	return ""
}

// WorkloadObject returns an object of one of the [workload.Kinds], or nil.
func (c *Cache) WorkloadObject(key workload.Key) *unstructured.Unstructured {
	informer := c.workloads[metav1.TypeMeta{APIVersion: key.APIVersion, Kind: key.Kind}]
	if informer == nil {
		return nil
	}
	return informer.Get(key.Namespace, key.Name)
}

// WorkloadParts returns the objects whose [workload.Parent] is the key.
func (c *Cache) WorkloadParts(key workload.Key) []*unstructured.Unstructured {
	parent := key.String()
	var parts []*unstructured.Unstructured
	for _, informer := range c.workloads {
		parts = append(parts, informer.byIndex(workloadsByParent, parent)...)
	}
	return parts
}

// OnWorkloadChange returns [Informer.OnChange] of every kind of workload.
func (c *Cache) OnWorkloadChange(changed func(before, after *unstructured.Unstructured)) []Watcher {
	var watchers []Watcher
	for _, informer := range c.workloads {
		watchers = append(watchers, informer.OnChange(changed))
	}
	return watchers
}

// PodGroupOf returns the Pod's scheduling.k8s.io PodGroup, or nil.
func (c *Cache) PodGroupOf(pod *corev1.Pod) *schedulingv1beta1.PodGroup {
	reference := pod.Spec.SchedulingGroup
	if reference == nil || reference.PodGroupName == nil {
		return nil
	}
	object := c.WorkloadObject(workload.NativeGroupKey(pod.Namespace, *reference.PodGroupName))
	if object == nil {
		return nil
	}
	group := new(schedulingv1beta1.PodGroup)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, group); err != nil {
		return nil
	}
	return group
}
