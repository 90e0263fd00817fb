package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
)

// kinds are in the order of their claims on a Pod. The last takes any.
var kinds = []*kind{podGroupKind, volcanoKind, leaderWorkerSetKind, jobKind, podKind}

// kind is a sort of workload. The fields from advice on are optional.
type kind struct {
	apiVersion, name, resource string
	// claim is the name of the Pod's workload of this kind, or "".
	claim func(*corev1.Pod) string
	// read fills in the demand, and whatever else is the kind's own.
	read func(*reading)

	// advice says what to do about Pods whose workload does not exist.
	advice string
	// byPod marks a workload that goes by a Pod's name and UID, not by its object's.
	byPod bool
	// objectName and workloadNames go between workloads and their object, if their names differ.
	objectName    func(workload string) string
	workloadNames func(*unstructured.Unstructured) []string
	// owns tells a workload's Pods from those of others of its name. Without it,
	// they are all the newest one's.
	owns func(*reading, *corev1.Pod) bool
	// status is what the object should say of its gang.
	status func(*reading, *gang.Record) *Status
}

func kindOf(apiVersion, name string) *kind {
	for _, k := range kinds {
		if k.apiVersion == apiVersion && k.name == name {
			return k
		}
	}
	return nil
}

func (k *kind) groupVersionResource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.apiVersion, k.name).GroupVersion().WithResource(k.resource)
}

func (k *kind) object(objects Objects, key Key) *unstructured.Unstructured {
	if k.resource == "" {
		return nil
	} else if k.objectName != nil {
		key.Name = k.objectName(key.Name)
	}
	return objects.Object(k.groupVersionResource(), key.Namespace, key.Name)
}

// definer is what gives the workload that has the key now its UID, or nil.
func (k *kind) definer(objects Objects, key Key) metav1.Object {
	if k.byPod {
		for _, pod := range objects.Pods(key) {
			if pod.Name == key.Name {
				return pod
			}
		}
	} else if object := k.object(objects, key); object != nil {
		return object
	}
	return nil
}

// Resources are those, besides Pods, that a cluster must watch where it has them.
func Resources() (resources []schema.GroupVersionResource) {
	for _, k := range kinds {
		if k.resource != "" {
			resources = append(resources, k.groupVersionResource())
		}
	}
	return resources
}

// Of is the key of the workload that a Pod belongs to. It reads only the Pod's
// metadata, which is all that is kept of other schedulers' Pods, with schedulerName.
func Of(pod *corev1.Pod) Key {
	for _, k := range kinds {
		if name := k.claim(pod); name != "" {
			return Key{k.apiVersion, k.name, pod.Namespace, name}
		}
	}
	return Key{}
}

// KnownByName reports whether a workload's Pods give only its name, so that those of
// a successor can be mistaken for its own.
func KnownByName(w events.Workload) bool {
	k := kindOf(w.APIVersion, w.Kind)
	return k != nil && k.owns == nil && !k.byPod
}

// Concerning lists the keys of the workloads that a change to an object may affect.
func Concerning(object *unstructured.Unstructured) (keys []Key) {
	k := kindOf(object.GetAPIVersion(), object.GetKind())
	if k == nil {
		return nil
	}
	names := []string{object.GetName()}
	if k.workloadNames != nil {
		names = k.workloadNames(object)
	}
	for _, name := range names {
		keys = append(keys, Key{k.apiVersion, k.name, object.GetNamespace(), name})
	}
	return keys
}
