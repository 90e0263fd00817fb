package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Key names a workload as its Pods do. One that is deleted and made again has the same key.
type Key struct{ APIVersion, Kind, Namespace, Name string }

// KeyOf is a workload's key.
func KeyOf(w events.Workload) Key { return Key{w.APIVersion, w.Kind, w.Namespace, w.Name} }

func (k Key) String() string { return k.APIVersion + "/" + k.Kind + "/" + k.Namespace + "/" + k.Name }

// Objects is a cluster's content, or a file's. Nothing that it returns may be changed,
// and what returns one thing returns nil if there is none.
type Objects interface {
	// Object is of one of the [Kinds], in any of its versions.
	Object(key Key) *unstructured.Unstructured
	// Parts are the objects for which [Parent] gives the key.
	Parts(key Key) []*unstructured.Unstructured
	// Pods are those for which [Of] gives the key, whatever their scheduler or state.
	Pods(key Key) []*corev1.Pod
	Pod(namespace, name string) *corev1.Pod
	Node(name string) *corev1.Node
	// HeldFor is the UID of the workload for which this installation bound the Pod, or "".
	HeldFor(pod *corev1.Pod) string
	// ReadClaims adds to each Pod's role what its volume claims and resource claims ask.
	ReadClaims(pods []*corev1.Pod, roles []model.Role)
}

// Reader reads one cluster's workloads.
type Reader struct {
	Config  *config.Config
	Cluster config.Cluster
	Objects Objects
	// Stray, if it is set, reports whether a Pod that was bound for the workload is
	// missing from its gang's record. The roster then lists it, to be taken in.
	Stray func(*corev1.Pod) bool
	// GangQueue is that of the workload's live gang, whose rules hold for the Pods that join it.
	GangQueue string
}

// Identify is the workload that has the key now. Its UID is empty if the object
// that defines it does not exist.
func (r Reader) Identify(key Key) events.Workload {
	w := events.Workload{Cluster: r.Cluster.Name, APIVersion: key.APIVersion, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
	if k := kindOf(key.APIVersion, key.Kind); k != nil {
		if definer := r.definer(k, key); definer != nil {
			w.UID = string(definer.GetUID())
		}
	}
	return w
}

// Reading is how a workload stands.
type Reading struct {
	// Roster is withdrawn, with the cause, if the workload is gone, has been
	// replaced by another of its name, is suspended or has faults. One whose phase
	// is over lists no Pods, and its Min is 0 if nothing is left to tell it by.
	Roster gang.Roster
	// Faults keep it from having a gang until they are mended.
	Faults []events.Fault
	// Findings say where the faults and the obstacles come from.
	Findings []Finding
	// Waiting are its Pods that ask for Muster and are unbound, ungated and not being
	// deleted, even if the roster is withdrawn. Those of a successor are not among them.
	Waiting []*corev1.Pod
	// Excluded has, by name, the fault of each waiting Pod that a PodGroup goes on without.
	Excluded map[string]string
	// MinPath is where its object sets the minimum.
	MinPath string
	// Subject is the object on which the gang's Events belong, if it exists.
	Subject *corev1.ObjectReference
}

// Finding is something about a workload that its author should know.
type Finding struct {
	Code Code
	// Path is in Pod if that is set, and otherwise in the reading's Subject.
	Pod           *corev1.Pod
	Path, Message string
}

// Code is a sort of finding.
type Code string

// The codes.
const (
	Invalid        Code = "invalid"         // a fault
	NeverComplete  Code = "never-complete"  // the gang's minimum will never be present
	Unsupported    Code = "unsupported"     // a hard constraint that Muster cannot honour
	MembersMissing Code = "members-missing" // more Pods would complete the gang
	PinnedCPU      Code = "pinned-cpu"      // the kubelet would pin cores, which is a fault on a Slurm pool
	Ignored        Code = "ignored"         // a setting that has no effect
)
