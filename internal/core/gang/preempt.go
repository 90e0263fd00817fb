package gang

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Preempt takes room from a gang. If Ranks names only extras, they stop and the gang goes on.
// If it is empty or names a needed member, every member stops.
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
	if !s.isIn(in.Attempt, events.StatePlaced, events.StateBinding, events.StateRunning) {
		return false
	}
	if s.allEnded() && !s.FillsGaps() {
		return false // there is nothing to stop, and the members' own outcome stands
	}
	var victims []*Member
	for i, rank := range in.Ranks {
		if !s.hasRank(rank) {
			return false
		}
		m := &s.Members[rank]
		replacedSince := i < len(in.Pods) && in.Pods[i] != m.Pod.UID
		if !replacedSince {
			victims = append(victims, m)
		}
	}
	if len(in.Ranks) == 0 || slices.ContainsFunc(victims, (*Member).needed) {
		in.stopGang(s)
		return true
	}
	return in.stopExtras(s, victims)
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
