package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
)

// These bounds keep the largest event under NATS's 1 MiB, even when JSON
// escapes every byte of every message.
const (
	maxMessage       = 2000
	maxMemberMessage = 300
	maxOtherJobSets  = 16
	membersPerEvent  = 400
)

// emit adds an event to the outbox, and returns its data for the caller to add to.
func (s *step) emit(kind events.Kind) *events.Gang {
	s.LastEvent++
	data := events.Gang{
		Queue:        s.Queue,
		Name:         s.Name,
		JobSet:       s.JobSet,
		OtherJobSets: s.OtherJobSets,
		Pool:         s.Pool,
		Attempt:      s.Attempt,
		Size:         s.Size,
		Min:          s.Min(),
		Reason:       s.Reason,
		Message:      s.Message,
		Workload:     s.Workload,
		Clusters:     s.Clusters,
		PreemptedBy:  s.PreemptedBy,
		SlurmJobID:   s.SlurmJobID(),
	}
	s.Outbox = append(s.Outbox, Event{Kind: kind, Sequence: s.LastEvent, Time: s.now, Data: data})
	return &s.Outbox[len(s.Outbox)-1].Data
}

// attachDeadline puts the record's deadline on the newest event. The store sets a timer
// only for a deadline that an event carries.
func (s *step) attachDeadline() {
	s.Outbox[len(s.Outbox)-1].Data.Deadline = s.Deadline
}

// emitMembers tells of the members with those ranks, in as many events as that takes.
func (s *step) emitMembers(ranks []int) {
	for batch := range slices.Chunk(ranks, membersPerEvent) {
		data := s.emit(events.Members)
		data.Reason, data.Message = "", ""
		for _, rank := range batch {
			data.Members = append(data.Members, s.Describe(rank))
		}
	}
}

// emitJoining has the pool's owner read the gang's joiners and gaps again.
func (s *step) emitJoining() {
	data := s.emit(events.Joining)
	data.Message = cmp.Or(s.Adoption.Cause, fmt.Sprintf("Pods that wait to join: %d", len(s.Adoption.Pending)))
}

func truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
