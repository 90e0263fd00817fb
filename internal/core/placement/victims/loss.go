package victims

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// loss is what it costs to preempt a set of candidates.
type loss struct {
	// overdraft is by how many Pods the set breaks budgets.
	overdraft int
	// tier is the highest, and sizeInTier is the part of size that is of that tier.
	tier                   Tier
	size, sizeInTier, work float64
}

// lossOf leaves the overdraft to the caller.
func lossOf(set []*Candidate) loss {
	l := loss{tier: Leaving}
	for _, candidate := range withoutImpliedExtras(set) {
		if candidate.Tier > l.tier {
			l.tier, l.sizeInTier = candidate.Tier, 0
		}
		if candidate.Tier == l.tier {
			l.sizeInTier += candidate.Size
		}
		l.size += candidate.Size
		l.work += candidate.Work
	}
	return l
}

// withoutImpliedExtras drops the extras whose whole gang is in the set, since that counts them already.
func withoutImpliedExtras(set []*Candidate) []*Candidate {
	if !slices.ContainsFunc(set, func(c *Candidate) bool { return c.whole != nil }) {
		return set
	}
	all := sets.New(set...)
	return slices.DeleteFunc(slices.Clone(set), func(c *Candidate) bool { return all.Has(c.whole) })
}

// per divides the loss among the units of what it gains.
func (l loss) per(gain float64) loss {
	l.size /= gain
	l.sizeInTier /= gain
	l.work /= gain
	return l
}

func (l loss) compare(other loss) int {
	return cmp.Or(
		cmp.Compare(l.overdraft, other.overdraft),
		cmp.Compare(l.tier, other.tier),
		compareAmounts(l.size, other.size),
		compareAmounts(l.sizeInTier, other.sizeInTier),
		compareAmounts(l.work, other.work),
	)
}

// tolerance keeps rounding from telling equal amounts apart. It is relative, since a member can be any fraction of a pool.
const tolerance = 1e-9

func compareAmounts(a, b float64) int {
	switch difference := a - b; {
	case math.Abs(difference) <= tolerance*math.Abs(a+b):
		return 0
	case difference < 0:
		return -1
	}
	return 1
}

// smallestFirst, largestFirst and newestFirst each order the candidates of a tier, and put the lower tiers first.
func smallestFirst(a, b *Candidate) int {
	return cmp.Or(cmp.Compare(a.Tier, b.Tier), compareAmounts(a.Size, b.Size), compareAmounts(a.Work, b.Work), a.order-b.order)
}

func largestFirst(a, b *Candidate) int {
	return cmp.Or(cmp.Compare(a.Tier, b.Tier), compareAmounts(b.Size, a.Size), smallestFirst(a, b))
}

func newestFirst(a, b *Candidate) int {
	return cmp.Or(cmp.Compare(a.Tier, b.Tier), compareAmounts(a.Work*b.Size, b.Work*a.Size), smallestFirst(a, b))
}

func sameQueueFirst(a, b *Candidate) int {
	switch {
	case a.SameQueue == b.SameQueue:
		return smallestFirst(a, b)
	case a.SameQueue:
		return -1
	}
	return 1
}
