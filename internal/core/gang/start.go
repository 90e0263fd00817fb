package gang

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Wait gives the reason why a gang in line cannot be placed, or its joiners.
type Wait struct {
	Attempt int           `json:"attempt"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	events.Outlook
}

func (in Wait) apply(s *step) bool {
	in.Message = clip(in.Message, maxMessage)
	switch {
	case s.Attempt != in.Attempt:
		return false
	// Slurm gives a reason at once, and an expected start only when backfill has run.
	case s.InLine() && (s.Reason != in.Reason || s.Placeholder != nil && !s.Estimated && !in.EstimatedStart.IsZero()):
		s.Reason, s.Message, s.Estimated = in.Reason, in.Message, s.Placeholder != nil && !in.EstimatedStart.IsZero()
	case s.JoinWait.Reason != in.Reason && len(s.Joiners()) > 0:
		s.JoinWait = Wait{Reason: in.Reason, Message: in.Message}
	default:
		return false
	}
	data := s.emit(events.Unschedulable)
	data.Reason, data.Message, data.Outlook = in.Reason, in.Message, in.Outlook
	return true
}

// Place gives a gang its nodes. It is refused unless the slots, which are in
// rank order, hold the minimum of every role.
type Place struct {
	Attempt int `json:"attempt"`
	// Generation is the record's.
	Generation int    `json:"generation,omitempty"`
	Slots      []Slot `json:"slots"`
	Domain     string `json:"domain,omitempty"`
	// SlurmJob is the Slurm job whose nodes these are, if any.
	SlurmJob int64  `json:"slurmJob,omitempty"`
	Lender   string `json:"lender,omitempty"`
}

func (in Place) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.InLine() || s.Generation != in.Generation || s.Allocation.Job != in.SlurmJob {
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
	if s.Adopted() {
		s.giveSlots()
	}
	s.PlacedAt, s.Domain, s.Lender = s.now, in.Domain, in.Lender
	s.enter(events.StatePlaced, s.StartTimeout, "", "")
	s.emit(events.Placed).Deadline = s.Deadline
	return true
}

// Preparing says what a cluster waits for before it can be prepared, such as a volume.
type Preparing struct {
	Attempt int
	Message string
}

func (in Preparing) apply(s *step) bool {
	in.Message = clip(in.Message, maxMessage)
	if !s.in(in.Attempt, events.StatePlaced) || s.Message == in.Message {
		return false
	}
	s.Message = in.Message
	return true
}

// DiskFull says that a start waits for room on its cluster's disk. That is no fault
// of the gang's, so its start timeout begins again.
type DiskFull struct {
	Attempt int
	Cluster string
}

func (in DiskFull) apply(s *step) bool {
	// It is said again and again, and each change is a write.
	if !s.in(in.Attempt, events.StatePlaced, events.StateBinding) || s.now.Sub(s.PausedAt) < s.StartTimeout/4 {
		return false
	}
	s.PausedAt, s.Message = s.now, "the disk of cluster "+in.Cluster+" is full"
	if !s.Deadline.IsZero() {
		s.Deadline = s.now.Add(s.StartTimeout)
	}
	return true
}

// StartTimedFrom is when the start timeout last began.
func (r *Record) StartTimedFrom() time.Time { return later(r.Since, r.PausedAt) }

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
		s.State, s.Message = events.StateBinding, ""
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
		s.Deadline = time.Time{} // only the cluster can tell a slow start from a stalled one; see [Stalled]
		s.emit(events.Bound)
		if len(s.Adoption.Pending) > 0 {
			s.tellJoiners()
		}
		s.runIfStarted()
		s.judge()
	}
	return true
}

// runIfStarted moves to running once every cluster is bound and the minimum has started.
func (s *step) runIfStarted() {
	awaited := func(m Member) bool { return !m.Extra && !m.Started && !m.Released }
	if s.State != events.StateBinding || !s.FullyBound() || slices.ContainsFunc(s.Members, awaited) {
		return
	}
	s.StartedAt = s.lastStart()
	s.enter(events.StateRunning, 0, "", "")
	s.Deadline = s.limitEnds()
	s.emit(events.Running).Deadline = s.Deadline
}

// StartFailed says that a cluster could not prepare or start its members.
type StartFailed struct {
	Attempt int
	// Rank is the member at fault.
	Rank    int
	Message string
	// Race says that something changed under the start, and another may succeed.
	Race bool
}

func (in StartFailed) apply(s *step) bool {
	if !s.in(in.Attempt, events.StatePlaced, events.StateBinding) || in.Rank < 0 || in.Rank >= len(s.Members) {
		return false
	}
	s.FirstFailure = &in.Rank
	reason := events.ReasonStartFailed
	if in.Race {
		reason = events.ReasonLostRace
	}
	s.undoStart(reason, s.member(in.Rank)+" could not start: "+in.Message)
	return true
}

// undoStart gives up an attempt whose minimum did not start, under every policy.
func (s *step) undoStart(reason events.Reason, message string) {
	if reason == events.ReasonLostRace {
		s.stop(events.Stopping, events.StateQueued, reason, message)
		return
	}
	if s.MultiPiece && s.OnMemberFailure != model.RestartGang {
		message += ". Job has fail fast flag set - this job will no longer be retried"
	}
	s.fail(reason, message)
}

// Obstacle is what keeps the member from being placed, however much room there is.
func Obstacle(n *model.Needs) Wait {
	switch {
	case n.Unsupported != "":
		return Wait{Reason: events.ReasonUnsupportedConstraint, Message: n.Unsupported}
	case n.Awaited != "":
		return Wait{Reason: events.ReasonClaimsNotReady, Message: n.Awaited}
	}
	return Wait{}
}
