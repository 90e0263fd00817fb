package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Key names a workload in the way that its Pods do. A workload that is deleted and created again keeps its key.
type Key struct{ APIVersion, Kind, Namespace, Name string }

// KeyOf returns a workload's key.
func KeyOf(w events.Workload) Key {
	return Key{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
}

func (k Key) String() string { return k.APIVersion + "/" + k.Kind + "/" + k.Namespace + "/" + k.Name }

// IsZero reports whether the key names nothing.
func (k Key) IsZero() bool { return k == Key{} }

// Objects is the content of a cluster or of a file. A caller must not change what the methods return.
// A method that returns a single object returns nil if there is no such object.
type Objects interface {
	// Object returns an object of one of the [Kinds], in any of the kind's versions.
	Object(key Key) *unstructured.Unstructured
	// Children returns the children of an object: the objects for which [Parent] returns the key.
	Children(key Key) []*unstructured.Unstructured
	// Pods returns the Pods for which [KeyNamedBy] or [KeyBehindGroup] returns the key, whatever their scheduler or state.
	Pods(key Key) []*corev1.Pod
	Pod(namespace, name string) *corev1.Pod
	Node(name string) *corev1.Node
	// BoundFor returns the UID of the workload for which this installation bound the Pod, or "" if it did not bind the Pod.
	BoundFor(pod *corev1.Pod) string
	// ReadClaims adds to roles[i] what the volume claims and resource claims of pods[i] ask for.
	ReadClaims(pods []*corev1.Pod, roles []model.Role)
}

// Reader reads the workloads of one cluster.
type Reader struct {
	Config  *config.Config
	Cluster config.Cluster
	Objects Objects
	// IsStray is optional. It reports whether a Pod that was bound for the workload is missing from
	// the gang's record. The roster lists such Pods, so that the gang can take them in.
	IsStray func(*corev1.Pod) bool
	// GangQueue is the queue of the workload's live gang. Its rules apply to the Pods that join the gang.
	GangQueue string
}

// Identify returns the workload that currently has the key. The UID is empty if no such workload exists.
func (r Reader) Identify(key Key) events.Workload {
	w := events.Workload{
		Cluster:    r.Cluster.Name,
		APIVersion: key.APIVersion,
		Kind:       key.Kind,
		Namespace:  key.Namespace,
		Name:       key.Name,
	}
	if k := kindOfKey(key); k != nil {
		if source := r.uidSource(k, key); source != nil {
			w.UID = string(source.GetUID())
		}
	}
	return w
}

// uidSource returns the object or Pod whose UID identifies the workload that currently has the key, or nil.
func (r Reader) uidSource(k *kind, key Key) metav1.Object {
	if k.podLink == linkByLeaderPod {
		pod := r.Objects.Pod(key.Namespace, key.Name)
		if pod == nil || r.Workload(pod) != key {
			return nil
		}
		return pod
	}
	if k.podLink == linkByNameAlone {
		return &metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: types.UID(key.Namespace + "/" + key.Name)}
	}
	if object := k.object(r.Objects, key); object != nil {
		return object
	}
	return nil
}

// Reading is the current state of a workload.
type Reading struct {
	// Roster is withdrawn, with a cause, if the workload is gone, has been replaced by another of
	// the same name, is suspended or has faults. A roster whose phase is over lists no Pods,
	// and its Min is 0 if no object is left that gives the minimum.
	Roster gang.Roster
	// Faults keep the workload from having a gang until they are corrected.
	Faults []events.Fault
	// Findings say which fields the faults and the obstacles come from.
	Findings []Finding
	// Waiting are the Pods that ask for Muster and are unbound, ungated and not being deleted. They are listed
	// even if the roster is withdrawn. The Pods of a later workload of the same name are not among them.
	Waiting []*corev1.Pod
	// Excluded maps the name of each waiting Pod that a PodGroup leaves out of its gang to the Pod's fault.
	Excluded map[string]string
	// MinPath is the path of the field that sets the minimum, in the workload's object.
	MinPath string
	// Subject is the object on which the gang's Events belong. It is nil if the object does not exist.
	Subject *corev1.ObjectReference
}
