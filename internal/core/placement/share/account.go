package share

import (
	"cmp"
	"slices"
)

// Account is what each queue holds of some part of the pool.
type Account struct {
	queues *Queues
	total  []float64
	// held is by the queue's number, and then by resource.
	held []int64
}

// NewAccount returns an account in which no queue holds anything. total is what that part of the pool has,
// with 0 for a resource that is not contended for. The account reads it each time, so the caller may change its elements.
func (qs *Queues) NewAccount(total []float64) *Account { return &Account{queues: qs, total: total} }

// CopyFrom makes the queues hold what they hold in another account.
func (a *Account) CopyFrom(other *Account) { a.held = slices.Clone(other.held) }

// Add adds amounts to what a queue holds, or subtracts them if sign is -1.
func (a *Account) Add(q *Queue, amounts []int64, sign int64) {
	held := a.Held(q)
	for r, amount := range amounts {
		held[r] += sign * amount
	}
}

// Held is what a queue holds. The caller must not change the result, or keep it.
func (a *Account) Held(q *Queue) []int64 {
	width := len(a.total)
	if missing := (q.number+1)*width - len(a.held); missing > 0 {
		a.held = append(a.held, make([]int64, missing)...)
	}
	return a.held[q.number*width:][:width]
}

// HeldByAll is what the queues hold together.
func (a *Account) HeldByAll() []float64 {
	sum := make([]float64, len(a.total))
	for i, amount := range a.held {
		sum[i%len(sum)] += float64(amount)
	}
	return sum
}

// Cost is the largest fraction of any one resource that a queue holds, divided by its weight.
func (a *Account) Cost(q *Queue) float64 { return a.costWith(q, a.Held(q), nil) }

// costWith is what a queue's cost would be if it held the sum of two amounts. The second may be nil.
func (a *Account) costWith(q *Queue, held []int64, more []float64) float64 {
	fraction := 0.0
	for r, total := range a.total {
		amount := float64(held[r])
		if more != nil {
			amount += more[r]
		}
		if total > 0 {
			fraction = max(fraction, amount/total)
		}
	}
	return fraction / q.weight
}

// CompareCosts orders two costs, and takes those that differ only by rounding to be equal.
//
// A gang's own size is not added to its queue's cost, unlike in Armada. If it were, a large gang would
// stay behind any stream of small ones from another queue.
func CompareCosts(a, b float64) int {
	if a <= b*(1+tolerance) && b <= a*(1+tolerance) {
		return 0
	}
	return cmp.Compare(a, b)
}

// Contest is how a preemptor's queue and a holder's stand on the nodes that both gangs can use.
type Contest struct {
	Account *Account
	// Fair is the result of [Account.Divide]. If it is nil, the contest says only whether a fair share might be a cause.
	Fair FairCosts
	// FairWithoutFragments leaves out the idle room that is too little for a member of the preemptor. The holder is judged by this,
	// or a queue that took a part of every node would never be over its share.
	FairWithoutFragments FairCosts
	// HolderKeeps is what the holder's queue holds there, less any victims that have been chosen from it already.
	HolderKeeps []int64
	// PreemptorAdds is what the preemptor would add there to what its queue holds.
	PreemptorAdds []float64
}

// favours reports whether the holder's queue is over its fair share, and the preemptor's will stay within its own.
// The preemptor's must also end with a lower cost than the holder's has now, so that room never passes back and forth.
func (c *Contest) favours(preemptor, holder *Queue) bool {
	after := c.Account.costWith(preemptor, c.Account.Held(preemptor), c.PreemptorAdds)
	before := c.Account.costWith(holder, c.HolderKeeps, nil)
	if CompareCosts(after, before) >= 0 {
		return false
	}
	return c.Fair == nil || (CompareCosts(before, c.FairWithoutFragments[holder]) > 0 && CompareCosts(after, c.Fair[preemptor]) <= 0)
}
