package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// endings has the conditions by which controllers say that their work is over. A Job gets
// the first of each while its Pods still stop.
var endings = map[string]gang.Phase{
	"SuccessCriteriaMet": gang.PhaseSucceeded, "Complete": gang.PhaseSucceeded, "Completed": gang.PhaseSucceeded, "Succeeded": gang.PhaseSucceeded,
	"FailureTarget": gang.PhaseFailed, "Failed": gang.PhaseFailed,
}

func ending(conditions []condition) *condition {
	if i := slices.IndexFunc(conditions, func(c condition) bool { return endings[c.Type] != "" && c.Status == string(corev1.ConditionTrue) }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

// follow sets the phase of a workload that makes Pods until it says otherwise.
func (s *reading) follow(conditions []condition, suspended bool) {
	d := &s.Roster.Demand
	if c := ending(conditions); c != nil {
		d.Phase = endings[c.Type]
		d.Cause = strings.Join(slices.DeleteFunc([]string{s.title() + " " + string(d.Phase), c.Reason, c.Message}, func(part string) bool { return part == "" }), ": ")
	} else if suspended {
		s.withdraw("%s is suspended", s.title())
	} else if !d.Phase.Over() {
		d.Phase = gang.PhaseOpen
	}
}
