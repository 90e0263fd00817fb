package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// builder builds the [Reading] of one workload. The read function of a kind gets a builder that already has the
// workload's object and Pods. It sets Roster.Min, MinPath and policy, and may reorder Waiting.
type builder struct {
	Reader
	Reading

	workload events.Workload
	// kind is nil if the table does not have the workload's kind.
	kind *kind
	pool config.Pool
	// object defines the workload. It is nil if it has been deleted.
	object *unstructured.Unstructured
	// keyHolder has the UID of whichever workload currently has the key, which may be a later one. It is nil if there is none.
	keyHolder metav1.Object
	// related are the descendants whose Pods are in this gang. For a lone Pod, it is the PodGroup that the Pod names.
	related []*unstructured.Unstructured
	pods    podsByState
	policy  policy
	// built says that build has run.
	built bool
}

// Read returns the current state of a workload. If w has no UID, the roster's cause says what is missing.
func (r Reader) Read(w events.Workload) Reading {
	b := r.newBuilder(w)
	b.build()
	return b.Reading
}

// newBuilder finds the workload's object and its Pods.
func (r Reader) newBuilder(w events.Workload) *builder {
	key := KeyOf(w)
	b := &builder{Reader: r, workload: w, kind: kindOfKey(key), pool: r.Config.Pool(r.Cluster.Pool)}
	if b.kind == nil {
		return b
	}
	b.keyHolder = r.uidSource(b.kind, key)
	if b.kind.podLink == linkByLeaderPod {
		b.object = b.kind.object(r.Objects, key)
	} else if b.isCurrent() {
		b.object, _ = b.keyHolder.(*unstructured.Unstructured)
	}
	if b.object != nil {
		b.Subject = &corev1.ObjectReference{
			APIVersion: b.object.GetAPIVersion(),
			Kind:       w.Kind,
			Namespace:  w.Namespace,
			Name:       b.object.GetName(),
			UID:        b.object.GetUID(),
		}
	}
	if b.kind == podKind {
		b.collectLonePod()
	} else {
		b.collectPods()
	}
	sortByRank(b.Waiting)
	return b
}

// collectPods adds the Pods that name the workload, and the Pods of the descendants that it takes over.
func (b *builder) collectPods() {
	if !b.hasOwnGang() {
		return
	}
	key := KeyOf(b.workload)
	for _, pod := range b.podsWithKey(key) {
		if b.ownsPod(pod) {
			b.addPod(pod)
		}
	}
	if b.isReplaced() {
		return
	}
	for _, descendant := range b.descendants(key, b.workload.UID, maxDepth) {
		if b.WorkloadFor(KeyOfObject(descendant)) != key {
			continue
		}
		b.related = append(b.related, descendant)
		for _, pod := range b.podsOf(descendant) {
			b.addPod(pod)
		}
	}
}

// build completes the Reading. A second call does nothing, because some kinds add to the minimum as they read.
func (b *builder) build() {
	if b.built {
		return
	}
	b.built = true
	b.Roster.Spec = b.defaultSpec()
	if b.kind == nil {
		b.withdraw("%s is of a kind that this version of Muster does not know", b.title())
		return
	}
	b.kind.read(b)
	b.readMadeGroup()
	if b.isCurrent() && !b.hasOwnGang() {
		b.withdraw("the Pods of %s are no gang of their own", b.title())
	}
	b.Roster.Done = min(b.Roster.Done+b.pods.boundByOthers, b.Roster.Min)
	b.withdrawIfGone()
	if !b.Roster.Phase.Over() {
		b.explainMissingPods()
		b.readSpec()
	}
	if !b.Roster.Phase.Over() { // readSpec may have found a fault
		b.listPods()
	}
	b.Waiting = append(b.Waiting, b.pods.excluded...)
}

// isCurrent reports whether the workload is the one that currently has its key.
func (b *builder) isCurrent() bool {
	return b.keyHolder != nil && string(b.keyHolder.GetUID()) == b.workload.UID
}

// isReplaced reports whether another workload has the key.
func (b *builder) isReplaced() bool { return b.keyHolder != nil && !b.isCurrent() }

// hasOwnGang is false if the workload's Pods belong to an ancestor's gang, or if each is a gang of one.
func (b *builder) hasOwnGang() bool {
	key := KeyOf(b.workload)
	return b.WorkloadFor(key) == key
}

// ownsPod reports whether a Pod that names the workload belongs to it, and not to another workload of the same name.
func (b *builder) ownsPod(pod *corev1.Pod) bool {
	hasUID := b.workload.UID != ""
	switch {
	case hasUID && b.kind.podLink == linkByOwnerReference:
		return string(controllerOf(pod).UID) == b.workload.UID
	case hasUID && b.kind.ownsPod != nil:
		return b.kind.ownsPod(b, pod)
	default:
		return !b.isReplaced()
	}
}

// title names the workload in a message.
func (b *builder) title() string {
	kindName := b.workload.Kind
	if b.kind != nil && b.kind.displayName != "" {
		kindName = b.kind.displayName
	}
	return kindName + " " + b.workload.Namespace + "/" + b.workload.Name
}

func (b *builder) withdrawIfGone() {
	switch {
	case b.workload.UID == "" && b.kind.remedyIfMissing != "":
		b.withdraw("%s does not exist; %s", b.title(), b.kind.remedyIfMissing)
	case b.workload.UID == "":
		b.withdraw("%s does not exist", b.title())
	case b.isReplaced():
		b.withdraw("%s was deleted, and another has its name", b.title())
	case b.isDeleted():
		b.withdraw("%s was deleted", b.title())
	}
}

// isDeleted reports whether the workload is gone or is being deleted. A group with live Pods does not count as deleted:
// a finalizer keeps the group until its Pods have finished, and they cannot finish unless they are placed.
func (b *builder) isDeleted() bool {
	if b.keyHolder == nil {
		return true
	}
	awaitsItsPods := b.kind.podLink == linkByGroupName && b.livePods() > 0
	return b.keyHolder.GetDeletionTimestamp() != nil && !awaitsItsPods
}

// explainMissingPods points out existing Pods that cannot join the gang, because they are gated or ask for another scheduler.
func (b *builder) explainMissingPods() {
	if gated := b.pods.gated; len(gated) > 0 {
		gate := firstByName(gated).Spec.SchedulingGates[0].Name
		b.Roster.Remark = fmt.Sprintf("%d held back by scheduling gates, such as %s", len(gated), gate)
	}
	if len(b.pods.otherScheduler) > 0 && b.hasTooFewPods() {
		pod := firstByName(b.pods.otherScheduler)
		b.reportOtherScheduler(Finding{Pod: pod, Path: "spec.schedulerName"}, "Pod "+pod.Name, pod.Spec.SchedulerName)
	}
}

// decode converts an object to T, a struct with the fields that bear on the gang. It returns false if the object is nil.
// If a field has the wrong type, it adds a fault, and returns false with the fields that it had converted until then.
func decode[T any](b *builder, o *unstructured.Unstructured) (T, bool) {
	var fields T
	if o == nil {
		return fields, false
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &fields); err != nil {
		b.addFault(Finding{Path: "spec"}, "a field has the wrong type (%v); check it against the %s's schema", err, o.GetKind())
		return fields, false
	}
	return fields, true
}

// convert is like decode, but reports no fault. It is for an object whose own reading reports its faults.
func convert[T any](o *unstructured.Unstructured) (T, error) {
	var fields T
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &fields)
	return fields, err
}

// annotation returns one annotation of the workload's object. It avoids GetAnnotations, which copies them all.
func (b *builder) annotation(key string) string {
	if b.object == nil {
		return ""
	}
	value, _, _ := unstructured.NestedString(b.object.Object, "metadata", "annotations", key)
	return value
}
