package gang

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
)

// Wait gives the reason why a gang in line cannot be placed.
type Wait struct {
	Attempt int           `json:"attempt"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	events.Outlook
}

func (in Wait) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.InLine() || s.Reason == in.Reason {
		return false
	}
	s.enter(events.StateQueued, 0, in.Reason, in.Message)
	s.emit(events.Unschedulable).Outlook = in.Outlook
	return true
}

// Place gives a gang its nodes. It is refused unless the slots, which are in
// rank order, hold the minimum of every role.
type Place struct {
	Attempt int    `json:"attempt"`
	Slots   []Slot `json:"slots"`
	Domain  string `json:"domain,omitempty"`
	Lender  string `json:"lender,omitempty"`
}

func (in Place) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.InLine() {
		return false
	}
	rest := in.Slots
	for i := range s.Roles {
		role, n := &s.Roles[i], 0
		for ; len(rest) > 0 && rest[0].Role == i; n, rest = n+1, rest[1:] {
			s.Members = append(s.Members, Member{Slot: rest[0], Extra: n >= role.Min, Status: Status{State: events.MemberPending}})
			s.Clusters = with(s.Clusters, rest[0].Cluster)
		}
		if n < role.Min || n > role.Count {
			return false
		}
	}
	if len(rest) > 0 {
		return false
	}
	s.PlacedAt, s.Domain, s.Lender = s.now, in.Domain, in.Lender
	s.enter(events.StatePlaced, s.StartTimeout, "", "")
	s.emit(events.Placed).Deadline = s.Deadline
	return true
}

// Prepared says that a cluster is ready to start its members. Once every
// cluster is, the gang is binding, and only then may any member start.
type Prepared struct {
	Attempt int
	Cluster string
	// Leader counts only from the cluster that has rank 0.
	Leader Leader
}

func (in Prepared) apply(s *step) bool {
	if !s.in(in.Attempt, events.StatePlaced) || !s.Awaits(in.Cluster, s.Prepared) {
		return false
	}
	s.Prepared = with(s.Prepared, in.Cluster)
	if s.Members[0].Cluster == in.Cluster {
		s.Leader = in.Leader
	}
	if len(s.Prepared) == len(s.Clusters) {
		s.State = events.StateBinding
		if len(s.Clusters) > 1 {
			s.emit(events.Binding) // wakes the clusters that were ready earlier
		}
	}
	return true
}

// Bound says that a cluster has handed each of its members to a node.
type Bound struct {
	Attempt int
	Cluster string
}

func (in Bound) apply(s *step) bool {
	if !s.in(in.Attempt, events.StateBinding) || !s.Awaits(in.Cluster, s.Bound) {
		return false
	}
	s.Bound = with(s.Bound, in.Cluster)
	if len(s.Bound) == len(s.Clusters) {
		s.emit(events.Bound)
		s.runIfStarted()
		s.judge()
	}
	return true
}

// runIfStarted moves to running once every cluster is bound and the minimum has started.
func (s *step) runIfStarted() {
	if s.State != events.StateBinding || len(s.Bound) < len(s.Clusters) ||
		slices.ContainsFunc(s.Members, func(m Member) bool { return !m.Extra && !m.Started }) {
		return
	}
	s.StartedAt = s.now
	s.enter(events.StateRunning, s.TimeLimit(), "", "")
	s.emit(events.Running).Deadline = s.Deadline
}

// StartFailed says that a cluster could not prepare or start its members.
type StartFailed struct {
	Attempt int
	// Rank is the member at fault.
	Rank    int
	Message string
}

func (in StartFailed) apply(s *step) bool {
	if !s.in(in.Attempt, events.StatePlaced, events.StateBinding) || in.Rank < 0 || in.Rank >= len(s.Members) {
		return false
	}
	s.FirstFailure = &in.Rank
	s.undoStart(events.ReasonStartFailed, s.member(in.Rank)+" could not start: "+in.Message)
	return true
}

// undoStart gives up an attempt whose minimum did not start, under every policy.
func (s *step) undoStart(reason events.Reason, message string) {
	if s.Joinable && s.OnMemberFailure != RestartGang {
		message += ". Job has fail fast flag set - this job will no longer be retried"
	}
	s.fail(reason, message)
}
