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
	// Subresources is what to patch: status, or nothing where the CRD has no such subresource, as Volcano's.
	Subresources []string
	Patch        []byte
}

// Statuses are what the workload's objects should say of its gang, which may have
// ended, or be the zero record. It leaves out those that have no status that a
// scheduler keeps, and those that say so already.
func (r Reader) Statuses(w events.Workload, g *gang.Record) (statuses []Status) {
	if k := kindOf(w.APIVersion, w.Kind); k == nil || k.status == nil && k != podKind && len(r.Objects.Parts(KeyOf(w))) == 0 {
		return nil
	}
	s := r.begin(w)
	// Otherwise another scheduler may keep it.
	if g.State == "" && !slices.ContainsFunc(s.all, func(pod *corev1.Pod) bool { return s.ours(pod.Spec.SchedulerName) }) {
		return nil
	}
	objects := s.parts
	if s.object != nil && r.Taker(KeyOf(w)) == KeyOf(w) {
		objects = append(objects, s.object)
	}
	for _, o := range objects {
		if k := kindOfObject(o); k.status == nil {
			continue
		} else if status := k.status(s, o, g); status != nil {
			statuses = append(statuses, *status)
		}
	}
	return statuses
}

// progress is the status that scheduler-plugins' and Volcano's PodGroups have.
type progress struct {
	Phase     string `json:"phase"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
}

func (s *reading) progress(phase string) progress {
	return progress{Phase: phase, Running: s.running, Succeeded: len(s.succeeded), Failed: s.failed}
}

// state goes by the Pods where there is no record, which a finished group outlives.
func (s *reading) state(g *gang.Record) events.State {
	switch {
	case g.State != "":
		return g.State
	case s.running > 0:
		return events.StateRunning
	case s.live() == 0 && s.failed > 0:
		return events.StateFailed
	case s.live() == 0 && len(s.succeeded) > 0:
		return events.StateSucceeded
	}
	return events.StateWaiting
}

// whyWaiting is the gang's reason, or the fault that keeps the workload from having a gang.
func (s *reading) whyWaiting(g *gang.Record) (reason, message string) {
	if g.State == "" || g.State.Final() {
		if read := s.read(); len(read.Faults) > 0 {
			return "Invalid", read.Roster.Cause
		}
	}
	return string(g.Reason), g.Message
}

// patch is nil if the object has that status already. Fields that T lacks are left alone.
func patch[T any](o *unstructured.Unstructured, want T, subresources ...string) *Status {
	var have T
	now, _ := json.Marshal(o.Object["status"]) // it came as JSON
	if json.Unmarshal(now, &have) == nil && reflect.DeepEqual(have, want) {
		return nil
	}
	data, _ := json.Marshal(map[string]T{"status": want}) // text and numbers always encode
	return &Status{Resource: ResourceOf(o), Name: o.GetName(), Subresources: subresources, Patch: data}
}
