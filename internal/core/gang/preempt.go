package gang

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Preempt takes room from a gang. If Ranks names only extras, they stop and the gang goes on.
// If it is empty or names a needed member, or the gang may be preempted only whole, every member stops.
//
// This input only carries out a preemption. Package placement/share decides who may preempt whom.
type Preempt struct {
	Attempt int   `json:"attempt"`
	Ranks   []int `json:"ranks,omitempty"`
	// Pods, if set, has the UID that goes with each rank. A rank that has passed to another Pod since is spared.
	Pods []string `json:"pods,omitempty"`
	// By is the id of the gang that takes the room, if any.
	By      string `json:"by,omitempty"`
	Message string `json:"message"`
}

func (in Preempt) apply(s *step) bool {
	switch {
	case !in.appliesTo(&s.Record):
		return false
	case in.StopsGang(&s.Record):
		in.stopGang(s)
		return true
	default:
		return in.stopExtras(s, in.namedMembers(&s.Record))
	}
}

// StopsGang reports whether the input would stop every member of the gang.
func (in Preempt) StopsGang(r *Record) bool {
	takesTheRest := func(m *Member) bool { return m.needed() || r.PreemptedWhole }
	return in.appliesTo(r) && (len(in.Ranks) == 0 || slices.ContainsFunc(in.namedMembers(r), takesTheRest))
}

func (in Preempt) appliesTo(r *Record) bool {
	if !r.isIn(in.Attempt, events.StatePlaced, events.StateBinding, events.StateRunning) {
		return false
	}
	if r.allEnded() && !r.FillsGaps() {
		return false // there is nothing to stop, and the members' own outcome stands
	}
	return !slices.ContainsFunc(in.Ranks, func(rank int) bool { return !r.hasRank(rank) })
}

func (in Preempt) namedMembers(r *Record) (members []*Member) {
	for i, rank := range in.Ranks {
		m := &r.Members[rank]
		replacedSince := i < len(in.Pods) && in.Pods[i] != m.Pod.UID
		if !replacedSince {
			members = append(members, m)
		}
	}
	return members
}

// PreemptedWith has the [model.Role.PreemptedWith] names of the members that hold room.
func (r *Record) PreemptedWith() sets.Set[string] {
	names := sets.New[string]()
	for _, rank := range r.BookedRanks() {
		names.Insert(r.Roles[r.Members[rank].Role].PreemptedWith)
	}
	return names.Delete("")
}

func (in Preempt) stopGang(s *step) {
	outcome := events.StateFailed
	if s.OnPreemption == model.Requeue {
		outcome = events.StateQueued
	}
	s.PreemptedBy = in.By
	s.rememberPreemptor(in.By)
	s.stopWithEvent(events.Preempting, outcome, events.ReasonPreempted, in.Message)
}

// stopExtras reports whether any of the extras had still to be told to stop.
func (in Preempt) stopExtras(s *step, extras []*Member) bool {
	count := 0
	for _, m := range extras {
		if m.live() && !m.Preempted {
			m.Preempted = true
			count++
		}
	}
	if count == 0 {
		return false
	}
	s.rememberPreemptor(in.By)
	data := s.emit(events.Preempting)
	data.Reason = events.ReasonPreempted
	data.PreemptedBy = in.By
	data.Message = fmt.Sprintf("%s (%d of its extras; the gang goes on)", truncate(in.Message, maxMessage), count)
	return true
}

// maxDisplacedBy bounds [Record.DisplacedBy].
const maxDisplacedBy = 16

func (s *step) rememberPreemptor(id string) {
	if id != "" && !slices.Contains(s.DisplacedBy, id) {
		ids := append(slices.Clone(s.DisplacedBy), id)
		s.DisplacedBy = ids[max(0, len(ids)-maxDisplacedBy):]
	}
}
