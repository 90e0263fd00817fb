package victims

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// selection is one attempt to make room in one domain. It lives inside one Try.
type selection struct {
	*chooser
	domain fit.Domain
	taken  []*Candidate
	// deferred are the candidates that would have broken a budget at their turn.
	deferred []*Candidate
	budgets  budgetAccount
	fits     bool
}

// takeInOrder takes candidates until the request fits in the domain, and then spares those that it can do without.
// A candidate that would break a budget is deferred until no other is left. It returns nil if all are not enough.
func (c *chooser) takeInOrder(ranked []*Candidate, d fit.Domain) (needed, deferred []*Candidate) {
	if len(ranked) == 0 {
		return nil, nil
	}
	if c.Limit != nil {
		c.Limit.Reset()
	}
	s := selection{chooser: c, domain: d}
	c.Capacity.Try(func() {
		s.takeWithinBudgets(ranked)
		s.takeDeferred()
		if s.fits {
			needed, deferred = s.spareNeedless(), s.deferred
		}
	})
	return needed, deferred
}

func (s *selection) takeWithinBudgets(ranked []*Candidate) {
	for _, candidate := range ranked {
		if s.fits {
			return
		}
		if !s.limitAllows(candidate) {
			continue
		}
		if s.budgets.allows(candidate, s.Earlier) {
			s.budgets.add(candidate)
			s.take(candidate)
		} else {
			s.deferred = append(s.deferred, candidate)
		}
	}
}

func (s *selection) takeDeferred() {
	for _, candidate := range s.deferred {
		if !s.fits && s.limitAllows(candidate) {
			s.take(candidate)
		}
	}
}

func (s *selection) limitAllows(candidate *Candidate) bool {
	return !candidate.Limited || s.Limit.Allows(candidate)
}

func (s *selection) take(candidate *Candidate) {
	if candidate.Limited {
		s.Limit.Add(candidate)
	}
	s.Capacity.Release(candidate.Members)
	s.taken = append(s.taken, candidate)
	s.fits = s.search.FitsIn(s.domain)
}

// spareNeedless gives back, last first, each taken candidate without which the request still fits. It returns the rest.
func (s *selection) spareNeedless() (needed []*Candidate) {
	// Extras were taken before whole gangs, so by an extra's turn it is known whether its gang goes.
	goesWhole := map[int]bool{}
	for _, candidate := range slices.Backward(s.taken) {
		if !goesWhole[candidate.Gang] && s.fitsBeside(candidate) {
			s.Capacity.Book(candidate.Members)
			continue
		}
		needed = append(needed, candidate)
		if candidate.Rank == WholeGang {
			goesWhole[candidate.Gang] = true
		}
	}
	return needed
}

func (s *selection) fitsBeside(candidate *Candidate) (fits bool) {
	s.Capacity.Try(func() {
		s.Capacity.Book(candidate.Members)
		fits = s.search.FitsIn(s.domain)
	})
	return fits
}
