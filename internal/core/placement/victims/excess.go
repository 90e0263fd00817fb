package victims

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// isLeft reports whether any of an excess is still to be freed.
func isLeft(excess []int64) bool {
	return slices.ContainsFunc(excess, func(amount int64) bool { return amount > 0 })
}

func addToExcess(excess []int64, candidate *Candidate, sign int64) {
	if excess != nil && candidate.SameQueue {
		fit.AddAmounts(excess, candidate.Members, sign)
	}
}

// freesExcess reports whether all candidates up to a tier would.
func (c *chooser) freesExcess(highest Tier) bool {
	excess := slices.Clone(c.Excess)
	for _, alike := range c.sameQueue {
		if alike[0].Tier > highest {
			break
		}
		for _, candidate := range alike {
			addToExcess(excess, candidate, -1)
		}
	}
	return !isLeft(excess)
}

// freedBy is what a candidate, with those of its extras that are still there, would free of its queue's limits.
func (c *chooser) freedBy(candidate *Candidate) []int64 {
	amounts := make([]int64, len(c.Excess))
	addToExcess(amounts, candidate, 1)
	for _, extra := range candidate.extras {
		if !extra.taken {
			addToExcess(amounts, extra, 1)
		}
	}
	return amounts
}

// groupSameQueue lets each domain compare only the first of each kind of candidate.
func (c *chooser) groupSameQueue() {
	type freeing struct {
		*Candidate
		amounts []int64
	}
	var all []freeing
	for _, candidate := range c.Candidates {
		if candidate.SameQueue && c.Excess != nil {
			all = append(all, freeing{candidate, c.freedBy(candidate)})
		}
	}
	byKind := func(a, b freeing) int {
		return cmp.Or(cmp.Compare(a.Tier, b.Tier), slices.Compare(a.amounts, b.amounts))
	}
	slices.SortFunc(all, func(a, b freeing) int { return cmp.Or(byKind(a, b), smallestFirst(a.Candidate, b.Candidate)) })
	for i, f := range all {
		if i == 0 || byKind(all[i-1], f) != 0 {
			c.sameQueue = append(c.sameQueue, nil)
		}
		last := &c.sameQueue[len(c.sameQueue)-1]
		*last = append(*last, f.Candidate)
	}
}

func (s *selection) takeStepsForExcess() {
	if !isLeft(s.excess) {
		return
	}
	var o offers
	for _, alike := range s.sameQueue {
		o.renew(&source{next: func() *step {
			for len(alike) > 0 && !s.isOfUse(alike[0]) {
				alike = alike[1:]
			}
			if len(alike) == 0 {
				return nil
			}
			return s.newStep(alike[:1], s.partOfExcess(alike[0]))
		}})
	}
	for progress := true; progress && isLeft(s.excess); {
		progress = s.takeCheapest(&o) != nil
	}
	s.hasRoom = s.fits()
}

func (s *selection) isOfUse(candidate *Candidate) bool {
	return s.allows(candidate) && s.partOfExcess(candidate) > 0
}

// partOfExcess adds up, over the resources, the fraction of the whole excess that a candidate would still free.
func (s *selection) partOfExcess(candidate *Candidate) (part float64) {
	for r, amount := range s.freedBy(candidate) {
		if s.excess[r] > 0 {
			part += float64(min(amount, s.excess[r])) / float64(s.Excess[r])
		}
	}
	return part
}

// lossBeyondExcess is the tier and size of what would stop, less what the rest of the excess calls for anyway.
func (s *selection) lossBeyondExcess(victims []*Candidate) loss {
	l, left := loss{tier: Leaving}, slices.Clone(s.excess)
	for _, candidate := range withoutImpliedExtras(victims) {
		serving := 0.0
		for r, amount := range s.freedBy(candidate) {
			if amount > 0 {
				serving = max(serving, float64(min(amount, left[r]))/float64(amount))
				left[r] -= amount
			}
		}
		l.size += candidate.Size * (1 - serving)
		if serving == 0 {
			l.tier = max(l.tier, candidate.Tier)
		}
	}
	return l
}
