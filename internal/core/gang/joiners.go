package gang

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
)

// Joiner is a Pod that waits for a slot in a gang that has started.
type Joiner struct {
	RosterPod
	// Rank is the rank that the Pod will inherit. It is -1 for a Pod that will be an extra.
	Rank int
	// Replaces says that the Pod fills a gap, and so goes ahead of the line.
	Replaces bool
}

// takesJoiners reports whether a Pod could join the present attempt.
func (r *Record) takesJoiners() bool {
	return r.FillsGaps() && r.FullyBound() && !r.Adoption.Phase.Over() && !r.allEnded()
}

// Joiners are the pending Pods that may be placed now, each by itself.
func (r *Record) Joiners() []Joiner {
	if len(r.Adoption.Pending) == 0 || !r.takesJoiners() {
		return nil
	}
	if r.Needed > 1 && !r.anyMember((*Member).staying) {
		return nil // every member is leaving, so the new Pods must start together, in the next attempt
	}
	joiners := make([]Joiner, len(r.Adoption.Pending))
	for i, pod := range r.Adoption.Pending {
		joiners[i] = Joiner{RosterPod: pod, Rank: noRank}
	}
	r.assignRanks(joiners)
	return joiners
}

// rankPreferences say which joiner should inherit a needed member's rank, the best match first.
var rankPreferences = []func(*Member, *Joiner) bool{
	func(m *Member, j *Joiner) bool { return m.isGap() && m.Pod.Index != "" && m.Pod.Index == j.Index },
	func(m *Member, j *Joiner) bool { return m.isGap() && m.Role == j.Role },
	func(m *Member, _ *Joiner) bool { return m.isGap() },
	func(*Member, *Joiner) bool { return true }, // the rank of a member that has succeeded
}

// assignRanks gives joiners the ranks of the needed members that are gone or leaving.
func (r *Record) assignRanks(joiners []Joiner) {
	assigned := map[int]bool{}
	for _, matches := range rankPreferences {
		for rank := range r.Members {
			m := &r.Members[rank]
			if m.Extra || m.staying() || assigned[rank] {
				continue
			}
			i := r.firstUnassigned(joiners, m, matches)
			if i >= 0 {
				joiners[i].Rank = rank
				joiners[i].Replaces = m.isGap()
				assigned[rank] = true
			}
		}
	}
}

// firstUnassigned returns the index of the first joiner that has no rank, and matches and may inherit the member's, or -1.
func (r *Record) firstUnassigned(joiners []Joiner, m *Member, matches func(*Member, *Joiner) bool) int {
	for i := range joiners {
		joiner := &joiners[i]
		if joiner.Rank == noRank && matches(m, joiner) && r.mayInherit(joiner, m) {
			return i
		}
	}
	return -1
}

// mayInherit keeps a group's ranks for that group's Pods, and an expected member's rank for a Pod of its role.
func (r *Record) mayInherit(joiner *Joiner, m *Member) bool {
	memberRole, joinerRole := &r.Roles[m.Role], &r.Roles[joiner.Role]
	if m.Expected && memberRole.Name != joinerRole.Name {
		return false
	}
	return slices.Equal(memberRole.PermanentGroups(), joinerRole.PermanentGroups())
}

// PlaceJoiners gives joiners their slots. It passes over any Pod that is no longer a joiner.
type PlaceJoiners struct {
	Attempt int `json:"attempt"`
	// Slots are by the Pod's UID.
	Slots map[string]Slot `json:"slots"`
}

func (in PlaceJoiners) apply(s *step) bool {
	if s.Attempt != in.Attempt {
		return false
	}
	var stillPending []RosterPod
	var newExtras []Member
	var changed []int
	for _, joiner := range s.Joiners() {
		slot, placed := in.Slots[joiner.UID]
		if !placed || slot.Role != joiner.Role {
			stillPending = append(stillPending, joiner.RosterPod)
			continue
		}
		member := Member{Slot: slot, Pod: joiner.Pod, JoinedAt: s.now, Status: Status{State: events.MemberPending}}
		if joiner.Rank == noRank {
			newExtras = append(newExtras, member)
			continue
		}
		replaced := s.Members[joiner.Rank]
		if replaced.live() {
			newExtras = append(newExtras, replaced) // the old Pod occupies its room until it is gone
		}
		s.Members[joiner.Rank] = member
		changed = append(changed, joiner.Rank)
	}
	extraRanks := s.addExtras(newExtras)
	changed = append(changed, extraRanks...)
	if len(changed) == 0 {
		return false
	}
	s.Adoption.Pending = stillPending
	s.JoinedAt = s.now
	s.JoinWait = Wait{}
	s.emitMembers(changed)
	s.judge()
	return true
}

// addExtras adds the members as extras, and returns their ranks. It reuses the ranks of extras that
// have ended, so that the record of a workload which replaces Pods for years does not grow.
func (s *step) addExtras(members []Member) []int {
	var ranks []int
	rank := 0
	for _, member := range members {
		for s.hasRank(rank) && (s.Members[rank].needed() || s.Members[rank].live()) {
			rank++
		}
		member.Extra = true
		if s.hasRank(rank) {
			s.Members[rank] = member
		} else {
			s.Members = append(s.Members, member)
		}
		ranks = append(ranks, rank)
		rank++
	}
	return ranks
}
