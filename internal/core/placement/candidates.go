package placement

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

func (s *victimSearch) makeCandidates() {
	s.candidates, s.sizes = nil, s.gang.request.SizesOf(s.shapesOfSources())
	s.awaited = sets.New[*victims.Candidate]()
	s.joiners = map[*victims.Candidate]*entry{}
	for i, source := range s.sources {
		first := len(s.candidates)
		s.addCandidates(i)
		for _, candidate := range s.candidates[first:] {
			candidate.SameQueue = source.Queue == s.gang.Queue
		}
	}
}

func (s *victimSearch) shapesOfSources() sets.Set[*fit.Shape] {
	shapes := sets.New[*fit.Shape]()
	for _, source := range s.sources {
		for _, m := range source.members {
			shapes.Insert(m.Shape)
		}
		for _, companion := range source.companions {
			for _, m := range companion.members {
				shapes.Insert(m.Shape)
			}
		}
		for _, joiner := range s.justJoined(source.entry) {
			shapes.Insert(joiner.members[0].Shape)
		}
	}
	return shapes
}

// addCandidates adds a source's single members, the highest rank first, and then its whole gang.
func (s *victimSearch) addCandidates(index int) {
	source := s.sources[index]
	if source.isStopping() {
		// Where a nomination overlaps the gang, the node stays full without it. So no two preemptors count on the same room.
		leaving := &victims.Candidate{Gang: index, Rank: victims.WholeGang, Members: source.members, Tier: victims.Leaving}
		s.candidates = append(s.candidates, leaving)
		return
	}
	neededJoiners := s.addJoinerCandidates(index)
	for i := range slices.Backward(source.members) {
		s.addMemberCandidate(index, source.members[i:i+1])
	}
	if source.whole == share.NoCause {
		return
	}
	whole := &victims.Candidate{
		Gang:    index,
		Rank:    victims.WholeGang,
		Tier:    victims.Tier(source.Class.Value),
		Limited: source.whole.DependsOnShares(),
	}
	s.addToWhole(whole, source.entry)
	for _, companion := range source.companions {
		s.addToWhole(whole, companion)
	}
	if len(whole.Members) > 0 {
		whole.Members = append(whole.Members, neededJoiners...)
		s.candidates = append(s.candidates, whole)
	}
}

// addToWhole adds what would be lost with a holder, and the room of its members that are no candidates of their own.
func (s *victimSearch) addToWhole(whole *victims.Candidate, holder *entry) {
	for _, pod := range s.coveredPods(holder, holder.members) {
		if holder != s.sources[whole.Gang].entry { // a companion's ranks must not be taken for the source's
			pod.Rank = int32(-1 - len(whole.Pods))
		}
		whole.Pods = append(whole.Pods, pod)
	}
	for _, m := range holder.members {
		whole.Size += s.sizes[m.Shape]
		whole.Work += s.workOf(holder, m)
		if !m.Extra && !holder.preemptedRanks.Has(m.Rank) && !s.isVacating(holder, m) {
			whole.Members = append(whole.Members, m)
		}
	}
}

// addJoinerCandidates adds the extras that have joined a source in this round, which lose nothing by going back in line.
// It returns the needed members that have.
func (s *victimSearch) addJoinerCandidates(index int) (needed []fit.Member) {
	source := s.sources[index]
	for _, joiner := range slices.Backward(s.justJoined(source.entry)) {
		switch {
		case !joiner.isExtra():
			needed = append(needed, joiner.members...)
		case source.extras != share.NoCause && !s.mustStayForAffinity(joiner):
			candidate := &victims.Candidate{
				Gang: index, Rank: math.MaxInt32, Members: joiner.members,
				Tier: victims.Extra, Size: s.sizes[joiner.members[0].Shape], Limited: source.extras.DependsOnShares(),
			}
			s.joiners[candidate] = joiner
			s.candidates = append(s.candidates, candidate)
		}
	}
	return needed
}

// addMemberCandidate adds one member, given as a slice of one, if it can go while its gang runs on.
func (s *victimSearch) addMemberCandidate(index int, member []fit.Member) {
	source, m := s.sources[index], member[0]
	vacating, preempted := s.isVacating(source.entry, m), source.preemptedRanks.Has(m.Rank)
	mayBeTaken := source.extras != share.NoCause && (m.Extra || preempted)
	if !vacating && !mayBeTaken && !preempted {
		return
	}
	candidate := &victims.Candidate{Gang: index, Rank: int(m.Rank), Members: member, Tier: victims.Leaving}
	switch {
	case vacating || !mayBeTaken:
		s.awaited.Insert(candidate)
	case !preempted:
		candidate.Tier = victims.Extra
		candidate.Size = s.sizes[m.Shape]
		candidate.Work = s.workOf(source.entry, m)
		candidate.Pods = s.coveredPods(source.entry, member)
		candidate.Limited = source.extras.DependsOnShares()
	}
	s.candidates = append(s.candidates, candidate)
}

// workOf is what would be lost with a member: its size times the seconds that it has had its room.
func (s *victimSearch) workOf(holder *entry, m fit.Member) float64 {
	return s.sizes[m.Shape] * max(0, float64(s.now)-float64(holder.placedAtOf(m))) / float64(time.Second)
}

// isVacating reports whether a member's Pod is being deleted, and its room will then be there for the preemptor.
// Room that is kept as a gap will be there only for the member's own replacement.
func (s *victimSearch) isVacating(holder *entry, m fit.Member) bool {
	if !m.Terminating {
		return false
	}
	isOwnGap := s.gang.Replacement && s.gang.wholeGang() == holder && s.gang.joining.Rank == int(m.Rank)
	return m.Extra || !holder.keepsGaps || isOwnGap
}

// coveredPods lists the members whose preemption would count against a budget.
func (s *victimSearch) coveredPods(holder *entry, members []fit.Member) (pods []victims.Pod) {
	if s.budgets.IsEmpty() {
		return nil
	}
	for _, m := range members {
		if m.Gap || m.Terminating || holder.preemptedRanks.Has(m.Rank) {
			continue
		}
		if budgets := s.budgets.Covering(m.Node.Cluster(), &holder.roles[m.Role]); budgets != nil {
			pods = append(pods, victims.Pod{Rank: m.Rank, Budgets: budgets})
		}
	}
	return pods
}
