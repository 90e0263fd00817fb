package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
)

// probePoll is how often Muster asks again for a resource that the cluster lacks.
const probePoll = 5 * time.Second

var errSyncing = errors.New("still reading")

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Informer is the cache of one resource.
type Informer[T Object] struct {
	shared   toolscache.SharedIndexInformer
	resource string
	// probe is set for a resource that the cluster may lack. It returns nil if the resource can be listed.
	probe func(context.Context) error
	// unavailable is set once a probe has found the resource missing or forbidden.
	unavailable atomic.Bool
	rights      rights
	// lastError is the error of the last probe, list or watch that failed.
	lastError atomic.Pointer[error]
}

// resource describes what an informer follows. Only the name is required.
type resource[T Object] struct {
	name          string
	labelSelector string
	// transform may change each object before it is stored.
	transform func(T)
	indexes   indexes[T]
	// multiIndexes are indexes in which an object may have several keys.
	multiIndexes map[string]func(T) []string
}

// indexes has a function for each index. The function returns an object's key in the index, or "" to leave the object out.
type indexes[T Object] map[string]func(T) string

func (r resource[T]) indexers() toolscache.Indexers {
	indexers := toolscache.Indexers{}
	for name, keysOf := range r.multiIndexes {
		indexers[name] = func(object any) ([]string, error) { return keysOf(object.(T)), nil }
	}
	for name, keyOf := range r.indexes {
		indexers[name] = func(object any) ([]string, error) {
			if key := keyOf(object.(T)); key != "" {
				return []string{key}, nil
			}
			return nil, nil
		}
	}
	return indexers
}

func newInformer[T Object](source toolscache.ListerWatcher, r resource[T]) *Informer[T] {
	// client-go needs an empty object of the informer's type.
	example := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	i := &Informer[T]{
		shared:   toolscache.NewSharedIndexInformer(source, example, 0, r.indexers()),
		resource: r.name,
	}
	// These two setters fail only on an informer that has started.
	_ = i.shared.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			object.SetManagedFields(nil)
			if r.transform != nil {
				r.transform(object)
			}
		}
		return item, nil
	})
	_ = i.shared.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *toolscache.Reflector, err error) {
		i.lastError.Store(&err)
	})
	return i
}

// builtIn returns the informer of a resource that every cluster has.
func builtIn[T Object](group rest.Interface, r resource[T]) *Informer[T] {
	filter := func(options *metav1.ListOptions) { options.LabelSelector = r.labelSelector }
	return newInformer(toolscache.NewFilteredListWatchFromClient(group, r.name, metav1.NamespaceAll, filter), r)
}

// optional returns the informer of a built-in resource that a cluster may lack, or may not let Muster read.
func optional[T Object](group rest.Interface, r resource[T]) *Informer[T] {
	i := builtIn(group, r)
	i.resource = group.APIVersion().WithResource(r.name).GroupResource().String()
	i.probe = func(ctx context.Context) error { return api.Probe(ctx, group, r.name) }
	return i
}

// run starts the informer only once its resource is installed. An informer of a missing
// resource would back off for up to a minute, and would never count as synced.
func (i *Informer[T]) run(ctx context.Context) {
	if i.probe != nil {
		if err := retryUntilSuccess(ctx, probePoll, i.probeAndRecord); err != nil {
			return
		}
	}
	if i.rights.missing.Load() {
		go i.noteRightsOnceSynced(ctx)
	}
	i.shared.RunWithContext(ctx)
}

func (i *Informer[T]) probeAndRecord(ctx context.Context) error {
	err := i.probe(ctx)
	if err == nil {
		return nil
	}
	i.lastError.Store(&err)
	forbidden := apierrors.IsForbidden(err)
	if !forbidden && !apierrors.IsNotFound(err) {
		return err
	}
	changed := i.rights.setMissing(forbidden)
	if changed && forbidden {
		klog.FromContext(ctx).Error(err, "going on without a resource; grant list and watch on it", "resource", i.resource)
	}
	i.unavailable.Store(true)
	return err
}

// checkSynced returns nil once the informer has read the whole resource, and errSyncing while it is still reading.
func (i *Informer[T]) checkSynced() error {
	if i.shared.HasSynced() || i.unavailable.Load() {
		return nil
	}
	if err := i.lastError.Load(); err != nil && apierrors.IsForbidden(*err) {
		return fmt.Errorf("read %s: %w", i.resource, *err)
	}
	return fmt.Errorf("%w its %s", errSyncing, i.resource)
}

// Get returns nil if the cache has no such object. The namespace is "" for a resource that has none.
func (i *Informer[T]) Get(namespace, name string) T {
	item, _, _ := i.shared.GetIndexer().GetByKey(toolscache.NewObjectName(namespace, name).String()) // A lookup in memory cannot fail.
	object, _ := item.(T)
	return object
}

// All returns every object, in no order.
func (i *Informer[T]) All() []T { return castAll[T](i.shared.GetIndexer().List()) }

func (i *Informer[T]) byIndex(index, key string) []T {
	items, _ := i.shared.GetIndexer().ByIndex(index, key) // This fails only for an index that does not exist.
	return castAll[T](items)
}

func (i *Informer[T]) indexKeys(index string) []string {
	return i.shared.GetIndexer().ListIndexFuncValues(index)
}

func castAll[T any](items []any) []T {
	objects := make([]T, len(items))
	for n, item := range items {
		objects[n] = item.(T)
	}
	return objects
}

// SortedByName returns a copy of the objects, in the order of their namespaces and then their names.
func SortedByName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}
