package gang

import "cmp"

// Phase is how a workload stands, by its own account.
type Phase string

// The phases. A workload that does not say whether more Pods will come has the empty phase.
const (
	PhaseOpen      Phase = "open" // it goes on making Pods until it says otherwise
	PhaseSucceeded Phase = "succeeded"
	PhaseFailed    Phase = "failed"
	PhaseWithdrawn Phase = "withdrawn" // deleted, suspended, or no longer valid
)

// Over reports whether the workload wants no more Pods bound.
func (p Phase) Over() bool { return p != "" && p != PhaseOpen }

// Demand is what a workload asks for now.
type Demand struct {
	// Min is how many Pods must start together.
	Min int `json:"min"`
	// Done is how many of the minimum the gang need not wait for: their work is over, or they run outside the gang.
	Done int `json:"done,omitempty"`
	// Obstacle says what keeps the gang from being complete, other than the number of its Pods.
	Obstacle string `json:"obstacle,omitempty"`
	// Remark is added to the message while Pods are missing. For example, it says that some are gated.
	Remark string `json:"remark,omitempty"`
	Phase  Phase  `json:"phase,omitempty"`
	// Cause says why the phase is over.
	Cause string `json:"cause,omitempty"`
	// WillBeRecreated says that if this workload is deleted, another of its name will follow, as for a
	// group that its LeaderWorkerSet still wants.
	WillBeRecreated bool `json:"recurs,omitempty"`
	// HasBarePod says that a bound Pod has no controller, so that nothing would make it again.
	HasBarePod bool `json:"bare,omitempty"`
}

// podsNeeded is how many Pods the gang must have in order to start.
func (d Demand) podsNeeded() int { return max(1, d.Min-d.Done) }

func (s *step) setDemand(demand Demand, seq uint64) {
	demand.Min = cmp.Or(demand.Min, s.Adoption.Min) // a workload that has been deleted has no minimum
	s.Adoption.Demand = demand
	s.Adoption.Seq = seq
}

// adoptionChangedSince reports whether a placed gang's demand or pending Pods have changed enough to be worth a write.
func (r *Record) adoptionChangedSince(before Adoption) bool {
	now := &r.Adoption
	if len(now.Pending) > 0 || len(before.Pending) > 0 {
		return now.Demand != before.Demand || !equal(now.Pending, before.Pending)
	}
	// With no Pod pending, the rest of the demand does not matter until the next attempt.
	if now.Min != before.Min || now.Phase != before.Phase || now.WillBeRecreated != before.WillBeRecreated {
		return true
	}
	return now.Done != before.Done && r.anyMember((*Member).isGap)
}
