// Package workload says which Pods make up a gang, and what that gang asks for.
// It has no I/O: the same code reads a cluster's objects and a file's.
//
// Each kind of workload is one file.
package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Key names a workload as its Pods do. One that is deleted and made again has the same key.
type Key struct{ APIVersion, Kind, Namespace, Name string }

// KeyOf is a workload's key.
func KeyOf(w events.Workload) Key { return Key{w.APIVersion, w.Kind, w.Namespace, w.Name} }

func (k Key) String() string { return k.APIVersion + "/" + k.Kind + "/" + k.Namespace + "/" + k.Name }

// Objects is a cluster's content, or a file's. Nothing that it returns may be changed.
type Objects interface {
	// Object returns nil if there is none. The resource is one of [Resources].
	Object(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured
	// Pods are those for which [Of] gives the key, whatever their scheduler or state.
	Pods(key Key) []*corev1.Pod
	// Held reports whether this installation bound the Pod, or created it.
	Held(pod *corev1.Pod) bool
	// Obstacle names a hard constraint that is not in the Pod itself, and that
	// Muster cannot honour, such as a volume's. It is empty if there is none.
	Obstacle(pod *corev1.Pod) string
}

// Resources are those, besides Pods, that a cluster must watch where it has them.
func Resources() []schema.GroupVersionResource { return nil }

// Of is the key of the workload that a Pod belongs to. It reads only the Pod's
// metadata, which is all that is kept of other schedulers' Pods, with schedulerName.
func Of(pod *corev1.Pod) Key { return Key{} }

// Concerning lists the keys of the workloads that a change to an object may affect.
func Concerning(object *unstructured.Unstructured) []Key { return nil }

// Reader reads one cluster's workloads.
type Reader struct {
	Config  *config.Config
	Cluster config.Cluster
	Objects Objects
}

// Identify is the workload that has the key now. Its UID is empty if the object
// that defines it does not exist.
func (r Reader) Identify(key Key) events.Workload { return events.Workload{} }

// Reading is how a workload stands.
type Reading struct {
	// Roster is withdrawn, with the cause, if the workload is gone, has been
	// replaced by another of its name, is suspended or has faults.
	Roster gang.Roster
	// Faults keep it from having a gang until they are mended.
	Faults []events.Fault
	// Waiting are its Pods that ask for Muster and are unbound, ungated and not being
	// deleted, even if the roster is withdrawn. Those of a successor are not among them.
	Waiting []*corev1.Pod
	// Subject is the object on which the gang's Events belong, if it exists.
	Subject *corev1.ObjectReference
}

// Read works out how a workload stands. For one with no UID, the roster's cause
// says what is missing.
func (r Reader) Read(w events.Workload) Reading { return Reading{} }

// Status is a merge patch for the status subresource of a workload's own object.
type Status struct {
	Resource schema.GroupVersionResource
	Patch    []byte
}

// Status is what the workload's object should say of its gang, which may have
// ended, or be the zero record. It is nil if the kind has no status that a
// scheduler keeps, or if the object says so already.
func (r Reader) Status(w events.Workload, g *gang.Record) *Status { return nil }
