package victims

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// WholeGang is the rank of the candidate that stands for a gang's needed members.
const WholeGang = -1

// Tier ranks kinds of loss, the least first. The tier of a whole gang is the value of its priority class.
type Tier int64

// The tiers below those of whole gangs.
const (
	// Leaving is for members that are going anyway.
	Leaving Tier = math.MinInt64 + iota
	// Extra is for a member that its gang can do without.
	Extra
)

// Candidate is what can be preempted in one piece.
type Candidate struct {
	// Gang tells the candidates of different gangs apart.
	Gang int
	// Rank is that of the one member, or WholeGang.
	Rank int
	// Members have the room that would be freed. The extras of a whole gang are candidates of their own.
	Members []fit.Member
	Tier    Tier
	// Size is how much work would stop, as a fraction of the pool.
	Size float64
	// Pods are those that would stop and that some budget covers. A whole gang lists its extras too.
	Pods []Pod
	// Limited says that the problem's limit must allow this candidate.
	Limited bool

	// price is the least loss for each member of room gained on any of the candidate's nodes, and node is that node.
	price float64
	node  *fit.Node
}

// Limit bounds which candidates may be taken together.
type Limit interface {
	// Reset begins a new set.
	Reset()
	// Allows reports whether a candidate may be added to the set.
	Allows(*Candidate) bool
	// Add adds a candidate to the set.
	Add(*Candidate)
}

// Problem is a request that does not fit, and the candidates whose room it may have.
type Problem struct {
	// Capacity has the candidates' members booked.
	Capacity *fit.Capacity
	Request  *fit.Request
	// Candidates that are otherwise equal are taken in this order.
	Candidates []*Candidate
	// Limit may be nil if no candidate is limited.
	Limit Limit
	// Earlier has what preemptions under way have taken from the budgets.
	Earlier Disruptions
}

// Choose returns the candidates that must go for the request to fit. It returns nil if no set
// would do, or if the candidates that are leaving anyway are enough.
func Choose(p Problem) []*Candidate {
	c := chooser{Problem: p, search: p.Capacity.Search(p.Request)}
	ranked := c.rank()
	if len(ranked) == 0 {
		return nil
	}
	var best []*Candidate
	for level := range c.search.Levels() {
		best = c.bestInLevel(ranked, level)
		if best != nil {
			break
		}
	}
	if !slices.ContainsFunc(best, func(victim *Candidate) bool { return victim.Tier != Leaving }) {
		return nil
	}
	return best
}

// chooser is one call of Choose.
type chooser struct {
	Problem
	search *fit.Search
}

func (c *chooser) bestInLevel(ranked []*Candidate, level int) (best []*Candidate) {
	byDomain := c.groupByDomain(ranked, level)
	for d := range c.search.Domains(level) {
		found := c.bestInDomain(byDomain[d], d)
		if found != nil && (best == nil || c.losesLess(found, best)) {
			best = found
		}
	}
	return best
}

// groupByDomain lists, for each domain of a level, the candidates that have a member in it or keep the request off one of its nodes.
func (c *chooser) groupByDomain(ranked []*Candidate, level int) map[fit.Domain][]*Candidate {
	byDomain := map[fit.Domain][]*Candidate{}
	var domains []fit.Domain
	for _, candidate := range ranked {
		domains = domains[:0]
		for _, m := range candidate.Members {
			domains = c.search.AppendAffectedDomains(domains, m, level)
		}
		for _, d := range slices.Compact(domains) {
			if list := byDomain[d]; len(list) == 0 || list[len(list)-1] != candidate {
				byDomain[d] = append(list, candidate)
			}
		}
	}
	return byDomain
}

// maxRetries bounds the other orders that are tried when a set breaks a budget.
const maxRetries = 8

// bestInDomain takes the candidates in order, and tries again if that breaks a budget. The first candidates
// may have used the budget up, where one that was deferred would have been enough without them.
func (c *chooser) bestInDomain(ranked []*Candidate, d fit.Domain) []*Candidate {
	best, deferred := c.takeInOrder(ranked, d)
	for _, first := range deferred[:min(len(deferred), maxRetries)] {
		if c.overdraft(best) == 0 {
			break
		}
		others := slices.DeleteFunc(slices.Clone(ranked), func(other *Candidate) bool { return other == first })
		found, _ := c.takeInOrder(slices.Insert(others, 0, first), d)
		if found != nil && c.losesLess(found, best) {
			best = found
		}
	}
	return best
}

// losesLess compares sets by how far they overdraw budgets, then by their highest tier, then by their size.
func (c *chooser) losesLess(a, b []*Candidate) bool {
	if overA, overB := c.overdraft(a), c.overdraft(b); overA != overB {
		return overA < overB
	}
	tierA, sizeA := loss(a)
	tierB, sizeB := loss(b)
	if tierA != tierB {
		return tierA < tierB
	}
	return sizeA < sizeB-tolerance
}

// tolerance keeps rounding from telling equal sizes apart.
const tolerance = 1e-9

func loss(set []*Candidate) (highest Tier, size float64) {
	highest = Leaving
	for _, candidate := range set {
		highest = max(highest, candidate.Tier)
		size += candidate.Size
	}
	return highest, size
}

// overdraft is by how many Pods a set breaks budgets.
func (c *chooser) overdraft(set []*Candidate) (pods int) {
	for budget, taken := range DisruptionsOf(set) {
		pods += min(taken, max(0, c.Earlier[budget]+taken-budget.spec.Allowed))
	}
	return pods
}
