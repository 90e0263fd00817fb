package victims

import (
	"cmp"
	"slices"
)

// attempt is the terms on which one set is built.
type attempt struct {
	*scope
	// highest is the highest tier that may be taken.
	highest Tier
	// first are taken before any step.
	first       []*Candidate
	ignoresWork bool
}

// selection is one attempt under way. It lives inside one Try.
type selection struct {
	*chooser
	attempt
	taken   []*Candidate
	budgets budgetAccount
	// mayOverdraw is set once nothing is left to take within the budgets.
	mayOverdraw bool
	hasRoom     bool
	// excess is what is still to be freed.
	excess []int64

	// result is nil if the attempt has failed.
	result []*Candidate
	// passedOver is the first step that was the cheapest, but by its turn gave more than was still needed.
	passedOver []*Candidate
	// refused are candidates that earlier ones left no budget or limit for, the largest first.
	refused []*Candidate
}

// try takes candidates until the request fits and the excess is freed, and then spares those that it can do without.
func (c *chooser) try(a attempt) *selection {
	if c.Limit != nil {
		c.Limit.Reset()
	}
	s := &selection{chooser: c, attempt: a, excess: slices.Clone(c.Excess)}
	c.Capacity.Try(func() {
		s.takeLeaving()
		s.takeAllowed(a.first)
		s.takeEnough()
		withinBudgets := len(s.taken)
		if !s.isEnough() {
			s.findRefused()
			s.mayOverdraw = true
			s.takeEnough()
		}
		if !s.isEnough() {
			return
		}
		// The last are spared first: those that broke a budget, and then the highest tier.
		byTier := func(a, b *Candidate) int { return cmp.Compare(a.Tier, b.Tier) }
		slices.SortStableFunc(s.taken[:withinBudgets], byTier)
		slices.SortStableFunc(s.taken[withinBudgets:], byTier)
		s.result = c.spareNeedless(s.taken, s.fits)
	})
	for _, candidate := range s.taken {
		candidate.taken = false
	}
	return s
}

func (s *selection) isEnough() bool { return s.hasRoom && !isLeft(s.excess) }

func (s *selection) takeLeaving() {
	for _, candidate := range s.candidates {
		if candidate.Tier == Leaving {
			s.take(candidate)
		}
	}
	for _, alike := range s.sameQueue {
		if alike[0].Tier == Leaving {
			s.takeAllowed(alike)
		}
	}
}

// takeEnough makes room first, since the victims that do so may free the excess too.
func (s *selection) takeEnough() {
	s.hasRoom = s.fits()
	s.takeStepsForRoom()
	if !s.hasRoom {
		// No step sees Pods that together keep the request out of a wide domain.
		anyTaken := s.takeOneByOne(func(c *Candidate) bool { return slices.ContainsFunc(c.Members, s.Request.Avoids) })
		if anyTaken {
			s.takeStepsForRoom()
		}
	}
	if !s.hasRoom && s.Request.IsMixed() {
		// Parts that each fit a node alone may still need it cleared to fit together.
		s.takeOneByOne(func(*Candidate) bool { return true })
	}
	s.takeStepsForExcess()
}

// takeOneByOne takes the matching candidates until the request fits, and reports whether it took any.
func (s *selection) takeOneByOne(matches func(*Candidate) bool) bool {
	before := len(s.taken)
	matching := slices.DeleteFunc(slices.Clone(s.candidates), func(c *Candidate) bool { return !matches(c) })
	slices.SortFunc(matching, smallestFirst)
	for _, candidate := range matching {
		if !s.hasRoom && s.allows(candidate) {
			s.take(candidate)
			s.hasRoom = s.fits()
		}
	}
	return len(s.taken) > before
}

func (s *selection) takeAllowed(candidates []*Candidate) {
	for _, candidate := range candidates {
		if s.allows(candidate) {
			s.take(candidate)
		}
	}
}

func (s *selection) allows(candidate *Candidate) bool {
	return s.isOpen(candidate) && (s.mayOverdraw || s.budgets.allows(candidate, s.Earlier))
}

// isOpen reports whether a candidate may be taken, budgets aside.
func (s *selection) isOpen(candidate *Candidate) bool {
	return !candidate.taken && candidate.Tier <= s.highest && (!candidate.Limited || s.Limit.Allows(candidate))
}

// take puts a whole gang's extras before it, so that by their turn to be spared it is known whether the gang goes.
func (s *selection) take(candidate *Candidate) {
	for _, extra := range candidate.extras {
		if !extra.taken {
			s.take(extra)
		}
	}
	if candidate.Limited {
		s.Limit.Add(candidate)
	}
	s.budgets.add(candidate)
	s.Capacity.Release(candidate.Members)
	addToExcess(s.excess, candidate, -1)
	candidate.taken = true
	s.taken = append(s.taken, candidate)
}

// findRefused leaves out those that would be refused at any turn, and those that the limit would take no better than the first.
func (s *selection) findRefused() {
	firstLimited := slices.IndexFunc(s.taken, func(c *Candidate) bool { return c.Limited })
	for _, c := range s.candidates {
		if c.taken || c.Tier > s.highest || !new(budgetAccount).allows(c, s.Earlier) {
			continue
		}
		isLarger := firstLimited >= 0 && compareAmounts(c.Size, s.taken[firstLimited].Size) > 0
		if !s.budgets.allows(c, s.Earlier) || (isLarger && !s.isOpen(c)) {
			s.refused = append(s.refused, c)
		}
	}
	slices.SortFunc(s.refused, func(a, b *Candidate) int { return cmp.Or(compareAmounts(b.Size, a.Size), smallestFirst(a, b)) })
}
