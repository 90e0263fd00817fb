package gang

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Stalled says that some bound members have still not started, and lists those that have made
// no progress for the start timeout. The list may be empty.
//
// A timer cannot say this. A Pod may pull its image for an hour, and while nobody
// observes a cluster, its members may have started unseen.
type Stalled struct {
	Attempt int
	Members []Stall
}

// Stall is one member that does not start, and what its cluster says of that.
type Stall struct {
	Rank int
	// Pod is the UID of an adopted member's Pod.
	Pod     string
	Message string
}

// Starting lists the ranks on a cluster that are bound, have not started, and can be [Stalled].
func (r *Record) Starting(cluster string) []int {
	var ranks []int
	for rank := range r.Members {
		m := &r.Members[rank]
		if m.Cluster == cluster && r.canStall(m) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// canStall is false for a recovered attempt, whose members may have run for weeks.
func (r *Record) canStall(m *Member) bool {
	return r.FullyBound() && !r.Recovered && !m.Started && r.source().timesStartOf(r, m)
}

// A stalled extra is marked as stuck, so that it is stopped alone. A stalled needed member undoes the start.
func (in Stalled) apply(s *step) bool {
	if s.Attempt != in.Attempt {
		return false
	}
	var stalledExtras []int
	for _, stall := range in.Members {
		if !s.hasRank(stall.Rank) {
			continue
		}
		m := &s.Members[stall.Rank]
		if m.Pod.UID != stall.Pod || !s.canStall(m) {
			continue
		}
		m.Reason = events.ReasonStartTimeout
		m.Message = truncate(stall.Message, maxMemberMessage)
		if m.needed() {
			s.undoStalledStart(stall)
			return true
		}
		stalledExtras = append(stalledExtras, stall.Rank)
	}
	s.emitMembers(stalledExtras)
	failed := s.failSlowStart()
	return failed || len(stalledExtras) > 0
}

func (s *step) undoStalledStart(stall Stall) {
	s.FirstFailure = &stall.Rank
	s.undoStart(events.ReasonStartTimeout, fmt.Sprintf("the minimum did not start: %s made no progress for %s: %s",
		s.memberName(stall.Rank), s.StartTimeout, stall.Message))
}

// startGraceAfterExit is how long the other members are given to be seen to start, once one has failed.
// Most do, and the gang then passes through running, as a gang that has started should.
const startGraceAfterExit = 10 * time.Second

// failSlowStart applies the failure policy and the time limit to a gang whose start is slow but not stalled,
// and reports whether the attempt has failed. For example, an init container may wait for ever for a member
// that has crashed. A gang that fills gaps is judged from the moment that it is bound, and needs none of this.
func (s *step) failSlowStart() bool {
	if s.FillsGaps() || s.State != events.StateBinding || !s.FullyBound() {
		return false
	}
	fatal := s.firstToEnd(s.isFatal)
	if fatal != noRank && s.now.Sub(s.Members[fatal].EndedAt) >= startGraceAfterExit {
		s.FirstFailure = &fatal
		s.failForMember(fatal)
		return true
	}
	limit := s.TimeLimit()
	if limit > 0 && s.now.Sub(s.StartTimedFrom()) >= s.StartTimeout+limit {
		message := fmt.Sprintf("had not started after its time limit of %s, and %s more", limit, s.StartTimeout)
		s.failAttempt(events.ReasonTimeLimitExceeded, message)
		return true
	}
	return false
}
