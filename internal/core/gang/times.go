package gang

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// A gang's times are its members' own, since after an outage the reports of starts and ends come late.

// lastStart is when the last needed member started.
func (s *step) lastStart() time.Time {
	var last time.Time
	for rank := range s.Members {
		if m := &s.Members[rank]; m.needed() && m.Started {
			last = later(last, cmp.Or(m.StartedAt, s.now))
		}
	}
	return s.clampToAttempt(last)
}

// lastEnd is when the last member ended, or now if the gang ends with no members.
func (s *step) lastEnd() time.Time {
	if len(s.Members) == 0 {
		return s.now
	}
	last := s.StartedAt
	for rank := range s.Members {
		if m := &s.Members[rank]; !m.Expected {
			last = later(last, cmp.Or(m.EndedAt, s.now))
		}
	}
	return s.clampToAttempt(last)
}

// clampToAttempt keeps a time from a node's clock, which may be wrong, between the placement and now.
func (s *step) clampToAttempt(t time.Time) time.Time {
	if t.IsZero() || t.After(s.now) {
		return s.now
	}
	return later(t, s.PlacedAt).UTC()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// timeLimitEnd is when Muster is to stop a started attempt for its time limit. It is zero if that is never.
func (r *Record) timeLimitEnd() time.Time {
	limit := r.TimeLimit()
	if limit == 0 || !r.source().enforcesTimeLimit() {
		return time.Time{}
	}
	return r.StartedAt.Add(limit)
}

func (s *step) failAtTimeLimit() {
	s.failAttempt(events.ReasonTimeLimitExceeded, fmt.Sprintf("ran for its time limit of %s", s.TimeLimit()))
}

// ranPast reports whether the member ran and ended after a time. For a member that
// never started, EndedAt is only when it was given up.
func (m *Member) ranPast(t time.Time) bool { return m.Started && m.EndedAt.After(t) }

// exceededTimeLimit reports whether a member ended after the time limit, while the gang's outcome was still open.
// deciders are the ranks, or noRank, whose ends decide the outcome. If one of those ended in time, its outcome stands.
func (r *Record) exceededTimeLimit(deciders ...int) bool {
	limitEnd := r.timeLimitEnd()
	if limitEnd.IsZero() {
		return false
	}
	endedLate := func(m *Member) bool { return m.ranPast(limitEnd) }
	for _, rank := range deciders {
		if rank != noRank && !endedLate(&r.Members[rank]) {
			return false
		}
	}
	return r.anyMember(endedLate)
}

// endedWithinTimeLimit reports whether a gang that is stopping for its time limit turns out to
// have ended by itself, in time. That happens when the reports come later than the timer.
func (r *Record) endedWithinTimeLimit() bool {
	limitEnd := r.timeLimitEnd()
	if r.Reason != events.ReasonTimeLimitExceeded || limitEnd.IsZero() {
		return false
	}
	return !r.anyMember(func(m *Member) bool {
		stoppedForLimit := m.Started && m.State == events.MemberStopped && !m.Preempted
		return m.live() || stoppedForLimit || m.ranPast(limitEnd)
	})
}
