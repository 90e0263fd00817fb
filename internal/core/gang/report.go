package gang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Report is a batch of changes to members, as their cluster saw them.
type Report struct {
	Attempt int      `json:"attempt"`
	Changes []Change `json:"changes"`
}

// Change is the status of the member with a rank.
type Change struct {
	Rank int `json:"rank"`
	// Pod is the UID of an adopted member's, since a replacement inherits the rank.
	Pod string `json:"pod,omitempty"`
	Status
}

// AdvancedBy reports whether a status takes the member forward. A member never goes
// back, so a late report is harmless.
func (m *Member) AdvancedBy(status Status) bool {
	switch {
	case m.State.Ended() || status.State == "" || m.State == events.MemberRunning && status.State == events.MemberPending:
		return false
	case m.State == status.State:
		return status.Leaving && !m.Leaving || status.Reason != "" && m.Reason == ""
	}
	return true
}

func (in Report) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.HoldsRoom() {
		return false
	}
	var changed []int
	for _, c := range in.Changes {
		if c.Rank < 0 || c.Rank >= len(s.Members) {
			continue
		}
		// Before binding nothing has been started, whatever a report says.
		if m := &s.Members[c.Rank]; m.Pod.UID == c.Pod && m.AdvancedBy(c.Status) && (s.State != events.StatePlaced || !c.Started) {
			c.Started, c.Leaving = c.Started || m.Started, c.Leaving || m.Leaving
			c.Message = clip(c.Message, maxMemberMessage)
			c.StartedAt = cmp.Or(m.StartedAt, c.StartedAt)
			if c.Started && c.Reason == events.ReasonLostRace { // its kubelet has restarted, and no longer admits it
				c.Reason = events.ReasonMemberLost
			}
			m.Status = c.Status
			changed = append(changed, c.Rank)
			if s.Adopted() && c.State == events.MemberFailed && c.Reason == events.ReasonStartFailed {
				s.JoinWait = Wait{Reason: c.Reason, Message: s.failure(c.Rank)}
			}
		}
	}
	if len(changed) == 0 {
		return false
	}
	s.runIfStarted()
	s.tellMembers(changed)
	s.judge()
	return true
}

func (s *step) tellMembers(ranks []int) {
	for batch := range slices.Chunk(ranks, membersPerEvent) {
		data := s.emit(events.Members)
		data.Reason, data.Message = "", ""
		for _, rank := range batch {
			data.Members = append(data.Members, s.Describe(rank))
		}
	}
}

// ClusterLost gives up every member on a cluster that has fallen silent. An adopted
// gang could run nowhere else, so it is left alone unless it is stopping.
type ClusterLost struct {
	Attempt int
	Cluster string
	// OnlyIfStopping leaves a submitted gang alone in the same way.
	OnlyIfStopping bool
}

func (in ClusterLost) apply(s *step) bool {
	if (s.Adopted() || in.OnlyIfStopping) && s.State != events.StateStopping {
		return false
	}
	report := Report{Attempt: in.Attempt}
	for rank := range s.Members {
		if s.Members[rank].Cluster == in.Cluster {
			report.Changes = append(report.Changes, Change{Rank: rank, Pod: s.Members[rank].Pod.UID, Status: Status{
				State: events.MemberFailed, Reason: events.ReasonLeaseExpired, EndedAt: s.now,
				Message: "Lease expired: cluster " + in.Cluster + " stopped reporting",
			}})
		}
	}
	return report.apply(s)
}

// judge decides what the members' states mean for the gang.
func (s *step) judge() {
	switch {
	case s.State == events.StateStopping && s.endedInTime():
		s.judgeRun()
	case s.State == events.StateStopping && s.succeededBeforePreemption():
		s.PreemptedBy = ""
		s.judgeRun()
	case s.State == events.StateStopping:
		s.endIfGone()
	case s.Adopted() && s.FullyBound():
		s.judgeAdopted()
	case s.State == events.StateRunning:
		s.judgeRun()
	default:
		s.judgeStart()
	}
}

// succeededBeforePreemption reports whether a gang was preempted only because word of its
// members' ends came late. A member that was told to stop is stopped, whatever its exit code.
func (s *step) succeededBeforePreemption() bool {
	unfinished := func(m Member) bool { return !m.Extra && m.State != events.MemberSucceeded }
	return s.Reason == events.ReasonPreempted && !s.Adopted() && !s.StartedAt.IsZero() && s.allEnded() && !slices.ContainsFunc(s.Members, unfinished)
}

// judgeStart leaves exits for later, so that a gang which ends at once still
// passes through running.
func (s *step) judgeStart() {
	rank := s.earliest(func(m *Member) bool {
		return !m.Extra && !m.Expected && (m.Stuck() || m.State.Ended() && (!m.Started || m.vanished()))
	})
	if rank < 0 {
		return
	}
	s.FirstFailure = &rank
	s.undoStart(cmp.Or(s.Members[rank].Reason, events.ReasonStartFailed), s.failure(rank))
}

func (s *step) judgeRun() {
	first, fatal := s.earliest((*Member).failed), s.earliest(s.fatal)
	// Workers often die when their launcher leaves, and that is no failure.
	finisher := s.finisher()
	excused := first >= 0 && finisher >= 0 && s.FirstFailure == nil && s.Members[finisher].EndedAt.Before(s.Members[first].EndedAt)
	if excused {
		first, fatal = -1, -1
	}
	if first >= 0 && s.FirstFailure == nil {
		s.FirstFailure = &first
	}

	switch {
	case s.outranLimit(fatal, finisher):
		s.failAtLimit()
	case fatal >= 0:
		s.failFor(fatal)
	case finisher < 0 && !s.allEnded():
	case s.FirstFailure != nil:
		s.failFor(*s.FirstFailure)
	case excused || !s.allEnded():
		s.stop(events.Stopping, events.StateSucceeded, events.ReasonRoleEnded,
			fmt.Sprintf("role %s finished, which ends the gang", s.Roles[s.Members[finisher].Role].Name))
	default:
		s.finish(events.StateSucceeded, "", "")
	}
}

// failed reports whether a needed member has ended without success.
func (m *Member) failed() bool {
	return !m.Extra && m.State.Ended() && m.State != events.MemberSucceeded
}

// fatal reports whether a member's failure stops the others. A crash may leave them
// running. Losing a member, or the one that the rest depend on, never does.
func (r *Record) fatal(m *Member) bool {
	return m.failed() && (r.OnMemberFailure != model.Continue || m.vanished() || r.Roles[m.Role].EndsGang)
}

// Stuck reports whether the member cannot start, and will not end by itself.
func (s Status) Stuck() bool { return s.State == events.MemberPending && s.Reason != "" }

func (m *Member) vanished() bool {
	return m.Reason == events.ReasonMemberLost || m.Reason == events.ReasonLeaseExpired
}

// earliest is the rank of the matching member that ended first, or -1.
func (s *step) earliest(match func(*Member) bool) int {
	best := -1
	for rank := range s.Members {
		if m := &s.Members[rank]; match(m) && (best < 0 || m.EndedAt.Before(s.Members[best].EndedAt)) {
			best = rank
		}
	}
	return best
}

// finisher is the rank of the last member of an endsGang role whose needed
// members have all succeeded, or -1.
func (s *step) finisher() int {
	last, succeeded := -1, 0
	for rank := range s.Members {
		m := &s.Members[rank]
		if !s.Roles[m.Role].EndsGang || m.Extra || m.State != events.MemberSucceeded {
			continue
		}
		if last < 0 || s.Members[last].Role != m.Role {
			last, succeeded = rank, 0
		}
		if m.EndedAt.After(s.Members[last].EndedAt) {
			last = rank
		}
		succeeded++
		if succeeded == s.Roles[m.Role].Min {
			return last
		}
	}
	return -1
}

func (r *Record) allEnded() bool {
	return !slices.ContainsFunc(r.Members, func(m Member) bool { return !m.State.Ended() })
}

func (s *step) failFor(rank int) {
	s.fail(cmp.Or(s.Members[rank].Reason, events.ReasonMemberFailed), s.failure(rank))
}

// failure says how a member ended.
func (s *step) failure(rank int) string {
	m := &s.Members[rank]
	text := s.member(rank) + " "
	switch {
	case m.vanished():
		text += "is lost"
	case !m.Started:
		text += "could not start"
	case m.ExitCode != nil:
		text += fmt.Sprintf("exited with code %d", *m.ExitCode)
	default:
		text += string(m.State)
	}
	if m.Message != "" {
		text += ": " + m.Message
	}
	return text
}

func (s *step) member(rank int) string {
	m := &s.Members[rank]
	return fmt.Sprintf("rank %d (%s) on %s", rank, cmp.Or(m.Pod.Name, s.Roles[m.Role].Name), m.Node)
}
