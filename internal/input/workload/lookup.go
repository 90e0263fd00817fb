package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// kindOf looks a kind up in the table. It returns nil for a kind that is not there.
func kindOf(apiVersion, name string) *kind {
	for _, k := range kinds {
		if k.matches(apiVersion, name) {
			return k
		}
	}
	return nil
}

func kindOfKey(key Key) *kind { return kindOf(key.APIVersion, key.Kind) }

func kindOfObject(o *unstructured.Unstructured) *kind { return kindOf(o.GetAPIVersion(), o.GetKind()) }

func (k *kind) matches(apiVersion, name string) bool {
	return k.name == name && (k.apiVersion == apiVersion || slices.Contains(k.olderAPIVersions, apiVersion))
}

func (k *kind) key(namespace, name string) Key {
	return Key{APIVersion: k.apiVersion, Kind: k.name, Namespace: namespace, Name: name}
}

// object returns the object that defines the workload with the key, or nil.
func (k *kind) object(objects Objects, key Key) *unstructured.Unstructured {
	if k.resource == "" {
		return nil
	}
	name := key.Name
	if k.objectName != nil {
		name = k.objectName(name)
	}
	return objects.Object(k.key(key.Namespace, name))
}

func (k *kind) resourceIn(apiVersion string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(apiVersion, k.name).GroupVersion().WithResource(k.resource)
}

// Kind is a kind of object that a cluster must watch, if its API server has the kind.
type Kind struct {
	APIVersion, Name string
	// Resources are the kind's versions, with the preferred version first.
	Resources []schema.GroupVersionResource
}

// Kinds returns the kinds of object, besides Pods, that make up a cluster's workloads.
func Kinds(settings *config.Kubernetes) []Kind {
	return watchedKinds(func(k *kind) bool { return k.podLink != linkNone && (k.enabled == nil || k.enabled(settings)) })
}

// GroupOwnerKinds returns the kinds that are no workloads, but say whether a PodGroup that has no Pods yet is Muster's.
// Wherever an object must be of one of the [Kinds], it may be of one of these.
func GroupOwnerKinds() []Kind {
	return watchedKinds(func(k *kind) bool { return k.podLink == linkNone })
}

func watchedKinds(include func(*kind) bool) []Kind {
	var watched []Kind
	for _, k := range kinds {
		if k.resource == "" || !include(k) {
			continue
		}
		resources := []schema.GroupVersionResource{k.resourceIn(k.apiVersion)}
		for _, version := range k.olderAPIVersions {
			resources = append(resources, k.resourceIn(version))
		}
		watched = append(watched, Kind{APIVersion: k.apiVersion, Name: k.name, Resources: resources})
	}
	return watched
}

// ResourceOf returns the API resource of an object, which must be of one of the [Kinds].
func ResourceOf(o *unstructured.Unstructured) schema.GroupVersionResource {
	return kindOfObject(o).resourceIn(o.GetAPIVersion())
}

// KeyOfObject returns the key of an object, which must be of one of the [Kinds].
func KeyOfObject(o *unstructured.Unstructured) Key {
	return kindOfObject(o).key(o.GetNamespace(), o.GetName())
}

// IsLonePod reports whether the key is that of a Pod that is a gang of one.
func (k Key) IsLonePod() bool { return kindOfKey(k) == podKind }

// IsPodGroup reports whether the key is that of a group, which sets a minimum over the Pods of any controllers.
func (k Key) IsPodGroup() bool {
	entry := kindOfKey(k)
	return entry != nil && entry.podLink == linkByGroupName
}

// HasFixedUID reports whether every workload that ever has the key has the same UID, because no object stands for it.
func (k Key) HasFixedUID() bool {
	entry := kindOfKey(k)
	return entry != nil && entry.podLink == linkByNameAlone
}

// KnownByName reports whether a workload's Pods give only its name. The Pods of a later workload
// of the same name can then be mistaken for its own.
func KnownByName(w events.Workload) bool { return KeyOf(w).IsPodGroup() }
