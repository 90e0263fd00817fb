package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
	"github.com/muster-scheduler/muster/internal/core/placement/victims"
)

// contests weighs one preemptor's queue against each holder's, on the nodes that both gangs can use.
type contests struct {
	*state
	preemptor *entry
	// usable and fair are nil until divide.
	usable *fit.Usable
	fair   map[*fit.NodeSet]fairShares
}

// fairShares are those of a [share.Contest].
type fairShares struct{ ofAll, withoutFragments share.FairCosts }

func newContests(s *state, preemptor *entry) *contests {
	return &contests{state: s, preemptor: preemptor}
}

// divide has the later contests go by fair shares. Idle room counts towards those only where it is usable.
func (c *contests) divide(usable fit.Usable) {
	c.usable = &usable
	c.fair = map[*fit.NodeSet]fairShares{}
}

// nodesWith is what the preemptor contends for with another entry, or nil.
func (c *contests) nodesWith(other *entry) *fit.NodeSet {
	return c.preemptor.request.NodeSets().Common(other.request.NodeSets())
}

// with is the contest before any victim is taken. It is nil if shares cannot be a cause against the holder.
func (c *contests) with(holder *entry) *share.Contest {
	if !sharesMatter(c.preemptor.asPreemptor(), holder.asHolder()) || c.preemptor.Arrival < holder.preemptedBefore {
		return nil
	}
	nodes := c.nodesWith(holder)
	if nodes == nil {
		return nil
	}
	return c.on(nodes, c.holders.usage.account(nodes).Held(holder.Queue), nil)
}

// on is the contest for some nodes, on which the holder's queue keeps some amounts and has had others taken. Those may be nil.
func (c *contests) on(nodes *fit.NodeSet, keeps, taken []int64) *share.Contest {
	contest := &share.Contest{Account: c.holders.usage.account(nodes), HolderKeeps: keeps, PreemptorAdds: c.addedOn(nodes, taken)}
	if c.usable == nil {
		return contest
	}
	if _, known := c.fair[nodes]; !known {
		usableNow := c.holders.present.WithRoomFor(c.preemptor.request, *c.usable)
		c.fair[nodes] = fairShares{c.fairCosts(nodes, *c.usable), c.fairCosts(nodes, usableNow)}
	}
	contest.Fair, contest.FairWithoutFragments = c.fair[nodes].ofAll, c.fair[nodes].withoutFragments
	return contest
}

// addedOn is how much of the preemptor would be on some nodes. If it can use others too, that is what it takes from its victims there.
func (c *contests) addedOn(nodes *fit.NodeSet, taken []int64) []float64 {
	request := c.preemptor.request
	if nodes.Size() >= request.NodeSets().Scarcest.Size() {
		return request.MinAmounts()
	}
	added := make([]float64, len(request.MinAmounts()))
	for r, minimum := range request.MinAmounts() {
		added[r] = minimum / float64(request.MinMembers())
		if taken != nil {
			added[r] = min(minimum, max(added[r], float64(taken[r])))
		}
	}
	return added
}

// fairCosts divides what the queues hold on some nodes, and the idle room on those of them that are usable.
func (c *contests) fairCosts(nodes *fit.NodeSet, usable fit.Usable) share.FairCosts {
	account := c.holders.usage.account(nodes)
	amounts := account.HeldByAll()
	for r, idle := range c.holders.present.UsableRoom(nodes, usable) {
		amounts[r] += idle
	}
	own := c.preemptor.set.section()
	wanted := map[*share.Queue][]float64{}
	for _, section := range own.withNeighbours() {
		common := section.nodes.Scarcest.Intersection(nodes)
		if section == own {
			common = nodes
		}
		if common != nil {
			addWanted(wanted, section, common)
		}
	}
	return account.Divide(amounts, wanted)
}

// addWanted adds what each queue wants in a section, up to what some of its nodes have.
func addWanted(wanted map[*share.Queue][]float64, s *section, nodes *fit.NodeSet) {
	for _, l := range s.lanes {
		amounts, fraction := l.wanted(), 1.0
		for r, total := range nodes.Total() {
			if total > 0 && amounts[r] > total {
				fraction = min(fraction, total/amounts[r])
			}
		}
		if wanted[l.queue] == nil {
			wanted[l.queue] = make([]float64, len(amounts))
		}
		for r, amount := range amounts {
			wanted[l.queue][r] += fraction * amount
		}
	}
}

// shareLimit is a [victims.Limit] that stops taking from a queue once the preemptor has no cause against what is left of it.
type shareLimit struct {
	search *victimSearch
	// staying is what each queue holds on some nodes, less what would go before a share is the cause.
	staying map[queueOn][]int64
	// taken has the members in the present set that go for a share.
	taken []*victims.Candidate
	// takenOn adds them up, for the queues and nodes that have been asked for.
	takenOn map[queueOn][]int64
}

// queueOn is one queue on some nodes, or with no queue, all queues.
type queueOn struct {
	queue *share.Queue
	nodes *fit.NodeSet
}

func newShareLimit(s *victimSearch) *shareLimit {
	return &shareLimit{search: s, staying: map[queueOn][]int64{}, takenOn: map[queueOn][]int64{}}
}

// stayingOn leaves out what is leaving anyway, and what the preemptor may take for another cause. Otherwise it could
// put a queue over its share by lending to it, say, and then take both the loan and a gang that was within the share.
func (l *shareLimit) stayingOn(key queueOn) []int64 {
	if l.staying[key] == nil {
		staying := slices.Clone(l.search.holders.usage.account(key.nodes).Held(key.queue))
		for _, candidate := range l.search.candidates {
			if !candidate.Limited {
				l.count(staying, key, candidate, -1)
			}
		}
		l.staying[key] = staying
	}
	return l.staying[key]
}

func (l *shareLimit) takenFrom(key queueOn) []int64 {
	if l.takenOn[key] == nil {
		l.takenOn[key] = make([]int64, len(key.nodes.Total()))
		for _, candidate := range l.taken {
			l.count(l.takenOn[key], key, candidate, 1)
		}
	}
	return l.takenOn[key]
}

// count adds what a candidate has of a queue's on some nodes, or subtracts it.
func (l *shareLimit) count(amounts []int64, key queueOn, candidate *victims.Candidate, sign int64) {
	if key.queue == nil || key.queue == l.search.sources[candidate.Gang].Queue {
		addAmountsOn(amounts, key.nodes, candidate.Members, sign)
	}
}

func (l *shareLimit) Reset() {
	l.taken = nil
	clear(l.takenOn)
}

func (l *shareLimit) Allows(candidate *victims.Candidate) bool {
	s := l.search
	holder := s.holderOf(candidate)
	own := queueOn{holder.Queue, s.contests.nodesWith(s.sources[candidate.Gang].entry)}
	keeps := slices.Clone(l.stayingOn(own))
	for r, amount := range l.takenFrom(own) {
		keeps[r] -= amount
	}
	takenWithIt := slices.Clone(l.takenFrom(queueOn{nodes: own.nodes}))
	addAmountsOn(takenWithIt, own.nodes, candidate.Members, 1)
	return share.MayTake(s.preemptor, holder, s.contests.on(own.nodes, keeps, takenWithIt)) != share.NoCause
}

func (l *shareLimit) Add(candidate *victims.Candidate) {
	l.taken = append(l.taken, candidate)
	for key, amounts := range l.takenOn {
		l.count(amounts, key, candidate, 1)
	}
}
