package gang

import (
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// A start has two phases. First every cluster prepares its members, which can be undone. Only when
// all have does any cluster bind its members to their nodes, where they run.

// Preparing says what a cluster waits for before it can be prepared, such as a volume.
type Preparing struct {
	Attempt int
	Message string
}

func (in Preparing) apply(s *step) bool {
	message := truncate(in.Message, maxMessage)
	if !s.isIn(in.Attempt, events.StatePlaced) || s.Message == message {
		return false
	}
	s.Message = message
	return true
}

// DiskFull says that a start waits for room on its cluster's disk. That is no fault
// of the gang's, so its start timeout begins again.
type DiskFull struct {
	Attempt int
	Cluster string
}

func (in DiskFull) apply(s *step) bool {
	if !s.isIn(in.Attempt, events.StatePlaced, events.StateBinding) {
		return false
	}
	// The cluster repeats this input several times a second, and each change to the record is a write.
	if s.now.Sub(s.PausedAt) < s.StartTimeout/4 {
		return false
	}
	s.PausedAt = s.now
	s.Message = "the disk of cluster " + in.Cluster + " is full"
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
	if s.Attempt != in.Attempt || !s.AwaitsPrepare(in.Cluster) {
		return false
	}
	s.Prepared = appendNew(s.Prepared, in.Cluster)
	if s.Members[0].Cluster == in.Cluster {
		s.Leader = in.Leader
	}
	if len(s.Prepared) < len(s.Clusters) {
		return true
	}
	s.State = events.StateBinding // not by enter, since the start's deadline stays
	s.Message = ""
	if len(s.Clusters) > 1 {
		s.emit(events.Binding) // wakes the clusters that were ready earlier
	}
	return true
}

// Bound says that a cluster has handed each of its members to a node.
type Bound struct {
	Attempt int
	Cluster string
}

func (in Bound) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.AwaitsBind(in.Cluster) {
		return false
	}
	s.Bound = appendNew(s.Bound, in.Cluster)
	if !s.FullyBound() {
		return true
	}
	s.Deadline = time.Time{} // from here, only the cluster can tell a slow start from a stalled one; see [Stalled]
	s.emit(events.Bound)
	if len(s.Adoption.Pending) > 0 {
		s.emitJoining()
	}
	s.runIfStarted()
	s.judge()
	return true
}

// runIfStarted moves to running once every cluster is bound and the minimum has started.
func (s *step) runIfStarted() {
	if s.State != events.StateBinding || !s.FullyBound() {
		return
	}
	if !s.anyMember((*Member).yetToStart) {
		s.run()
	}
}

func (m *Member) yetToStart() bool { return m.needed() && !m.Started && !m.Released }

// recordUnseenStart takes a stopping gang through the steps of its start that it has missed,
// if its members ran and ended before anyone saw them start.
func (s *step) recordUnseenStart() {
	if !s.StartedAt.IsZero() {
		return
	}
	s.enter(events.StateBinding, "", "")
	if !s.FullyBound() {
		s.Bound = s.Clusters
		s.emit(events.Bound)
	}
	s.run()
}

func (s *step) run() {
	s.StartedAt = s.lastStart()
	s.enter(events.StateRunning, "", "")
	s.Deadline = s.timeLimitEnd()
	s.emit(events.Running)
	s.attachDeadline()
}

// StartFailed says that a cluster could not prepare or start its members.
type StartFailed struct {
	Attempt int
	// Rank is the member at fault.
	Rank    int
	Message string
	// Race says that the cluster has changed since the placement, so a new placement may succeed. It spends no restart.
	Race bool
	// Admitted has what the next placement must allow for, by the index of the role.
	Admitted map[int]*model.Admitted
}

func (in StartFailed) apply(s *step) bool {
	if !s.isIn(in.Attempt, events.StatePlaced, events.StateBinding) || !s.hasRank(in.Rank) {
		return false
	}
	reason := events.ReasonStartFailed
	if in.Race {
		reason = events.ReasonLostRace
	}
	if len(in.Admitted) > 0 {
		s.Roles = model.RolesWithAdmitted(s.Roles, in.Admitted)
		s.Generation++
	}
	s.FirstFailure = &in.Rank
	s.undoStart(reason, s.memberName(in.Rank)+" could not start: "+in.Message)
	return true
}

// undoStart gives up an attempt that is below its minimum, whatever the gang's failure policy.
// After a lost race the gang is placed again. Otherwise the attempt has failed.
func (s *step) undoStart(reason events.Reason, message string) {
	if reason == events.ReasonLostRace {
		s.stop(events.StateQueued, reason, message)
		return
	}
	if s.MultiPiece && s.OnMemberFailure != model.RestartGang {
		message += ". Job has fail fast flag set - this job will no longer be retried" // Armada's words, which scripts look for
	}
	s.failAttempt(reason, message)
}
