package gang

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// A gang's times are its members' own, since word of a start or an end comes late after an outage.

// lastStart is when the last needed member started.
func (s *step) lastStart() time.Time {
	var last time.Time
	for i := range s.Members {
		if m := &s.Members[i]; !m.Extra && m.Started {
			last = later(last, cmp.Or(m.StartedAt, s.now))
		}
	}
	return s.sincePlaced(last)
}

// lastEnd is when the last member ended, or now if the gang ends with none.
func (s *step) lastEnd() time.Time {
	if len(s.Members) == 0 {
		return s.now
	}
	last := s.StartedAt
	for i := range s.Members {
		if m := &s.Members[i]; !m.Expected {
			last = later(last, cmp.Or(m.EndedAt, s.now))
		}
	}
	return s.sincePlaced(last)
}

// sincePlaced keeps a time from a node's clock, which may be wrong, between the placement and now.
func (s *step) sincePlaced(t time.Time) time.Time {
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

// limitEnds is when a started attempt reaches its time limit, or zero. An adopted
// gang has none: each Pod has its own, which its kubelet enforces.
func (r *Record) limitEnds() time.Time {
	limit := r.TimeLimit()
	if limit == 0 || r.Adopted() {
		return time.Time{}
	}
	return r.StartedAt.Add(limit)
}

func (s *step) failAtLimit() {
	s.fail(events.ReasonTimeLimitExceeded, fmt.Sprintf("ran for its time limit of %s", s.TimeLimit()))
}

// outranLimit reports whether a member ran past the time limit before the outcome was
// decided. deciders are the ranks whose ends decide it, or -1.
func (s *step) outranLimit(deciders ...int) bool {
	limit := s.limitEnds()
	if limit.IsZero() {
		return false
	}
	late := func(m Member) bool { return m.EndedAt.After(limit) }
	for _, rank := range deciders {
		if rank >= 0 && !late(s.Members[rank]) {
			return false
		}
	}
	return slices.ContainsFunc(s.Members, late)
}

// endedInTime reports whether a time limit fell only because word of the members' ends came late.
func (s *step) endedInTime() bool {
	limit := s.limitEnds()
	return s.Reason == events.ReasonTimeLimitExceeded && !limit.IsZero() && !slices.ContainsFunc(s.Members, func(m Member) bool {
		return !m.State.Ended() || m.State == events.MemberStopped && !m.Preempted || m.EndedAt.After(limit)
	})
}
