package victims

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// chooser is one call of Choose. It tries each domain, and keeps the set that loses least.
type chooser struct {
	Problem
	search *fit.Search
	// tiers are those of the candidates, the lowest first, from the first that is enough for the excess.
	tiers []Tier
	// held are the nodes on which some candidate has a member.
	held []*node
	// sameQueue has the candidates that count towards the excess, in lists of those that differ only in their work.
	sameQueue [][]*Candidate
}

// scope is where room is to be made.
type scope struct {
	domain fit.Domain
	// candidates have a member on one of the nodes, or keep the request off one.
	candidates []*Candidate
	nodes      []*node
	fits       func() bool
}

func newChooser(p Problem) *chooser {
	c := &chooser{Problem: p, search: p.Capacity.Search(p.Request)}
	if !isLeft(c.Excess) {
		c.Excess = nil
	}
	for i, candidate := range c.Candidates {
		candidate.order, candidate.extras, candidate.whole = i, nil, nil
		if at, known := slices.BinarySearch(c.tiers, candidate.Tier); !known {
			c.tiers = slices.Insert(c.tiers, at, candidate.Tier)
		}
	}
	c.linkExtras()
	c.groupSameQueue()
	c.tiers = slices.DeleteFunc(c.tiers, func(tier Tier) bool { return !c.freesExcess(tier) })
	return c
}

func (c *chooser) linkExtras() {
	extras := map[int][]*Candidate{}
	for _, candidate := range c.Candidates {
		if candidate.Rank != WholeGang {
			extras[candidate.Gang] = append(extras[candidate.Gang], candidate)
		}
	}
	for _, candidate := range c.Candidates {
		if candidate.Rank != WholeGang {
			continue
		}
		candidate.extras = extras[candidate.Gang]
		for _, extra := range candidate.extras {
			extra.whole = candidate
		}
	}
}

func (c *chooser) choose() []*Candidate {
	leaving := slices.DeleteFunc(slices.Clone(c.Candidates), func(candidate *Candidate) bool { return candidate.Tier != Leaving })
	anywhere := &scope{candidates: leaving, fits: c.search.Fits}
	if tiers := c.tiersThatMakeRoom(anywhere); tiers != nil { // only the excess can call for victims
		return c.bestInScope(anywhere, tiers, nil)
	}
	c.groupByNode()
	for level := range c.search.Levels() {
		best := c.bestInLevel(level)
		if best != nil {
			return best
		}
	}
	return nil
}

func (c *chooser) bestInLevel(level int) (best []*Candidate) {
	scopes := c.scopes(level)
	var possible []fit.Domain
	for d := range c.search.Domains(level) {
		if scopes[d] == nil {
			continue
		}
		if tiers := c.tiersThatMakeRoom(scopes[d]); tiers != nil {
			possible = append(possible, d)
			best = c.bestInScope(scopes[d], tiers, best)
		}
	}
	if best == nil || len(possible) == 1 {
		return best
	}
	// Victims with members in several domains may have made room in another than the one that they were chosen for.
	return c.withoutNeedless(best, func() bool { return slices.ContainsFunc(possible, c.search.FitsIn) })
}

// scopes has the domains of a level in which some candidate is in the way.
func (c *chooser) scopes(level int) map[fit.Domain]*scope {
	scopes := map[fit.Domain]*scope{}
	var domains []fit.Domain
	for _, candidate := range c.Candidates {
		domains = domains[:0]
		for _, m := range candidate.Members {
			domains = c.search.AppendAffectedDomains(domains, m, level)
		}
		for _, d := range slices.Compact(domains) {
			if scopes[d] == nil {
				scopes[d] = &scope{domain: d, fits: func() bool { return c.search.FitsIn(d) }}
			}
			scopes[d].add(candidate)
		}
	}
	for _, n := range c.held {
		if d, usable := c.search.DomainOf(n.Node, level); usable {
			scopes[d].nodes = append(scopes[d].nodes, n)
		}
	}
	return scopes
}

func (s *scope) add(candidate *Candidate) {
	if last := len(s.candidates) - 1; last < 0 || s.candidates[last] != candidate {
		s.candidates = append(s.candidates, candidate)
	}
}

// tiersThatMakeRoom lists the tiers from the first with which, and all below it, the request would fit. It is nil if there is none.
func (c *chooser) tiersThatMakeRoom(in *scope) (tiers []Tier) {
	c.Capacity.Try(func() {
		for i, tier := range c.tiers {
			for _, candidate := range in.candidates {
				if candidate.Tier == tier || (i == 0 && candidate.Tier < tier) {
					c.Capacity.Release(candidate.Members)
				}
			}
			fits := in.fits()
			if fits {
				tiers = c.tiers[i:]
				return
			}
		}
	})
	return tiers
}

// bestInScope returns the better of best and what it finds. It goes to a higher tier only if a budget or the limit calls for that.
func (c *chooser) bestInScope(in *scope, tiers []Tier, best []*Candidate) []*Candidate {
	for _, tier := range tiers {
		if l := c.loss(best); best != nil && l.overdraft == 0 && l.tier < tier {
			break
		}
		best = c.better(best, c.bestUpTo(tier, in))
	}
	return best
}

// maxRetries bounds the candidates that are each tried first, when a budget or the limit has refused them.
const maxRetries = 8

// bestUpTo takes the cheapest steps, and tries again in other orders where those may have led astray.
func (c *chooser) bestUpTo(highest Tier, in *scope) []*Candidate {

	s := c.try(attempt{scope: in, highest: highest})
	best := s.result
	if s.passedOver != nil {
		best = c.better(best, c.try(attempt{scope: in, highest: highest, first: s.passedOver}).result)
	}
	isSettled := func() bool { return best != nil && c.loss(best).overdraft == 0 }
	if isSettled() {
		return best
	}
	// The newest candidates may be so scattered that they use a budget or the limit up, where neighbours would not.
	best = c.better(best, c.try(attempt{scope: in, highest: highest, ignoresWork: true}).result)
	// Or the first may have used it up, where one that was refused would have been enough without them.
	for i := 0; i < min(len(s.refused), maxRetries) && !isSettled(); i++ {
		best = c.better(best, c.try(attempt{scope: in, highest: highest, first: s.refused[i : i+1]}).result)
	}
	return best
}

// better returns the set that loses less, or a if they are equal. nil stands for no set.
func (c *chooser) better(a, b []*Candidate) []*Candidate {
	if a == nil || (b != nil && c.loss(b).compare(c.loss(a)) < 0) {
		return b
	}
	return a
}

func (c *chooser) loss(set []*Candidate) loss {
	l := lossOf(set)
	l.overdraft = new(budgetAccount).overdraft(set, c.Earlier)
	return l
}
