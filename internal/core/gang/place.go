package gang

import (
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Place gives a gang in line its nodes. It applies only if it was worked out for the record's present attempt,
// generation and Slurm job, and gives each role at least its minimum and at most its count.
// If the gang has a choice, any Pods that meet it will do.
type Place struct {
	Attempt int `json:"attempt"`
	// Generation is that of the record for which the placement was worked out.
	Generation int `json:"generation,omitempty"`
	// Slots are in rank order, and so in the order of their roles.
	Slots  []Slot `json:"slots"`
	Domain string `json:"domain,omitempty"`
	// SlurmJob is the Slurm job whose nodes these are, if any.
	SlurmJob int64  `json:"slurmJob,omitempty"`
	Lender   string `json:"lender,omitempty"`
}

func (in Place) apply(s *step) bool {
	upToDate := s.Attempt == in.Attempt && s.Generation == in.Generation && s.Allocation.Job == in.SlurmJob
	if !upToDate || !s.InLine() {
		return false
	}
	selected := s.selectPods(in.Slots)
	members, valid := newMembers(s.Roles, in.Slots)
	if !selected || !valid {
		return false
	}
	s.Members = members
	for _, slot := range in.Slots {
		s.Clusters = appendNew(s.Clusters, slot.Cluster)
	}
	s.source().fillSlots(s)
	s.PlacedAt = s.now
	s.Domain = in.Domain
	s.Lender = in.Lender
	s.enter(events.StatePlaced, "", "")
	s.expireAfter(s.StartTimeout)
	s.emit(events.Placed)
	s.attachDeadline()
	return true
}

// newMembers makes a pending member of each slot. Those beyond their role's minimum are extras. The slots are valid
// if they are sorted by role, and each role has at least its minimum and at most its count.
func newMembers(roles []model.Role, slots []Slot) (members []Member, valid bool) {
	members = make([]Member, 0, len(slots))
	for i := range roles {
		count := 0
		for len(slots) > 0 && slots[0].Role == i {
			members = append(members, Member{Slot: slots[0], Extra: count >= roles[i].Min, Status: Status{State: events.MemberPending}})
			slots = slots[1:]
			count++
		}
		if count < roles[i].Min || count > roles[i].Count {
			return nil, false
		}
	}
	return members, len(slots) == 0
}

// BookedRanks lists the ranks whose room on their nodes is not free for others:
//
//   - each member that has not ended;
//   - during the start, each expected member;
//   - each gap that is kept for a replacement that has yet to appear. Once the replacement
//     is a joiner it is first in line, and may take that room or any other.
func (r *Record) BookedRanks() []int {
	if !r.HoldsRoom() {
		return nil
	}
	starting := !r.FullyBound() && r.State != events.StateStopping
	keepsGaps := r.takesJoiners()
	hasJoiner := map[int]bool{}
	for _, joiner := range r.Joiners() {
		hasJoiner[joiner.Rank] = true
	}
	ranks := make([]int, 0, len(r.Members))
	for rank := range r.Members {
		m := &r.Members[rank]
		switch {
		case m.live(), starting && m.Expected, keepsGaps && m.isKeptGap() && !hasJoiner[rank]:
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
