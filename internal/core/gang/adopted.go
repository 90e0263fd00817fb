package gang

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// reformPause keeps a workload whose gang could not start from trying without a break. It doubles with
// each start that fails in a row, up to maxReformPause, since each may hold room and preempt for it.
const reformPause, maxReformPause = 15 * time.Second, 30 * time.Minute

// FailedStarts counts the workload's gangs in a row, up to this one, that failed to start.
func (r *Record) FailedStarts() int {
	if r.Reason != events.ReasonStartFailed && r.Reason != events.ReasonStartTimeout {
		return 0
	}
	return r.Adoption.FailedStarts + 1
}

// NextGangAt is when the workload of a gang that has ended may have another.
func (r *Record) NextGangAt() time.Time {
	if failed := r.FailedStarts(); failed > 0 {
		return r.FinishedAt.Add(min(reformPause<<min(failed-1, 16), maxReformPause))
	}
	switch r.Reason {
	case events.ReasonAssemblyTimeout, events.ReasonCancelled, events.ReasonAllocationRefused:
		return r.FinishedAt.Add(reformPause)
	}
	return r.FinishedAt
}

// judgeAdopted decides for a gang whose Pods are bound. Their controller owns
// restarts, so a lost member leaves a gap, and the gang has a while to fill it.
func (s *step) judgeAdopted() {
	s.closeGaps()
	s.recount()
	s.runIfStarted()

	failed := s.earliest(func(m *Member) bool {
		return !m.Extra && m.State == events.MemberFailed && m.Reason != events.ReasonLostRace
	})
	switch {
	case failed >= 0 && s.OnMemberFailure != model.Continue:
		s.FirstFailure = &failed
		s.failFor(failed)
	case s.allEnded() && s.Adoption.Phase == PhaseOpen && len(s.Adoption.Pending) > 0:
		s.stop(events.Stopping, events.StateQueued, events.ReasonNewPods, "its members have ended, and the workload has made more Pods")
	case s.allEnded() && s.Adoption.Phase != PhaseOpen:
		s.conclude()
	case s.allEnded() || s.awaitsReplacement():
		if s.Deadline.IsZero() && len(s.Outbox) > 0 {
			s.Deadline = s.now.Add(s.StartTimeout)
			s.Outbox[len(s.Outbox)-1].Data.Deadline = s.Deadline
		}
	default:
		s.Deadline = time.Time{}
	}
}

// recount brings the size and the class into line with the Pods, which a rollout may all replace.
func (s *step) recount() {
	var roles []int
	gone := 0
	for i := range s.Members {
		if m := &s.Members[i]; !m.State.Ended() {
			roles = append(roles, m.Role)
		} else if !m.Extra {
			gone++
		}
	}
	s.Size = max(s.Adoption.Min, len(roles)+gone, len(roles)+len(s.Adoption.Pending))
	for _, pod := range s.Adoption.Pending {
		roles = append(roles, pod.Role)
	}
	if len(roles) > 0 {
		s.Class = s.Roles[slices.MaxFunc(roles, func(a, b int) int { return cmp.Compare(s.Roles[a].Class.Value, s.Roles[b].Class.Value) })].Class
	}
}

// closeGaps lets extras stand in for needed members that are lost, and drops the
// gaps that a lower minimum has made needless.
func (s *step) closeGaps() {
	needed, extra := s.count(func(m *Member) bool { return !m.Extra }), 0
	for i := range s.Members {
		m := &s.Members[i]
		if !m.gap() {
			continue
		} else if needed > s.Needed {
			m.Extra, needed = true, needed-1
			continue
		}
		// An extra may be anywhere, and a segment or a group needs its member in one place.
		for ; extra < len(s.Members) && s.Topology.Segment == 0 && len(s.Roles[m.Role].PermanentGroups()) == 0 && !m.Expected; extra++ {
			if other := &s.Members[extra]; other.Extra && other.stays() {
				m.Extra, other.Extra = true, false
				break
			}
		}
	}
}

func (r *Record) count(match func(*Member) bool) (n int) {
	for i := range r.Members {
		if match(&r.Members[i]) {
			n++
		}
	}
	return n
}

// conclude ends an adopted gang whose members all have.
func (s *step) conclude() {
	a := &s.Adoption
	failed := s.earliest(func(m *Member) bool { return m.gap() && m.State == events.MemberFailed })
	deleted := slices.ContainsFunc(s.Members, func(m Member) bool { return m.gap() && m.State == events.MemberStopped })
	switch {
	case a.Phase == PhaseSucceeded:
		s.finish(events.StateSucceeded, "", "")
	case failed >= 0:
		s.FirstFailure = &failed
		s.finish(events.StateFailed, cmp.Or(s.Members[failed].Reason, events.ReasonMemberFailed), s.failure(failed))
	case a.Phase == PhaseFailed:
		s.finish(events.StateFailed, events.ReasonMemberFailed, a.Cause)
	case deleted:
		s.finish(events.StateCancelled, events.ReasonWithdrawn, cmp.Or(a.Cause, "its Pods were deleted"))
	default:
		s.finish(events.StateSucceeded, "", "")
	}
}
