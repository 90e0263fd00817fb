package placement

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// preemptionPlan is who must go for an entry to start, and where the entry would then be.
type preemptionPlan struct {
	members []fit.Member
	// victims must be told to stop. awaited are being deleted already.
	victims, awaited []gang.Victim
	disruptions      victims.Disruptions
}

// victimSearch makes candidates of what [share.MayTake] allows one entry, and a plan of what [victims.Choose] picks from them.
type victimSearch struct {
	*state
	gang      *entry
	preemptor share.Preemptor
	// sources is by a candidate's Gang. The holder that ends last comes first.
	sources    []victimSource
	candidates []*victims.Candidate
	// awaited has the candidates that are leaving by themselves, and must not be told to.
	awaited sets.Set[*victims.Candidate]
}

// victimSource is a holder, and why the preemptor may take all of it, or its extras.
// With no cause, only members that are leaving anyway are candidates.
type victimSource struct {
	*entry
	whole, extras share.Cause
}

func newVictimSearch(s *state, g *entry) *victimSearch {
	return &victimSearch{state: s, gang: g, preemptor: g.asPreemptor(), awaited: sets.New[*victims.Candidate]()}
}

func (s *victimSearch) plan() *preemptionPlan {
	s.findSources()
	if len(s.sources) == 0 {
		return nil
	}
	for i := range s.sources {
		s.addCandidates(i)
	}
	chosen := victims.Choose(victims.Problem{
		Capacity:   s.holders.present,
		Request:    s.gang.request,
		Candidates: s.candidates,
		Limit:      newShareLimit(s),
		Earlier:    s.nominations.disruptions(),
	})
	if chosen == nil {
		return nil
	}
	var members []fit.Member
	s.holders.present.Try(func() {
		for _, victim := range chosen {
			s.holders.present.Release(victim.Members)
		}
		members = s.place(s.gang, s.gang.request.Min())
	})
	if members == nil {
		return nil
	}
	plan := &preemptionPlan{members: members, disruptions: victims.DisruptionsOf(chosen)}
	plan.victims, plan.awaited = s.describe(chosen)
	return plan
}

// findSources finds none unless the preemptor may take something, since waiting needs no nomination.
func (s *victimSearch) findSources() {
	for key, gangs := range s.holders.possibleVictims {
		whole := share.MayTake(s.preemptor, key.Holder, key.Queue.Held())
		extras := share.MayTake(s.preemptor, extrasOf(key.Holder), key.Queue.Held())
		if whole == share.NoCause && extras == share.NoCause {
			continue
		}
		for g := range gangs {
			if !s.mustStayForAffinity(g) {
				s.sources = append(s.sources, victimSource{g, whole, extras})
			}
		}
	}
	if len(s.sources) > 0 {
		s.addLeavingSources()
	}
	slices.SortFunc(s.sources, func(a, b victimSource) int { return compareByEnd(b.entry, a.entry) })
}

func (s *victimSearch) addLeavingSources() {
	leaving := s.holders.terminating.Clone().Insert(s.holders.stopping()...)
	for _, source := range s.sources {
		leaving.Delete(source.entry)
	}
	for g := range leaving {
		s.sources = append(s.sources, victimSource{entry: g})
	}
}

// mustStayForAffinity reports whether an affinity may need a holder:
// the preemptor's, or that of a gang which this round has placed beside it.
func (s *victimSearch) mustStayForAffinity(g *entry) bool {
	if s.pool.RuleCount() == 0 {
		return false
	}
	justPlaced := g.round == s.rounds && slices.ContainsFunc(g.members, fit.Member.SatisfiesAffinity)
	return justPlaced || slices.ContainsFunc(g.members, s.gang.request.DependsOn)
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
		Pods:    s.coveredPods(source.entry, source.members),
		Limited: source.whole.DependsOnShares(),
	}
	for _, m := range source.members {
		whole.Size += m.Shape.Size()
		if !m.Extra && !source.preemptedRanks.Has(m.Rank) && !s.isVacating(source.entry, m) {
			whole.Members = append(whole.Members, m)
		}
	}
	if len(whole.Members) > 0 {
		s.candidates = append(s.candidates, whole)
	}
}

// addMemberCandidate adds one member, given as a slice of one, if it can go while its gang runs on.
func (s *victimSearch) addMemberCandidate(index int, member []fit.Member) {
	source, m := s.sources[index], member[0]
	vacating, preempted := s.isVacating(source.entry, m), source.preemptedRanks.Has(m.Rank)
	mayBeTaken := source.extras != share.NoCause && (m.Extra || preempted)
	if !vacating && !mayBeTaken {
		return
	}
	candidate := &victims.Candidate{Gang: index, Rank: int(m.Rank), Members: member, Tier: victims.Leaving}
	switch {
	case vacating:
		s.awaited.Insert(candidate)
	case !preempted:
		candidate.Tier = victims.Extra
		candidate.Size = m.Shape.Size()
		candidate.Pods = s.coveredPods(source.entry, member)
		candidate.Limited = source.extras.DependsOnShares()
	}
	s.candidates = append(s.candidates, candidate)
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

// describe makes the inputs for the chosen candidates' gangs, in the order in which those would have ended.
func (s *victimSearch) describe(chosen []*victims.Candidate) (told, awaited []gang.Victim) {
	slices.SortFunc(chosen, func(a, b *victims.Candidate) int {
		return cmp.Or(cmp.Compare(b.Gang, a.Gang), cmp.Compare(a.Rank, b.Rank))
	})
	told = make([]gang.Victim, 0, len(chosen))
	for _, candidate := range chosen {
		if s.awaited.Has(candidate) {
			awaited = s.appendVictim(awaited, candidate)
		} else {
			told = s.appendVictim(told, candidate)
		}
	}
	return told, awaited
}

// appendVictim keeps one victim for each gang. A whole gang comes before its extras, and takes them with it.
func (s *victimSearch) appendVictim(list []gang.Victim, candidate *victims.Candidate) []gang.Victim {
	source := s.sources[candidate.Gang]
	isFirstOfGang := len(list) == 0 || list[len(list)-1].Gang.ID != source.ID
	if isFirstOfGang {
		message := "preempted by " + s.gang.fullName() + ", " + s.cause(candidate).Clause()
		list = append(list, gang.Victim{Gang: source.ref(), Input: gang.Preempt{Attempt: source.attempt, By: s.gang.ID, Message: message}})
	}
	input := &list[len(list)-1].Input
	goesWhole := candidate.Rank == victims.WholeGang || (!isFirstOfGang && len(input.Ranks) == 0)
	if goesWhole {
		return list
	}
	input.Ranks = append(input.Ranks, candidate.Rank)
	if source.podUIDs != nil {
		input.Pods = append(input.Pods, source.podUIDs[candidate.Rank])
	}
	return list
}

func (s *victimSearch) holderOf(candidate *victims.Candidate) share.Holder {
	holder := s.sources[candidate.Gang].asHolder()
	holder.OnlyExtras = candidate.Rank != victims.WholeGang
	return holder
}

func (s *victimSearch) cause(candidate *victims.Candidate) share.Cause {
	holder := s.holderOf(candidate)
	return share.MayTake(s.preemptor, holder, holder.Queue.Held())
}

// shareLimit is a [victims.Limit] that stops taking from a queue once the preemptor has no cause against what is left of it.
type shareLimit struct {
	search *victimSearch
	// staying is what each queue holds, less what is leaving anyway and what it has borrowed from the preemptor.
	// left is that, less the victims in the present set.
	staying, left map[*share.Queue][]int64
}

// newShareLimit leaves out the preemptor's loans. Otherwise it could put a queue over its share by lending to it,
// and then take both the loan and a gang that was within the share.
func newShareLimit(s *victimSearch) *shareLimit {
	l := &shareLimit{search: s, staying: map[*share.Queue][]int64{}, left: map[*share.Queue][]int64{}}
	for _, candidate := range s.candidates {
		source := s.sources[candidate.Gang]
		if candidate.Tier == victims.Leaving || source.lender == s.gang.ID {
			fit.AddAmounts(l.stayingIn(source.Queue), candidate.Members, -1)
		}
	}
	return l
}

func (l *shareLimit) stayingIn(q *share.Queue) []int64 {
	if l.staying[q] == nil {
		l.staying[q] = slices.Clone(q.Held())
	}
	return l.staying[q]
}

func (l *shareLimit) leftIn(q *share.Queue) []int64 {
	if l.left[q] == nil {
		l.left[q] = slices.Clone(l.stayingIn(q))
	}
	return l.left[q]
}

func (l *shareLimit) Reset() { clear(l.left) }

func (l *shareLimit) Allows(candidate *victims.Candidate) bool {
	holder := l.search.holderOf(candidate)
	return share.MayTake(l.search.preemptor, holder, l.leftIn(holder.Queue)) != share.NoCause
}

func (l *shareLimit) Add(candidate *victims.Candidate) {
	fit.AddAmounts(l.leftIn(l.search.sources[candidate.Gang].Queue), candidate.Members, -1)
}
