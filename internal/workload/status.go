package workload

import (
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Status is a merge patch for the status of a workload's own object.
type Status struct {
	Resource schema.GroupVersionResource
	// Subresources is what to patch: status, or nothing where the CRD has no such subresource, as Volcano's.
	Subresources []string
	Patch        []byte
}

// Status is what the workload's object should say of its gang, which may have
// ended, or be the zero record. It is nil if the kind has no status that a
// scheduler keeps, or if the object says so already.
func (r Reader) Status(w events.Workload, g *gang.Record) *Status {
	if k := kindOf(w.APIVersion, w.Kind); k == nil || k.status == nil {
		return nil
	}
	s := r.begin(w)
	mine := g.State != ""
	for _, pod := range s.all {
		mine = mine || s.ours(pod.Spec.SchedulerName)
	}
	if s.object == nil || !mine { // another scheduler may keep it
		return nil
	}
	return s.kind.status(s, g)
}

// progress is the status that both sorts of PodGroup have.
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
func patch[T any](s *reading, want T, subresources ...string) *Status {
	var have T
	now, _ := json.Marshal(s.object.Object["status"]) // it came as JSON
	if json.Unmarshal(now, &have) == nil && reflect.DeepEqual(have, want) {
		return nil
	}
	data, _ := json.Marshal(map[string]T{"status": want}) // text and numbers always encode
	return &Status{Resource: s.kind.groupVersionResource(), Subresources: subresources, Patch: data}
}
