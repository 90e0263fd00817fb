package gang

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Stalled says that members which were handed to their nodes have still not started, and
// lists those that have made no progress for the start timeout.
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
	// Pod is the UID of an adopted member's.
	Pod     string
	Message string
}

// Starting lists the ranks on a cluster whose start is timed.
func (r *Record) Starting(cluster string) (ranks []int) {
	for rank := range r.Members {
		if m := &r.Members[rank]; m.Cluster == cluster && r.timesStartOf(m) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// timesStartOf leaves a workload's Pod to its controller, unless others wait for it.
func (r *Record) timesStartOf(m *Member) bool {
	switch {
	case !r.FullyBound() || r.Recovered || m.Started:
		return false
	case !r.Adopted():
		return m.stays() && !m.Stuck()
	}
	return r.State == events.StateBinding && r.Needed > 1 && !r.Adoption.Phase.Over() && !m.Extra && (m.stays() || m.Expected)
}

func (in Stalled) apply(s *step) bool {
	if s.Attempt != in.Attempt {
		return false
	}
	var extras []int
	for _, stall := range in.Members {
		if stall.Rank < 0 || stall.Rank >= len(s.Members) {
			continue
		}
		m := &s.Members[stall.Rank]
		if m.Pod.UID != stall.Pod || !s.timesStartOf(m) {
			continue
		}
		m.Reason, m.Message = events.ReasonStartTimeout, clip(stall.Message, maxMemberMessage)
		if m.Extra {
			extras = append(extras, stall.Rank)
			continue
		}
		s.FirstFailure = &stall.Rank
		s.undoStart(events.ReasonStartTimeout, fmt.Sprintf("the minimum did not start: %s made no progress for %s: %s",
			s.member(stall.Rank), s.StartTimeout, stall.Message))
		return true
	}
	s.tellMembers(extras)
	ended := s.endSlowStart()
	return ended || len(extras) > 0
}

// exitWait is how long the others have to be seen to start once a member has failed. Most do, and the gang
// then passes through running.
const exitWait = 10 * time.Second

// endSlowStart holds a submitted gang to its owner's policy and time limit, though members
// are still at work. An init container may be waiting for a member that has crashed.
func (s *step) endSlowStart() bool {
	if s.Adopted() || s.State != events.StateBinding || !s.FullyBound() {
		return false
	}
	if rank := s.earliest(s.fatal); rank >= 0 && s.now.Sub(s.Members[rank].EndedAt) >= exitWait {
		s.FirstFailure = &rank
		s.failFor(rank)
		return true
	}
	if limit := s.TimeLimit(); limit > 0 && s.now.Sub(s.StartTimedFrom()) >= s.StartTimeout+limit {
		s.fail(events.ReasonTimeLimitExceeded, fmt.Sprintf("had not started after its time limit of %s, and %s more", limit, s.StartTimeout))
		return true
	}
	return false
}
