package gang

import (
	"cmp"

	"github.com/muster-scheduler/muster/events"
)

// Report is what a cluster has seen of a placed gang since its record was written.
type Report struct {
	Attempt int      `json:"attempt"`
	Changes []Change `json:"changes"`
	// WorkloadEnd is set if the workload of a bound gang is over. It travels with the members' last changes,
	// so that the gang's outcome is judged from both at once, and does not depend on which came first.
	WorkloadEnd *WorkloadEnd `json:"workloadEnd,omitempty"`
}

// Change is the status of the member with a rank.
type Change struct {
	Rank int `json:"rank"`
	// Pod is the UID of an adopted member's Pod. The rank alone is not enough, since a replacement inherits it.
	Pod string `json:"pod,omitempty"`
	Status
}

// WorkloadEnd is the demand of a workload whose phase is over.
type WorkloadEnd struct {
	Demand
	// Seq is as in a [Roster]. Reports and rosters share a stream, so it orders the two.
	Seq uint64 `json:"-"`
}

func (in Report) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.HoldsRoom() {
		return false
	}
	changed := s.updateMembers(in.Changes)
	hadVacancies := len(s.Adoption.Pending) > 0 || s.anyMember((*Member).isGap)
	workloadEnded := s.recordWorkloadEnd(in.WorkloadEnd)
	if len(changed) == 0 && !workloadEnded {
		return false
	}
	s.runIfStarted()
	s.emitMembers(changed)
	if len(changed) == 0 && hadVacancies && s.FullyBound() && !s.allEnded() {
		s.emitJoining() // no other event tells the pool's owner that the gaps and joiners are gone
	}
	s.judge()
	return true
}

// updateMembers returns the ranks of the members that the changes take forward.
func (s *step) updateMembers(changes []Change) []int {
	var changed []int
	for _, change := range changes {
		if !s.accepts(change) {
			continue
		}
		s.Members[change.Rank].advance(change.Status)
		changed = append(changed, change.Rank)
		couldNotBeBound := change.State == events.MemberFailed && change.Reason == events.ReasonStartFailed
		if couldNotBeBound && s.FillsGaps() { // its Pod will be a joiner again
			s.JoinWait = Wait{Reason: change.Reason, Message: s.failureMessage(change.Rank)}
		}
	}
	return changed
}

func (r *Record) accepts(change Change) bool {
	if !r.hasRank(change.Rank) {
		return false
	}
	if r.State == events.StatePlaced && change.Started {
		return false // before binding nothing has been started, whatever a report says
	}
	m := &r.Members[change.Rank]
	return m.Pod.UID == change.Pod && m.AdvancedBy(change.Status)
}

// advance replaces the member's status, but never forgets that the member started or began to leave.
func (m *Member) advance(status Status) {
	status.Started = status.Started || m.Started
	status.Leaving = status.Leaving || m.Leaving
	status.StartedAt = cmp.Or(m.StartedAt, status.StartedAt)
	status.Message = truncate(status.Message, maxMemberMessage)
	if status.Started && status.Reason == events.ReasonLostRace {
		// A kubelet refuses a Pod that has already run only after it has itself restarted. The work is lost.
		status.Reason = events.ReasonMemberLost
	}
	m.Status = status
}

// recordWorkloadEnd reports whether there is an end that the record did not have.
func (s *step) recordWorkloadEnd(end *WorkloadEnd) bool {
	if end == nil || end.Seq < s.Adoption.Seq || !s.TakesReports() {
		return false
	}
	before := s.Adoption
	s.setDemand(end.Demand, end.Seq)
	s.Adoption.Pending = nil
	if !s.adoptionChangedSince(before) {
		s.Adoption = before
		return false
	}
	s.Needed = min(s.Needed, s.Adoption.Min)
	return true
}

// TakesReports reports whether observe is to compare the gang with its cluster.
// Until the gang is fully bound or stopping, only bind knows how its members stand.
func (r *Record) TakesReports() bool { return r.FullyBound() || r.State == events.StateStopping }

// ClusterLost gives up every member on a cluster that has fallen silent. A gang that
// could run on no other cluster is left alone, unless it is stopping.
type ClusterLost struct {
	Attempt int
	Cluster string
	// OnlyIfStopping leaves any gang alone unless it is stopping.
	OnlyIfStopping bool
}

func (in ClusterLost) apply(s *step) bool {
	spared := in.OnlyIfStopping || !s.source().canChangeCluster()
	if spared && s.State != events.StateStopping {
		return false
	}
	lost := Status{
		State:   events.MemberFailed,
		Reason:  events.ReasonLeaseExpired,
		Message: "Lease expired: cluster " + in.Cluster + " stopped reporting",
		EndedAt: s.now,
	}
	report := Report{Attempt: in.Attempt}
	for rank := range s.Members {
		m := &s.Members[rank]
		if m.Cluster == in.Cluster {
			report.Changes = append(report.Changes, Change{Rank: rank, Pod: m.Pod.UID, Status: lost})
		}
	}
	return report.apply(s)
}
