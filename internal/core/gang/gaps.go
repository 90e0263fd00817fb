package gang

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// overdue is later than any timer is while the services are up.
const overdue = 5 * time.Second

// awaitsReplacement reports whether the gang keeps room for a lost member. An expected one counts once a Pod has come.
func (r *Record) awaitsReplacement() bool {
	return !r.Adoption.Phase.Over() && slices.ContainsFunc(r.Members, func(m Member) bool {
		return m.gap() && !m.Released && (!m.Expected || len(r.Adoption.Pending) > 0)
	})
}

// giveUpGaps follows a wait for replacements.
//
// The other members are stopped only if the workload has replacements that find no room, so that
// they would idle for ever. If none has appeared, the workload may have been scaled down and
// its minimum left as it was, so they run on.
func (s *step) giveUpGaps() {
	unstarted := s.earliest(func(m *Member) bool { return m.gap() && m.State == events.MemberFailed && !m.Started })
	switch {
	case s.allEnded():
		s.conclude()
	case s.now.Sub(s.Deadline) > overdue, s.couldRestart() && !s.foundNoRoom():
		// Muster was down, or has yet to finish placing a replacement.
		s.tellJoiners()
		s.Deadline = s.now.Add(min(s.StartTimeout, time.Minute))
		s.Outbox[0].Data.Deadline = s.Deadline
	case s.couldRestart():
		rank := s.earliest(s.lost)
		s.FirstFailure = &rank
		s.stopForGap(rank, events.ReasonNotReplaced, fmt.Sprintf("%s was not replaced within %s", s.member(rank), s.StartTimeout))
	case s.State == events.StateBinding && !s.Recovered && unstarted >= 0:
		s.FirstFailure = &unstarted
		s.stopForGap(unstarted, events.ReasonStartTimeout, fmt.Sprintf("the minimum did not start within %s: %s", s.StartTimeout, s.failure(unstarted)))
	default:
		s.releaseGaps()
	}
}

// couldRestart reports whether the gang runs below its minimum, though its workload has
// the Pods for that, and would make the running ones again.
func (r *Record) couldRestart() bool {
	staying, needed := r.count((*Member).stays), r.Adoption.needed()
	return r.count(r.lost) > 0 && staying > 0 && staying < needed && staying+len(r.Adoption.Pending) >= needed && !r.Adoption.HasBarePod
}

// lost reports whether a gap is one for which the others may be stopped. A service's Pod that was
// merely deleted went in a rollout or a scale-down, and the others are still serving.
func (r *Record) lost(m *Member) bool {
	return m.gap() && !m.Released && (!r.LongRunning || m.State == events.MemberFailed)
}

func (r *Record) foundNoRoom() bool {
	return r.JoinWait.Reason != "" && r.JoinWait.Reason != events.ReasonAwaitingVictims
}

// stopForGap spends no restart if a kubelet's refusal made the gap.
func (s *step) stopForGap(rank int, reason events.Reason, message string) {
	if s.Members[rank].Reason == events.ReasonLostRace {
		reason = events.ReasonLostRace
	}
	s.undoStart(reason, message)
}

// releaseGaps frees the room that was kept for replacements.
func (s *step) releaseGaps() {
	var changed []int
	for rank := range s.Members {
		if m := &s.Members[rank]; m.gap() && !m.Released && !m.Expected {
			m.Released = true
			changed = append(changed, rank)
		}
	}
	s.Deadline = time.Time{}
	s.tellMembers(changed)
	s.runIfStarted()
}

// BelowMinimumMessage says that a gang was left running below its minimum, or is empty.
func (r *Record) BelowMinimumMessage() string {
	staying := r.count((*Member).stays)
	released := r.count(func(m *Member) bool { return m.gap() && m.Released })
	if !r.FullyBound() || staying == 0 || released == 0 {
		return ""
	}
	return fmt.Sprintf("%d of its minimum of %d Pods were not replaced within %s. It may have been scaled down or changed, so the other %d are left running",
		released, r.Needed, r.StartTimeout, staying)
}
