package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// crdPoll is how often a resource that the cluster lacks is asked for again.
const crdPoll = 5 * time.Second

// object is a pointer to an API type.
type object interface {
	comparable
	runtime.Object
	metav1.Object
}

// informer is one resource's cache.
type informer[T object] struct {
	cache.SharedIndexInformer
	resource string
	// served is set for a resource that the cluster may lack.
	served func(context.Context) error
	// absent and failure are the last answers to that, and to a list.
	absent  atomic.Bool
	failure atomic.Pointer[error]
}

// An index gives an object's value in it, or "".
type indexes[T object] map[string]func(T) string

func newInformer[T object](resource string, source cache.ListerWatcher, example T, trim func(T), by indexes[T]) *informer[T] {
	indexers := cache.Indexers{}
	for name, index := range by {
		indexers[name] = func(o any) ([]string, error) {
			if value := index(o.(T)); value != "" {
				return []string{value}, nil
			}
			return nil, nil
		}
	}
	i := &informer[T]{SharedIndexInformer: cache.NewSharedIndexInformer(source, example, 0, indexers), resource: resource}
	// These fail only once an informer has started.
	_ = i.SetTransform(func(o any) (any, error) {
		if typed, ok := o.(T); ok {
			typed.SetManagedFields(nil)
			if trim != nil {
				trim(typed)
			}
		}
		return o, nil
	})
	_ = i.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) { i.failure.Store(&err) })
	return i
}

func builtIn[T object](group rest.Interface, resource, labelSelector string, example T, trim func(T), by indexes[T]) *informer[T] {
	source := cache.NewFilteredListWatchFromClient(group, resource, metav1.NamespaceAll, func(o *metav1.ListOptions) { o.LabelSelector = labelSelector })
	return newInformer(resource, source, example, trim, by)
}

// optional is builtIn, for a resource that the cluster may lack.
func optional[T object](group rest.Interface, resource string, example T) *informer[T] {
	i := builtIn(group, resource, "", example, nil, nil)
	i.served = func(ctx context.Context) error {
		return do(ctx, group.Get().Resource(resource).Param("limit", "1")).Error()
	}
	return i
}

// custom follows the first of a kind's versions that the cluster has.
func (c *client) custom(kind workload.Kind) *informer[*unstructured.Unstructured] {
	var api dynamic.ResourceInterface // set before the informer starts
	i := newInformer(kind.Resources[0].GroupResource().String(), &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return api.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return api.Watch(ctx, o) },
	}, new(unstructured.Unstructured), nil, indexes[*unstructured.Unstructured]{byParent: func(o *unstructured.Unstructured) string {
		if parent := workload.Parent(o); parent != (workload.Key{}) {
			return parent.String()
		}
		return ""
	}})
	i.served = func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		for _, version := range kind.Resources {
			api = c.dynamic.Resource(version)
			_, err = api.List(ctx, metav1.ListOptions{Limit: 1})
			if !apierrors.IsNotFound(err) {
				break
			}
		}
		return err
	}
	return i
}

// run waits for a resource to be installed, since an informer would back off for
// up to a minute, and never count as filled.
func (i *informer[T]) run(ctx context.Context) {
	for i.served != nil {
		err := i.served(ctx)
		if err == nil {
			break
		}
		i.failure.Store(&err)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			if !i.absent.Swap(true) && apierrors.IsForbidden(err) {
				klog.FromContext(ctx).Error(err, "going on without a resource", "resource", i.resource)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(crdPoll):
		}
	}
	i.RunWithContext(ctx)
}

// filled returns nil once the cache holds what the cluster does, and errFilling
// while it is on its way.
func (i *informer[T]) filled() error {
	if i.HasSynced() || i.absent.Load() {
		return nil
	} else if err := i.failure.Load(); err != nil && apierrors.IsForbidden(*err) {
		return fmt.Errorf("read %s: %w", i.resource, *err)
	}
	return fmt.Errorf("%w its %s", errFilling, i.resource)
}

var errFilling = errors.New("still reading")

// Get returns nil if the cache has no such object.
func (i *informer[T]) Get(namespace, name string) T {
	item, _, _ := i.GetIndexer().GetByKey(cache.NewObjectName(namespace, name).String()) // a map has no error to give
	typed, _ := item.(T)
	return typed
}

// All are in no order.
func (i *informer[T]) All() []T { return typed[T](i.GetIndexer().List()) }

func (i *informer[T]) by(index, value string) []T {
	items, _ := i.GetIndexer().ByIndex(index, value) // the indexes are fixed
	return typed[T](items)
}

func typed[T any](items []any) []T {
	list := make([]T, len(items))
	for n, item := range items {
		list[n] = item.(T)
	}
	return list
}

// watcher follows an informer until the function that it returns is called.
type watcher func() (stop func(), err error)

// on calls changed for each object that there is, and for each change. The old
// object is nil for a new one, and the other for one that is gone.
func (i *informer[T]) on(changed func(old, now T)) watcher {
	var none T
	return func() (func(), error) {
		registration, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(now any) { changed(none, now.(T)) },
			UpdateFunc: func(old, now any) { changed(old.(T), now.(T)) },
			DeleteFunc: func(old any) {
				if missed, ok := old.(cache.DeletedFinalStateUnknown); ok {
					old = missed.Obj
				}
				if old, ok := old.(T); ok {
					changed(old, none)
				}
			},
		})
		return func() { _ = i.RemoveEventHandler(registration) }, err
	}
}

// onEach calls changed with the object before a change, and after it.
func (i *informer[T]) onEach(changed func(T)) watcher {
	var none T
	return i.on(func(old, now T) {
		for _, o := range []T{old, now} {
			if o != none {
				changed(o)
			}
		}
	})
}

// follow runs watchers until ctx ends.
func follow(ctx context.Context, watchers ...watcher) error {
	for _, w := range watchers {
		stop, err := w()
		if err != nil {
			return err
		}
		defer stop()
	}
	<-ctx.Done()
	return ctx.Err()
}

// trimPod drops the bulk of a Pod, which has no bearing on where it may run.
func trimPod(pod *corev1.Pod) {
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
			if security := c.SecurityContext; security != nil && security.AppArmorProfile != nil {
				containers[i].SecurityContext = &corev1.SecurityContext{AppArmorProfile: security.AppArmorProfile}
			}
		}
	}
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return !model.IsVolumeClaim(v) })
}
