package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// kinds are in the order of their claims on a Pod. The last takes any.
var kinds []*kind

func init() { // their readings look kinds up, so the list cannot be its own initial value
	kinds = []*kind{
		podGroupKind, volcanoKind, nativeGroupKind, compositeKind, leaderWorkerSetKind,
		jobSetKind, pyTorchJobKind, mpiJobKind, rayJobKind, rayClusterKind, jobKind, podKind,
	}
}

// kind is a sort of workload. The fields from earlier on are optional.
type kind struct {
	apiVersion, name, resource string
	// read fills in the demand, and whatever else is the kind's own.
	read func(*reading)

	// earlier are other versions, with the same fields, that a cluster may have instead.
	earlier []string
	// claim is the name of the Pod's workload of this kind, or "".
	claim func(*corev1.Pod) string
	// advice says what to do about Pods whose workload does not exist.
	advice string
	// byOwner marks a kind that is the controller of its Pods, and of its parts.
	byOwner bool
	// byPod marks a workload that goes by a Pod's name and UID, not by its object's.
	byPod bool
	// endsWithAllocation marks a kind that, as under SUNK, does not outlive its Slurm job.
	endsWithAllocation bool
	// objectName and workloadNames go between workloads and their object, if their names differ.
	objectName    func(workload string) string
	workloadNames func(*unstructured.Unstructured) []string
	// owns tells a workload's Pods from those of others of its name. Without it or
	// byOwner, they are all the newest one's.
	owns func(*reading, *corev1.Pod) bool
	// partOf lists the kinds, by name, that take over the Pods of an object which they control.
	partOf []string
	// disowns reports whether one of an object's parts keeps its Pods after all.
	disowns func(whole, part *unstructured.Unstructured) bool
	// loose reports whether an object makes no gang of its Pods.
	loose func(*unstructured.Unstructured) bool
	// status is what one of the workload's objects should say of its gang.
	status func(*reading, *unstructured.Unstructured, *gang.Record) *Status
}

func kindOf(apiVersion, name string) *kind {
	for _, k := range kinds {
		if k.is(apiVersion, name) {
			return k
		}
	}
	return nil
}

func kindOfObject(o *unstructured.Unstructured) *kind { return kindOf(o.GetAPIVersion(), o.GetKind()) }

func (k *kind) is(apiVersion, name string) bool {
	return k.name == name && (k.apiVersion == apiVersion || slices.Contains(k.earlier, apiVersion))
}

func (k *kind) key(namespace, name string) Key { return Key{k.apiVersion, k.name, namespace, name} }

func (k *kind) object(objects Objects, key Key) *unstructured.Unstructured {
	if k.resource == "" {
		return nil
	} else if k.objectName != nil {
		key.Name = k.objectName(key.Name)
	}
	return objects.Object(k.key(key.Namespace, key.Name))
}

// definer is what gives the workload that has the key now its UID, or nil.
func (r Reader) definer(k *kind, key Key) metav1.Object {
	if k.byPod {
		if pod := r.Objects.Pod(key.Namespace, key.Name); pod != nil && r.Workload(pod) == key {
			return pod
		}
	} else if object := k.object(r.Objects, key); object != nil {
		return object
	}
	return nil
}

// Kind is a kind of object that a cluster must watch, if it has it.
type Kind struct {
	APIVersion, Name string
	// Resources are its versions, the best first.
	Resources []schema.GroupVersionResource
}

// Kinds are those that bear on a cluster's workloads, besides Pods.
func Kinds(settings *config.Kubernetes) (list []Kind) {
	for _, k := range kinds {
		if k.resource == "" || k == compositeKind && !settings.CompositePodGroups {
			continue
		}
		watched := Kind{APIVersion: k.apiVersion, Name: k.name}
		for _, version := range append([]string{k.apiVersion}, k.earlier...) {
			watched.Resources = append(watched.Resources, k.resourceIn(version))
		}
		list = append(list, watched)
	}
	return list
}

func (k *kind) resourceIn(apiVersion string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(apiVersion, k.name).GroupVersion().WithResource(k.resource)
}

// ResourceOf is that of an object of one of the [Kinds].
func ResourceOf(o *unstructured.Unstructured) schema.GroupVersionResource {
	return kindOfObject(o).resourceIn(o.GetAPIVersion())
}

// KeyOfObject is that of an object of one of the [Kinds].
func KeyOfObject(o *unstructured.Unstructured) Key {
	return kindOfObject(o).key(o.GetNamespace(), o.GetName())
}

// Of is the key of the object that a Pod names, or the Pod's own.
func Of(pod *corev1.Pod) Key {
	owner := controller(pod)
	for _, k := range kinds {
		if k.byOwner && k.is(owner.APIVersion, owner.Kind) {
			return k.key(pod.Namespace, owner.Name)
		} else if k.claim == nil {
			continue
		} else if name := k.claim(pod); name != "" {
			return k.key(pod.Namespace, name)
		}
	}
	return Key{}
}

// KnownByName reports whether a workload's Pods give only its name, so that those of
// a successor can be mistaken for its own.
func KnownByName(w events.Workload) bool {
	k := kindOf(w.APIVersion, w.Kind)
	return k != nil && !k.byOwner && !k.byPod
}
