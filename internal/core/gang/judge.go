package gang

import (
	"cmp"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// judge decides what the members' states mean for the gang: whether it goes on, stops or has ended.
func (s *step) judge() {
	switch {
	case s.State == events.StateStopping:
		s.judgeStop()
	case s.FillsGaps() && s.FullyBound():
		s.judgeWithGaps()
	case s.State == events.StateRunning:
		s.judgeRun()
	default:
		s.judgeStart()
	}
}

// judgeStop ends the attempt once its members are gone. Reports come late, so the members may turn out
// to have ended by themselves before the gang was told to stop. Then their own outcome stands.
func (s *step) judgeStop() {
	switch {
	case s.endedWithinTimeLimit():
		s.judgeRun()
	case s.succeededBeforePreemption():
		s.PreemptedBy = ""
		s.recordUnseenStart()
		s.judgeRun()
	default:
		s.endAttemptIfGone()
	}
}

// succeededBeforePreemption reports whether the members of a preempted gang are gone, and had already made it succeed.
// A member that was told to stop is reported as stopped, whatever its exit code, so it never counts as a success.
// In a gang that fills gaps more members may be yet to come, so those at hand prove nothing.
func (r *Record) succeededBeforePreemption() bool {
	if r.Reason != events.ReasonPreempted || r.FillsGaps() || !r.allEnded() || r.anyMember((*Member).yetToStart) {
		return false
	}
	firstFailed := r.firstToEnd((*Member).endedWithoutSuccess)
	if firstFailed == noRank {
		return true
	}
	// A launcher that exits after the preemption may have done so because its workers were told to stop.
	gangEnder := r.gangEnder()
	return r.FirstFailure == nil && r.endedBefore(gangEnder, firstFailed) && r.Members[gangEnder].EndedAt.Before(r.Since)
}

// judgeStart undoes the start if a needed member will never run. It leaves ordinary exits for later,
// so that a gang which ends at once still passes through running.
func (s *step) judgeStart() {
	rank := s.firstToEnd((*Member).breaksStart)
	if rank == noRank {
		return
	}
	s.FirstFailure = &rank
	s.undoStart(cmp.Or(s.Members[rank].Reason, events.ReasonStartFailed), s.failureMessage(rank))
}

func (m *Member) breaksStart() bool {
	if m.Extra || m.Expected {
		return false
	}
	if m.State.Ended() {
		return !m.Started || m.vanished()
	}
	return m.Stuck()
}

// judgeRun decides for a running gang that does not fill gaps. The attempt is over when a failure is
// fatal, when a role with endsGang has succeeded, or when every member has ended.
func (s *step) judgeRun() {
	firstFailed := s.firstToEnd((*Member).endedWithoutSuccess)
	fatal := s.firstToEnd(s.isFatal)
	gangEnder := s.gangEnder()

	// Workers often die when their launcher exits, and that is no failure.
	failuresIgnored := s.FirstFailure == nil && s.endedBefore(gangEnder, firstFailed)
	if failuresIgnored {
		firstFailed, fatal = noRank, noRank
	}
	if s.FirstFailure == nil && firstFailed != noRank {
		s.FirstFailure = &firstFailed
	}

	switch {
	case s.exceededTimeLimit(fatal, gangEnder):
		s.failAtTimeLimit()
	case fatal != noRank:
		s.failForMember(fatal)
	case gangEnder == noRank && !s.allEnded():
		return // the gang runs on
	case s.FirstFailure != nil:
		s.failForMember(*s.FirstFailure)
	case failuresIgnored || !s.allEnded():
		role := s.Roles[s.Members[gangEnder].Role].Name
		s.stop(events.StateSucceeded, events.ReasonRoleEnded, fmt.Sprintf("role %s finished, which ends the gang", role))
	default:
		s.finish(events.StateSucceeded, "", "")
	}
}

// endedBefore reports whether both ranks name members, and the first ended before the second.
func (r *Record) endedBefore(first, second int) bool {
	return first != noRank && second != noRank && r.Members[first].EndedAt.Before(r.Members[second].EndedAt)
}

// isFatal reports whether the member has failed in a way that stops the others. Under the policy
// continue, a crash does not, unless the member is of a role with endsGang. A vanished member always does.
func (r *Record) isFatal(m *Member) bool {
	if !m.endedWithoutSuccess() {
		return false
	}
	return r.OnMemberFailure != model.Continue || m.vanished() || r.Roles[m.Role].EndsGang
}

// gangEnder finds the first role with endsGang whose needed members have all succeeded.
// It returns the rank of the last of those members to end, or noRank if there is no such role.
func (r *Record) gangEnder() int {
	lastToEnd, succeeded := noRank, 0
	for rank := range r.Members {
		m := &r.Members[rank]
		role := &r.Roles[m.Role]
		if !role.EndsGang || m.Extra || m.State != events.MemberSucceeded {
			continue
		}
		// A role's members have consecutive ranks, so the count begins again with each role.
		if lastToEnd == noRank || r.Members[lastToEnd].Role != m.Role {
			lastToEnd, succeeded = rank, 0
		}
		if m.EndedAt.After(r.Members[lastToEnd].EndedAt) {
			lastToEnd = rank
		}
		succeeded++
		if succeeded == role.Min {
			return lastToEnd
		}
	}
	return noRank
}
