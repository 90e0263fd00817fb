package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// condition has the fields that the status conditions of all controllers share.
type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// conditionsStatus is the status of a workload that reports its end in conditions.
type conditionsStatus struct {
	Conditions []condition `json:"conditions"`
}

// finalPhases maps the types of the conditions by which controllers say that their work is over to the roster's phase.
// A Job gets SuccessCriteriaMet or FailureTarget first, while its Pods are still stopping.
var finalPhases = map[string]gang.Phase{
	"SuccessCriteriaMet": gang.PhaseSucceeded,
	"Complete":           gang.PhaseSucceeded,
	"Completed":          gang.PhaseSucceeded,
	"Succeeded":          gang.PhaseSucceeded,
	"FailureTarget":      gang.PhaseFailed,
	"Failed":             gang.PhaseFailed,
}

// finalCondition returns the first true condition that says that the work is over, or nil.
func finalCondition(conditions []condition) *condition {
	for i, c := range conditions {
		if finalPhases[c.Type] != "" && c.Status == string(corev1.ConditionTrue) {
			return &conditions[i]
		}
	}
	return nil
}

// readPhase sets the phase of a workload whose controller keeps creating Pods until the workload ends or is suspended.
func (b *builder) readPhase(conditions []condition, suspended bool) {
	final := finalCondition(conditions)
	switch {
	case final != nil:
		b.finish(final)
	case suspended:
		b.withdrawAsSuspended()
	case !b.Roster.Phase.Over():
		b.Roster.Phase = gang.PhaseOpen
	}
}

func (b *builder) finish(final *condition) {
	b.Roster.Phase = finalPhases[final.Type]
	b.Roster.Cause = b.title() + " " + string(b.Roster.Phase)
	for _, detail := range []string{final.Reason, final.Message} {
		if detail != "" {
			b.Roster.Cause += ": " + detail
		}
	}
}

// withdraw says that the workload wants no gang, and why.
func (b *builder) withdraw(format string, args ...any) {
	b.Roster.Phase = gang.PhaseWithdrawn
	b.Roster.Cause = fmt.Sprintf(format, args...)
}

func (b *builder) withdrawAsSuspended() { b.withdraw("%s is suspended", b.title()) }
