package cache

import (
	"cmp"
	"context"

	toolscache "k8s.io/client-go/tools/cache"
)

// Watcher adds an event handler to an informer, and returns the function that removes it. Pass it to [Watch].
type Watcher func() (stop func(), err error)

// Watch runs the watchers until ctx ends. It always returns an error.
func Watch(ctx context.Context, watchers ...Watcher) error {
	for _, start := range watchers {
		stop, err := start()
		if err != nil {
			return err
		}
		defer stop()
	}
	<-ctx.Done()
	return ctx.Err()
}

// OnStart calls started once, when the watchers that come before it in the call of [Watch] have begun.
func OnStart(started func()) Watcher {
	return func() (func(), error) {
		started()
		return func() {}, nil
	}
}

// OnChange calls changed for each object that exists, and then for each change.
// For a new object, before is nil. For a deleted object, after is nil.
func (i *Informer[T]) OnChange(changed func(before, after T)) Watcher {
	var none T
	handler := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(after any) { changed(none, after.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(item any) {
			if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
				item = tombstone.Obj
			}
			if before, ok := item.(T); ok {
				changed(before, none)
			}
		},
	}
	return func() (func(), error) {
		registration, err := i.shared.AddEventHandler(handler)
		return func() { _ = i.shared.RemoveEventHandler(registration) }, err
	}
}

// OnEachVersion is like OnChange, but calls changed with the object as it was, and again with the object as it is. It never passes nil.
func (i *Informer[T]) OnEachVersion(changed func(T)) Watcher {
	var none T
	return i.OnChange(func(before, after T) {
		if before != none {
			changed(before)
		}
		if after != none {
			changed(after)
		}
	})
}

// OnChangeInNamespace is like OnChange, but passes only the object's namespace, which is "" for a resource that has none.
func (i *Informer[T]) OnChangeInNamespace(changed func(namespace string)) Watcher {
	return i.OnChange(func(before, after T) { changed(cmp.Or(after, before).GetNamespace()) })
}
