package gang

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// expireGaps acts when gaps have not been filled within the start timeout.
//
// The other members are stopped only if the workload has made replacements that find no room, so that
// the members would idle for ever. If no replacement has appeared, the workload may have been scaled
// down with its minimum left as it was. Then the members run on, and the gaps' room is freed.
func (s *step) expireGaps() {
	restartWouldHelp := s.restartWouldHelp()
	neverStarted := s.firstToEnd(func(m *Member) bool { return m.isGap() && m.State == events.MemberFailed && !m.Started })
	switch {
	case s.allEnded():
		s.finishAsMembersEnded()
	case s.timerIsLate(): // Muster was down, so the replacements have had no chance
		s.extendGapTimeout()
	case restartWouldHelp && !s.joinersFoundNoRoom(): // the pool's owner has yet to finish placing them
		s.extendGapTimeout()
	case restartWouldHelp:
		rank := s.firstToEnd(s.justifiesRestart)
		s.stopForGap(rank, events.ReasonNotReplaced, fmt.Sprintf("%s was not replaced within %s", s.memberName(rank), s.StartTimeout))
	case s.State == events.StateBinding && !s.Recovered && neverStarted != noRank:
		message := fmt.Sprintf("the minimum did not start within %s: %s", s.StartTimeout, s.failureMessage(neverStarted))
		s.stopForGap(neverStarted, events.ReasonStartTimeout, message)
	default:
		s.releaseGaps()
	}
}

func (s *step) extendGapTimeout() {
	s.emitJoining()
	s.Deadline = s.now.Add(min(s.StartTimeout, time.Minute))
	s.attachDeadline()
}

// restartWouldHelp reports whether the gang runs below its minimum, though its workload has made enough Pods
// to reach it, and would make the running Pods again if they were stopped.
func (r *Record) restartWouldHelp() bool {
	if !r.anyMember(r.justifiesRestart) || r.Adoption.HasBarePod {
		return false
	}
	staying := r.countMembers((*Member).staying)
	needed := r.Adoption.podsNeeded()
	runsBelowMinimum := staying > 0 && staying < needed
	return runsBelowMinimum && staying+len(r.Adoption.Pending) >= needed
}

// justifiesRestart reports whether the member is a gap for which the other members may be stopped. In a
// long-running workload, a Pod that was only deleted went in a rollout or a scale-down, and the others still serve.
func (r *Record) justifiesRestart(m *Member) bool {
	if r.LongRunning && m.State != events.MemberFailed {
		return false
	}
	return m.isKeptGap()
}

func (r *Record) joinersFoundNoRoom() bool {
	return r.JoinWait.Reason != "" && r.JoinWait.Reason != events.ReasonAwaitingVictims
}

// stopForGap gives up the attempt. It spends no restart if a kubelet's refusal made the gap.
func (s *step) stopForGap(rank int, reason events.Reason, message string) {
	if s.Members[rank].Reason == events.ReasonLostRace {
		reason = events.ReasonLostRace
	}
	s.FirstFailure = &rank
	s.undoStart(reason, message)
}

// releaseGaps frees the room that was kept for replacements, but not that of expected members.
func (s *step) releaseGaps() {
	var released []int
	for rank := range s.Members {
		m := &s.Members[rank]
		if m.isKeptGap() && !m.Expected {
			m.Released = true
			released = append(released, rank)
		}
	}
	s.Deadline = time.Time{}
	s.emitMembers(released)
	s.runIfStarted()
}

// BelowMinimumMessage says that the gang has been left running below its minimum. Otherwise it is "".
func (r *Record) BelowMinimumMessage() string {
	staying := r.countMembers((*Member).staying)
	released := r.countMembers(func(m *Member) bool { return m.isGap() && m.Released })
	if !r.FullyBound() || staying == 0 || released == 0 {
		return ""
	}
	return fmt.Sprintf("%d of its minimum of %d Pods were not replaced within %s. "+
		"It may have been scaled down or changed, so the other %d are left running", released, r.Needed, r.StartTimeout, staying)
}
