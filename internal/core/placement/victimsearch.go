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
	// victims must be told to stop. awaited are leaving already.
	victims, awaited []gang.Victim
	// joiners have been placed in this round, and must go back in line.
	joiners     []*entry
	disruptions victims.Disruptions
	// losses has what would stop only for this plan, in the pieces that could be spared.
	losses []loss
}

// loss is a gang's needed members, or one extra.
type loss struct {
	holder  *entry
	members []fit.Member
}

// victimSearch makes candidates of what [share.MayTake] allows one entry, and a plan of what [victims.Choose] picks from them.
type victimSearch struct {
	*round
	gang      *entry
	preemptor share.Preemptor
	excess    []int64
	contests  *contests
	// mayOnlyWait allows a plan that stops nobody, and only holds the room of members that are leaving.
	mayOnlyWait bool
	// sources is by a candidate's Gang. The holder that was placed last comes first.
	sources    []victimSource
	candidates []*victims.Candidate
	// sizes has the size of each of the sources' members.
	sizes map[*fit.Shape]float64
	// awaited has the candidates that are leaving by themselves, and must not be told to.
	awaited sets.Set[*victims.Candidate]
	// joiners has the candidates that stand for joiners which this round has placed.
	joiners map[*victims.Candidate]*entry
}

// victimSource is a holder, and why the preemptor may take all of it, or its extras.
// With no cause, only members that are leaving anyway are candidates.
type victimSource struct {
	*entry
	whole, extras share.Cause
	// companions go if the whole gang does.
	companions []*entry
}

func (s victimSource) hasCause() bool { return s.whole != share.NoCause || s.extras != share.NoCause }

func (s victimSource) dependsOnShares() bool {
	return s.whole.DependsOnShares() || s.extras.DependsOnShares()
}

func newVictimSearch(r *round, g *entry, excess []int64) *victimSearch {
	return &victimSearch{round: r, gang: g, preemptor: g.asPreemptor(), excess: excess, contests: newContests(r.state, g)}
}

func (s *victimSearch) plan() *preemptionPlan {
	s.findSources()
	if len(s.sources) == 0 {
		return nil
	}
	s.makeCandidates()
	enough := s.weighShares()
	if !enough {
		return nil
	}
	return s.planFor(s.choose(s.candidates), fit.Room{})
}

// planOutside follows a plan that was in some head's way, and looks for another outside the closed room.
// It returns nil if a victim would be needed only because that room is closed.
func (s *victimSearch) planOutside(closed fit.Room) *preemptionPlan {
	var chosen []*victims.Candidate
	s.holders.present.Try(func() {
		s.holders.present.BookRoom(closed)
		chosen = s.choose(s.candidates)
	})
	isChosen := sets.New(chosen...)
	only := slices.DeleteFunc(slices.Clone(s.candidates), func(c *victims.Candidate) bool { return c.Tier != victims.Leaving && !isChosen.Has(c) })
	needed := s.choose(only)
	if len(needed) < len(chosen) {
		return nil
	}
	return s.planFor(chosen, closed)
}

func (s *victimSearch) choose(candidates []*victims.Candidate) []*victims.Candidate {
	return victims.Choose(victims.Problem{
		Capacity:    s.holders.present,
		Request:     s.gang.request,
		Candidates:  candidates,
		Excess:      s.excess,
		Limit:       newShareLimit(s),
		MayOnlyWait: s.mayOnlyWait,
		Earlier:     s.nominations.disruptions(),
	})
}

func (s *victimSearch) planFor(chosen []*victims.Candidate, closed fit.Room) *preemptionPlan {
	if chosen == nil {
		return nil
	}
	var members []fit.Member
	s.holders.present.Try(func() {
		s.holders.present.BookRoom(closed)
		for _, victim := range chosen {
			s.holders.present.Release(victim.Members)
		}
		members = s.place(s.gang, s.gang.request.Min())
	})
	if members == nil {
		return nil
	}
	plan := &preemptionPlan{members: members, disruptions: victims.DisruptionsOf(chosen)}
	var inRecords []*victims.Candidate
	for _, candidate := range chosen {
		if joiner := s.joiners[candidate]; joiner != nil {
			plan.joiners = append(plan.joiners, joiner)
		} else {
			inRecords = append(inRecords, candidate)
		}
	}
	plan.victims, plan.awaited = s.describe(inRecords)
	plan.losses = s.lossesOf(inRecords)
	return plan
}

// lossesOf must be given each whole gang before its extras, which cannot be spared without it.
func (s *victimSearch) lossesOf(chosen []*victims.Candidate) (losses []loss) {
	var goesWhole *entry
	for _, candidate := range chosen {
		holder := s.sources[candidate.Gang].entry
		if candidate.Tier != victims.Leaving && holder.round != s.rounds && holder != goesWhole {
			losses = append(losses, loss{holder, candidate.Members})
		}
		if candidate.Rank == victims.WholeGang {
			goesWhole = holder
		}
	}
	return losses
}

// findSources finds none unless the preemptor may take something, since waiting needs no nomination.
// A cause that depends on shares is only a possible one, until weighShares.
func (s *victimSearch) findSources() {
	for key, group := range s.holders.possibleVictims {
		yields, mayOweRoom := yieldOf(key, s.preemptor), sharesMatter(s.preemptor, key)
		if yields == yieldsNothing && !mayOweRoom {
			continue
		}
		for g := range group.gangs {
			if !s.mayBeInTheWay(g) || s.mustSpare(g) {
				continue
			}
			if source := s.sourceOf(g); source.hasCause() {
				s.sources = append(s.sources, source)
			}
		}
	}
	if len(s.sources) > 0 {
		s.addLeavingSources()
	}
	slices.SortFunc(s.sources, func(a, b victimSource) int {
		return cmp.Or(cmp.Compare(b.placedAt, a.placedAt), share.CompareArrival(&b.Gang, &a.Gang))
	})
	s.mergeCompanions()
}

func (s *victimSearch) sourceOf(g *entry) victimSource {
	whole, contest := g.asHolder(), s.contests.with(g)
	return victimSource{entry: g, whole: share.MayTake(s.preemptor, whole, contest), extras: share.MayTake(s.preemptor, extrasOf(whole), contest)}
}

// mayBeInTheWay is false for a holder that has nothing on the preemptor's nodes, and nothing of the limits that it needs.
func (s *victimSearch) mayBeInTheWay(g *entry) bool {
	request := s.gang.request
	if (s.excess != nil && g.Queue == s.gang.Queue) || request.NodeSets().All.HasAnyOf(g.members) || anyHinders(g.members, request) {
		return true
	}
	return slices.ContainsFunc(s.justJoined(g), s.mayBeInTheWay)
}

// justJoined lists the joiners of a gang that this round has placed. Its record does not show them yet.
func (r *round) justJoined(g *entry) (joiners []*entry) {
	if r.decisions.joinerSlots[g] == nil {
		return nil
	}
	for _, joiner := range g.joiners {
		if joiner.round == r.rounds && joiner.nomination == nil {
			joiners = append(joiners, joiner)
		}
	}
	return joiners
}

// mustSpare leaves out the preemptor's own gang and its siblings, and any that has preempted it, unless that has yet to start.
func (s *victimSearch) mustSpare(g *entry) bool {
	wouldTakeRoomBack := (s.gang.wasDisplacedBy(g) && g.round != s.rounds) || joinerPreempts(g, s.gang)
	isSibling := g.composite() != "" && g.composite() == s.gang.composite()
	return g == s.gang.wholeGang() || isSibling || wouldTakeRoomBack || s.mustStayForAffinity(g)
}

// joinerPreempts reports whether a gang has a joiner that has chosen victims in another gang, whose record may not show that yet.
func joinerPreempts(g, other *entry) bool {
	return slices.ContainsFunc(g.joiners, func(joiner *entry) bool {
		return joiner.nomination != nil && slices.ContainsFunc(joiner.nomination.Victims, func(v gang.Victim) bool { return v.Gang.ID == other.ID })
	})
}

func (s *victimSearch) addLeavingSources() {
	leaving := s.holders.leaving.Clone()
	for _, group := range s.holders.possibleVictims {
		if slices.Max(group.heldByExtras) > 0 {
			leaving.Insert(group.withPreemptedExtras()...)
		}
	}
	for _, source := range s.sources {
		leaving.Delete(source.entry)
	}
	for g := range leaving {
		s.sources = append(s.sources, victimSource{entry: g})
	}
}

func (group *victimGroup) withPreemptedExtras() (gangs []*entry) {
	for g := range group.gangs {
		if len(g.preemptedRanks) > 0 {
			gangs = append(gangs, g)
		}
	}
	return gangs
}

// weighShares reports whether the preemptor would fit with every candidate gone. If so, it works out the fair shares
// of the room that the preemptor could then use, and drops the candidates that those do not give it.
func (s *victimSearch) weighShares() (enough bool) {
	present, request := s.holders.present, s.gang.request
	sharesMatter := slices.ContainsFunc(s.sources, victimSource.dependsOnShares)
	var usable fit.Usable
	present.Try(func() {
		for _, candidate := range s.candidates {
			present.Release(candidate.Members)
		}
		enough = fitsUnlessMissed(present, request, &s.gang.set.withVictimsGone)
		if enough && sharesMatter {
			usable = present.Usable(request)
		}
	})
	if !enough || !sharesMatter {
		return enough
	}
	s.contests.divide(usable)
	for i, source := range s.sources {
		if source.dependsOnShares() {
			s.sources[i] = s.sourceOf(source.entry)
			s.sources[i].companions = source.companions
		}
	}
	s.makeCandidates()
	return true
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

// describe makes the inputs for the chosen candidates' gangs, the oldest first.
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
	return append(told, s.companionsOf(chosen)...), awaited
}

// companionsOf makes the inputs for the companions of the gangs that are chosen whole.
func (s *victimSearch) companionsOf(chosen []*victims.Candidate) (told []gang.Victim) {
	for _, candidate := range chosen {
		if candidate.Rank != victims.WholeGang {
			continue
		}
		for _, companion := range s.sources[candidate.Gang].companions {
			told = append(told, s.victim(companion, s.cause(candidate)))
		}
	}
	return told
}

func (s *victimSearch) victim(holder *entry, cause share.Cause) gang.Victim {
	message := "preempted by " + s.gang.fullName() + ", " + cause.Clause()
	return gang.Victim{Gang: holder.ref(), Input: gang.Preempt{Attempt: holder.attempt, By: s.gang.ID, Message: message}}
}

// appendVictim keeps one victim for each gang. A whole gang comes before its extras, and takes them with it.
func (s *victimSearch) appendVictim(list []gang.Victim, candidate *victims.Candidate) []gang.Victim {
	source := s.sources[candidate.Gang]
	isFirstOfGang := len(list) == 0 || list[len(list)-1].Gang.ID != source.ID
	if isFirstOfGang {
		list = append(list, s.victim(source.entry, s.cause(candidate)))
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
	source := s.sources[candidate.Gang]
	if candidate.Rank == victims.WholeGang {
		return source.whole
	}
	return source.extras
}
