package gang

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// judgeWithGaps decides for a bound gang that fills gaps. A lost member does not end the attempt, unless
// it failed and the gang's policy says so. The gang has its start timeout in which to fill the gap.
func (s *step) judgeWithGaps() {
	s.closeGaps()
	s.updateSizeAndClass()
	s.runIfStarted()

	failed := s.firstToEnd((*Member).failedByItself)
	morePodsMayCome := s.Adoption.Phase == PhaseOpen
	switch {
	case failed != noRank && s.OnMemberFailure != model.Continue:
		s.FirstFailure = &failed
		s.failForMember(failed)
	case s.allEnded() && !morePodsMayCome:
		s.finishAsMembersEnded()
	case s.allEnded() && len(s.Adoption.Pending) > 0:
		s.stop(events.StateQueued, events.ReasonNewPods, "its members have ended, and the workload has made more Pods")
	case s.allEnded() || s.awaitsReplacement():
		s.startGapTimeout()
	default:
		s.Deadline = time.Time{}
	}
}

// failedByItself reports whether a needed member has failed, other than by a kubelet's refusal.
func (m *Member) failedByItself() bool {
	return m.needed() && m.State == events.MemberFailed && m.Reason != events.ReasonLostRace
}

// startGapTimeout sets the deadline for [step.expireGaps], unless one is set or no event could carry it.
func (s *step) startGapTimeout() {
	if s.Deadline.IsZero() && len(s.Outbox) > 0 {
		s.Deadline = s.now.Add(s.StartTimeout)
		s.attachDeadline()
	}
}

// awaitsReplacement reports whether the gang has a gap that should be filled soon. An expected member
// counts only once some Pod is pending, since its controller may take any time to make it.
func (r *Record) awaitsReplacement() bool {
	if r.Adoption.Phase.Over() {
		return false
	}
	podsPending := len(r.Adoption.Pending) > 0
	return r.anyMember(func(m *Member) bool { return m.isKeptGap() && (podsPending || !m.Expected) })
}

// closeGaps removes the gaps that need no new Pod, by making the lost member an extra. That is
// possible if the minimum has been lowered, or if a running extra can become needed in its place.
func (s *step) closeGaps() {
	surplus := s.countMembers((*Member).needed) - s.Needed
	nextExtra := 0
	for rank := range s.Members {
		lost := &s.Members[rank]
		switch {
		case !lost.isGap():
			continue
		case surplus > 0:
			lost.Extra = true
			surplus--
		case s.anyExtraCanFill(lost):
			nextExtra = s.nextStayingExtra(nextExtra)
			if s.hasRank(nextExtra) {
				s.Members[nextExtra].Extra = false
				lost.Extra = true
			}
		}
	}
}

// anyExtraCanFill is false if the gap's member must be in one particular place or role, since an extra may be anywhere.
func (r *Record) anyExtraCanFill(gap *Member) bool {
	return r.Topology.Segment == 0 && len(r.Roles[gap.Role].PermanentGroups()) == 0 && !r.isComposite() && !gap.Expected
}

// nextStayingExtra returns the first rank, from the given one on, of an extra that is staying.
// If there is none, it returns the number of members.
func (r *Record) nextStayingExtra(from int) int {
	for rank := from; rank < len(r.Members); rank++ {
		if m := &r.Members[rank]; m.Extra && m.staying() {
			return rank
		}
	}
	return len(r.Members)
}

// updateSizeAndClass makes the gang's size and priority class follow its live and pending Pods,
// all of which a rollout may replace. The class is that of the highest Pod.
func (s *step) updateSizeAndClass() {
	var podRoles []int
	neededAndEnded := 0
	for rank := range s.Members {
		m := &s.Members[rank]
		if m.live() {
			podRoles = append(podRoles, m.Role)
		} else if m.needed() {
			neededAndEnded++
		}
	}
	// The pending Pods may be the replacements of the ended members, so only the larger number counts.
	live := len(podRoles)
	s.Size = max(s.Adoption.Min, live+max(neededAndEnded, len(s.Adoption.Pending)))

	for _, pod := range s.Adoption.Pending {
		podRoles = append(podRoles, pod.Role)
	}
	if len(podRoles) > 0 {
		byClass := func(a, b int) int { return cmp.Compare(s.Roles[a].Class.Value, s.Roles[b].Class.Value) }
		s.Class = s.Roles[slices.MaxFunc(podRoles, byClass)].Class
	}
}

// finishAsMembersEnded ends a gang that fills gaps, once all its members have ended and no more will come.
func (s *step) finishAsMembersEnded() {
	failed := s.firstToEnd(func(m *Member) bool { return m.isGap() && m.State == events.MemberFailed })
	anyDeleted := s.anyMember(func(m *Member) bool { return m.isGap() && m.State == events.MemberStopped })
	switch {
	case s.Adoption.Phase == PhaseSucceeded:
		s.finish(events.StateSucceeded, "", "")
	case failed != noRank:
		s.FirstFailure = &failed
		s.finish(events.StateFailed, cmp.Or(s.Members[failed].Reason, events.ReasonMemberFailed), s.failureMessage(failed))
	case s.Adoption.Phase == PhaseFailed:
		s.finish(events.StateFailed, events.ReasonMemberFailed, s.Adoption.Cause)
	case anyDeleted:
		s.finish(events.StateCancelled, events.ReasonWithdrawn, cmp.Or(s.Adoption.Cause, "its Pods were deleted"))
	default:
		s.finish(events.StateSucceeded, "", "")
	}
}
