package workload

import (
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Status is a merge patch for the status of one of a workload's objects.
type Status struct {
	Resource schema.GroupVersionResource
	Name     string
	// Subresources is "status". It is empty if the CRD has no such subresource, as with Volcano's PodGroup.
	Subresources []string
	Patch        []byte
}

// statusFunc returns the patch that makes an object show the state of a gang, or nil if nothing needs to change.
type statusFunc func(b *builder, o *unstructured.Unstructured, record *gang.Record) *Status

// Statuses returns the patches that make the workload's objects show the state of its gang. The gang may have ended,
// and the record is the zero value if there is no gang. There is no patch for an object that is up to date,
// or whose status is not a scheduler's to keep.
func (r Reader) Statuses(w events.Workload, record *gang.Record) []Status {
	if !r.mayHaveStatus(KeyOf(w)) {
		return nil
	}
	b := r.newBuilder(w)
	objects := slices.Clone(b.related)
	if b.object != nil && b.hasOwnGang() {
		objects = append(objects, b.object)
	}
	asksForMuster := func(pod *corev1.Pod) bool { return b.isMusterScheduler(pod.Spec.SchedulerName) }
	isMusters := record.State != "" || slices.ContainsFunc(b.pods.all, asksForMuster) // if not, another scheduler may keep the status
	var statuses []Status
	for _, o := range objects {
		var status *Status
		switch k := kindOfObject(o); {
		case isMusters && k.status != nil:
			status = k.status(b, o, record)
		case len(b.pods.all) == 0 && k.admit != nil:
			status = k.admit(b, o)
		}
		if status != nil {
			statuses = append(statuses, *status)
		}
	}
	return statuses
}

// mayHaveStatus is a cheap test that saves collecting the Pods of most workloads.
// A lone Pod may be in a PodGroup, and a child of any workload may be a PodGroup.
func (r Reader) mayHaveStatus(key Key) bool {
	k := kindOfKey(key)
	if k == nil {
		return false
	}
	return k.status != nil || k == podKind || len(r.Objects.Children(key)) > 0
}

// gangState returns the state in the record. A finished group outlives its record, so without a record the Pods decide.
func (b *builder) gangState(record *gang.Record) events.State {
	switch {
	case record.State != "":
		return record.State
	case b.pods.running > 0:
		return events.StateRunning
	case b.livePods() == 0 && b.pods.failed > 0:
		return events.StateFailed
	case b.livePods() == 0 && len(b.pods.succeeded) > 0:
		return events.StateSucceeded
	default:
		return events.StateWaiting
	}
}

// reasonInvalid is the reason in a condition when a fault keeps the workload from having a gang.
const reasonInvalid = "Invalid"

// whyWaiting returns the gang's reason, or the fault that keeps the workload from having a gang.
func (b *builder) whyWaiting(record *gang.Record) (reason, message string) {
	if record.State == "" || record.State.Final() {
		b.build()
		if len(b.Faults) > 0 {
			return reasonInvalid, b.Roster.Cause
		}
	}
	return string(record.Reason), record.Message
}

// statusPatch returns the patch that sets an object's status to want, or nil if the object has that status already.
// The patch leaves alone the fields that T lacks.
func statusPatch[T any](o *unstructured.Unstructured, want T, subresources ...string) *Status {
	var have T
	current, _ := json.Marshal(o.Object["status"]) // the object was decoded from JSON, so it encodes
	err := json.Unmarshal(current, &have)
	if err == nil && reflect.DeepEqual(have, want) {
		return nil
	}
	patch, _ := json.Marshal(map[string]T{"status": want}) // text and numbers always encode
	return &Status{Resource: ResourceOf(o), Name: o.GetName(), Subresources: subresources, Patch: patch}
}
