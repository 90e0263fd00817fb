package gang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
)

// Joiner is a Pod that waits for a slot in an adopted gang that has started.
type Joiner struct {
	RosterPod
	// Rank is the one that it will inherit, or -1.
	Rank int
	// Replaces says that the gang is short without it, so that it goes first.
	Replaces bool
}

// FullyBound reports whether the attempt's first members are all bound, and it is not stopping.
func (r *Record) FullyBound() bool {
	return r.State == events.StateRunning || r.State == events.StateBinding && len(r.Bound) == len(r.Clusters)
}

func (m *Member) stays() bool { return !m.State.Ended() && !m.Leaving && !m.Preempted }

// gap reports whether the gang needs this member, and has lost it or is losing it.
func (m *Member) gap() bool { return !m.Extra && !m.stays() && m.State != events.MemberSucceeded }

// Joiners are the Pods that may be placed now, one at a time. If no member stays
// there are none: the Pods must start together, once this attempt has ended.
func (r *Record) Joiners() (joiners []Joiner) {
	if len(r.Adoption.Pending) == 0 || !r.FullyBound() || r.Adoption.Phase.Over() || r.allEnded() ||
		r.Needed > 1 && !slices.ContainsFunc(r.Members, func(m Member) bool { return m.stays() }) {
		return nil
	}
	for _, pod := range r.Adoption.Pending {
		joiners = append(joiners, Joiner{RosterPod: pod, Rank: -1})
	}
	// Each pass offers the ranks that are left, on looser terms than the one before.
	taken := map[int]bool{}
	for _, suits := range []func(*Member, *Joiner) bool{
		func(m *Member, j *Joiner) bool { return m.gap() && m.Pod.Index != "" && m.Pod.Index == j.Index },
		func(m *Member, j *Joiner) bool { return m.gap() && m.Role == j.Role },
		func(m *Member, _ *Joiner) bool { return m.gap() },
		func(*Member, *Joiner) bool { return true },
	} {
		for rank := range r.Members {
			m := &r.Members[rank]
			if m.Extra || m.stays() || taken[rank] {
				continue
			}
			if i := slices.IndexFunc(joiners, func(j Joiner) bool { return j.Rank < 0 && suits(m, &j) && r.mayFill(m, j.Role) }); i >= 0 {
				joiners[i].Rank, joiners[i].Replaces, taken[rank] = rank, m.gap(), true
			}
		}
	}
	return joiners
}

// mayFill keeps a group's room for its own Pods, and an expected member's for its role's.
func (r *Record) mayFill(m *Member, role int) bool {
	its, other := &r.Roles[m.Role], &r.Roles[role]
	return slices.Equal(its.PermanentGroups(), other.PermanentGroups()) && (!m.Expected || its.Name == other.Name)
}

// BookedRanks lists the ranks whose room is booked: those of the members that have not
// ended, and the gaps that are kept for a replacement that has yet to appear. Once
// it has, it is first in line, and so can take that room or any other.
func (r *Record) BookedRanks() (ranks []int) {
	if !r.HoldsRoom() {
		return nil
	}
	keeps, claimed := r.Adopted() && r.FullyBound() && !r.Adoption.Phase.Over() && !r.allEnded(), map[int]bool{}
	starting := !r.FullyBound() && r.State != events.StateStopping
	for _, j := range r.Joiners() {
		claimed[j.Rank] = true
	}
	ranks = make([]int, 0, len(r.Members))
	for rank := range r.Members {
		if m := &r.Members[rank]; !m.State.Ended() || starting && m.Expected || keeps && m.gap() && !m.Released && !claimed[rank] {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (s *step) tellJoiners() {
	s.emit(events.Joining).Message = cmp.Or(s.Adoption.Cause, fmt.Sprintf("Pods that wait to join: %d", len(s.Adoption.Pending)))
}

// PlaceJoiners gives joiners their slots. It passes over any that no longer waits.
type PlaceJoiners struct {
	Attempt int `json:"attempt"`
	// Slots are by the Pod's UID.
	Slots map[string]Slot `json:"slots"`
}

func (in PlaceJoiners) apply(s *step) bool {
	if s.Attempt != in.Attempt {
		return false
	}
	var changed []int
	var extras []Member
	joiners := s.Joiners()
	if len(joiners) > 0 {
		s.Adoption.Pending = nil
	}
	for _, j := range joiners {
		slot, placed := in.Slots[j.UID]
		if !placed || slot.Role != j.Role {
			s.Adoption.Pending = append(s.Adoption.Pending, j.RosterPod)
			continue
		}
		m := Member{Slot: slot, Extra: j.Rank < 0, Pod: j.Pod, Status: Status{State: events.MemberPending}}
		if m.Extra {
			extras = append(extras, m)
			continue
		}
		old := s.Members[j.Rank]
		s.Members[j.Rank], changed = m, append(changed, j.Rank)
		old.Extra = true
		if !old.State.Ended() { // it holds its room until it is gone
			extras = append(extras, old)
		}
	}
	changed = append(changed, s.addExtras(extras)...)
	if len(changed) == 0 {
		return false
	}
	s.JoinedAt, s.JoinWait = s.now, Wait{}
	s.tellMembers(changed)
	s.judge()
	return true
}

// addExtras reuses the ranks of those that have ended, so that a workload which
// replaces Pods for years does not grow its record.
func (s *step) addExtras(extras []Member) (ranks []int) {
	for rank := 0; len(ranks) < len(extras); rank++ {
		if rank == len(s.Members) {
			s.Members = append(s.Members, Member{})
		} else if m := &s.Members[rank]; !m.Extra || !m.State.Ended() {
			continue
		}
		s.Members[rank], ranks = extras[len(ranks)], append(ranks, rank)
	}
	return ranks
}
