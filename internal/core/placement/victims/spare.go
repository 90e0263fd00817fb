package victims

import "slices"

// withoutNeedless is spareNeedless for a set that is still booked.
func (c *chooser) withoutNeedless(set []*Candidate, fits func() bool) (needed []*Candidate) {
	c.Capacity.Try(func() {
		for _, candidate := range set {
			c.Capacity.Release(candidate.Members)
		}
		needed = c.spareNeedless(set, fits)
	})
	return needed
}

// spareNeedless books again, last first, each released candidate without which the request still fits and the excess
// is still freed. It returns the rest in their order, which must have each whole gang after its extras.
func (c *chooser) spareNeedless(set []*Candidate, fits func() bool) []*Candidate {
	for {
		needed := c.spareOnce(set, fits)
		// Only under a spread constraint can a candidate that stays make another one needless.
		if len(needed) == len(set) || !c.Request.HasSpread() {
			return needed
		}
		set = needed
	}
}

func (c *chooser) spareOnce(set []*Candidate, fits func() bool) []*Candidate {
	excess := slices.Clone(c.Excess)
	for _, candidate := range set {
		addToExcess(excess, candidate, -1)
	}
	needed := make([]*Candidate, 0, len(set))
	goesWhole := map[*Candidate]bool{}
	for _, candidate := range slices.Backward(set) {
		addToExcess(excess, candidate, 1)
		if !goesWhole[candidate.whole] && !isLeft(excess) && c.fitsBeside(candidate, fits) {
			c.Capacity.Book(candidate.Members)
			continue
		}
		addToExcess(excess, candidate, -1)
		needed = append(needed, candidate)
		if candidate.extras != nil {
			goesWhole[candidate] = true
		}
	}
	slices.Reverse(needed)
	return needed
}

func (c *chooser) fitsBeside(candidate *Candidate, fits func() bool) (result bool) {
	c.Capacity.Try(func() {
		c.Capacity.Book(candidate.Members)
		result = fits()
	})
	return result
}
