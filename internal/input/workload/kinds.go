package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/input/config"
)

// kinds is the table of workload kinds. To add a kind, follow the steps in the package comment.
//
// The order matters: a Pod that matches several kinds belongs to the first. So a PodGroup comes
// before the controllers whose Pods it groups, and podKind, which matches every Pod, is last.
var kinds []*kind

// The read functions look kinds up, so an initial value for the table would be an initialization cycle.
func init() {
	kinds = []*kind{
		pluginsPodGroupKind,
		volcanoPodGroupKind,
		kueueGroupKind,
		nativePodGroupKind,
		compositePodGroupKind,
		leaderWorkerSetKind,
		jobSetKind,
		pyTorchJobKind,
		mpiJobKind,
		rayJobKind,
		rayClusterKind,
		jobKind,
		groupOwnerKind("batch.volcano.sh/v1alpha1", "Job", "jobs"),
		groupOwnerKind("kubeflow.org/v1", "TFJob", "tfjobs"),
		groupOwnerKind("kubeflow.org/v1", "JAXJob", "jaxjobs"),
		groupOwnerKind("kubeflow.org/v1", "XGBoostJob", "xgboostjobs"),
		groupOwnerKind("kubeflow.org/v1", "PaddleJob", "paddlejobs"),
		groupOwnerKind("kubeflow.org/v1", "MPIJob", "mpijobs"),
		kaiGroupKind,
		podKind,
	}
}

// kind is an entry in the table of workload kinds. A typical controller needs only the first five fields.
// The code that serves all kinds goes by these fields, and never by a kind's name.
type kind struct {
	apiVersion string
	name       string
	// resource is the plural name in the API. It is empty for a kind that has no object besides its Pods.
	resource string
	// podLink says how a Pod shows that it belongs to a workload of this kind.
	podLink podLink
	// read sets the roster's Min, Done and Phase, and MinPath, which tells users where the minimum comes from.
	// It calls requireRoles if the gang cannot start without some role, and expectPods for Pods that
	// the controller makes only once others are bound. readKubeflowJob and kind_mpijob.go show each.
	read func(*builder)

	// Optional: watching the objects.

	// olderAPIVersions have the same fields as apiVersion. A cluster may serve one of them instead.
	olderAPIVersions []string
	// enabled reports whether a cluster is configured to watch the kind. By default, every cluster does.
	enabled func(*config.Kubernetes) bool

	// Optional: finding a workload's Pods.

	// nameFromPod returns the name of the workload that the Pod names, or "". It is for kinds without linkByOwnerReference.
	nameFromPod func(*corev1.Pod) string
	// ownsPod reports whether a Pod that names the workload belongs to it, and not to another workload of the same name.
	// It is for kinds without linkByOwnerReference. By default, all such Pods belong to the newest workload.
	ownsPod func(*builder, *corev1.Pod) bool
	// objectName and workloadNames convert between names, where one object defines several workloads.
	// The LeaderWorkerSet "train" defines the workloads "train-0" and "train-1", for example.
	objectName    func(workloadName string) string
	workloadNames func(*unstructured.Unstructured) []string

	// Optional: parents and children.

	// parentKinds names the kinds that take over the Pods of an object of this kind by controlling the object,
	// as a JobSet does with its Jobs.
	parentKinds []string
	// childIsOwnGang reports whether the parent, which is of this kind, leaves a child's Pods to the child.
	childIsOwnGang func(parent, child *unstructured.Unstructured) bool
	// mayBeInComposite says that an object may name a CompositePodGroup as its parent.
	mayBeInComposite bool
	// hasChildGroups says that an object holds other groups, and that no Pod names it.
	hasChildGroups bool
	// asksForNoGang reports whether an object wants each of its Pods to be scheduled on its own.
	asksForNoGang func(*unstructured.Unstructured) bool

	// Optional: PodGroups that controllers make. See groupmakers.go.

	// podGroupOwner is the type of the owner of the PodGroup that is made for an object of this kind. The owner has the object's name.
	podGroupOwner metav1.TypeMeta
	// mayHaveMaker says that controllers make objects of this kind. readSettings reads all of one but its minimum.
	mayHaveMaker bool
	readSettings func(*builder, *unstructured.Unstructured)
	// admit returns the patch that a controller waits for before it makes the Pods of an object of this kind, or nil.
	admit func(*builder, *unstructured.Unstructured) *Status

	// Optional: members.

	// indexesAreUnique says that a Pod's index alone identifies it in the gang. By default, each controller and role counts from 0.
	indexesAreUnique bool
	// podsWanted returns how many Pods a controller of this kind wants at once, given how many of its Pods wait.
	// A PodGroup over those Pods asks this. By default, a controller is taken to want the Pods that wait.
	podsWanted func(controller *unstructured.Unstructured, waiting int) int

	// Needed if the controller counts failed Pods against a limit, since Muster's stops must never count as the job's own failures.

	// trackingLabels returns the labels by which the controller with the key would count a stopped Pod as failed. See [Tracking].
	trackingLabels func(Objects, Key) []string
	// restart returns the patch that has the workload start afresh, if it could not outlive the stop of this Pod. See [Tracking].
	restart func(Objects, Key, *corev1.Pod) *Status

	// Optional: what users see.

	// displayName replaces name in messages about the workload's existence and phase.
	displayName string
	// remedyIfMissing tells users what to do about Pods whose workload does not exist.
	remedyIfMissing string
	// status returns the patch that makes an object of this kind show the gang's state, or nil if nothing needs to change.
	status statusFunc

	// Optional: Slurm pools. Both follow SUNK.

	// endsWithAllocation says that the workload is deleted when Slurm revokes its job.
	endsWithAllocation bool
	// otherSchedulerIsFaultOnSlurm says that a needed Pod that asks for another scheduler is a fault, and not only an obstacle.
	otherSchedulerIsFaultOnSlurm bool
}

// podLink says how a Pod is linked to its workload, and thereby which UID identifies the workload.
type podLink int

const (
	// linkByOwnerReference: the object is the controller of its Pods and of its children. The workload has the object's UID.
	linkByOwnerReference podLink = iota
	// linkByGroupName: a Pod gives only the name of a group. The workload has the group's UID.
	linkByGroupName
	// linkByLeaderPod: the workload has the name and the UID of one of its Pods.
	linkByLeaderPod
	// linkByNameAlone: a Pod gives the name of a group that has no object. The workload's UID is made of its namespace and name.
	linkByNameAlone
	// linkNone: no Pod belongs to an object of this kind.
	linkNone
)

// controllerTraits describes a controller that is not a workload kind, but whose Pods may be in a PodGroup.
type controllerTraits struct {
	// isRevision says that each controller is one revision of a rollout.
	isRevision bool
	// remarkOnSinglePod explains why the controller may have created only one Pod.
	remarkOnSinglePod string
}

// otherControllers has the traits of such controllers, by the kind in a Pod's owner reference.
var otherControllers = map[string]controllerTraits{
	"ReplicaSet":  {isRevision: true},
	"StatefulSet": {remarkOnSinglePod: "a StatefulSet makes one Pod at a time unless its podManagementPolicy is Parallel"},
}
