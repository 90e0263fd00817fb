package share

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// tolerance keeps rounding from putting a queue on the wrong side of its fair share.
const tolerance = 1e-9

// Share is the fraction of the pool that the queue holds, and its fair share.
func (q *Queue) Share() model.QueueShare {
	q.queues.refreshFairCosts()
	return model.QueueShare{Held: q.cost * q.weight, Fair: q.fairCost * q.weight}
}

// IsOverShare reports whether the queue would be over its fair share if it held the given amounts.
func (q *Queue) IsOverShare(held []int64) bool {
	q.queues.refreshFairCosts()
	return q.queues.dominantShare(held)/q.weight > q.fairCost*(1+tolerance)
}

// isOwed reports whether the queue would stay within its fair share if it also held a gang's minimum.
func (q *Queue) isOwed(minimum []float64) bool {
	q.queues.refreshFairCosts()
	fairShare := q.fairCost * (1 + tolerance) * q.weight
	for r, total := range q.queues.total {
		if total > 0 && (float64(q.held[r])+minimum[r])/total > fairShare {
			return false
		}
	}
	return true
}

// FairChecksum is the sum of the fair costs. A result that depends on the fair shares can be remembered with it,
// but it misses a change that keeps the sum, as when queues of equal weight divide a full pool differently.
func (qs *Queues) FairChecksum() float64 {
	qs.refreshFairCosts()
	return qs.fairCostSum
}

func (qs *Queues) refreshFairCosts() {
	if qs.fairAt != qs.revision {
		qs.shareOut()
		qs.fairAt = qs.revision
	}
}

// demand is what a queue holds and wants, in all.
type demand struct {
	queue *Queue
	// cost is the queue's cost if it had all of its demand.
	cost float64
	// rate is the fraction of each resource that the queue takes as its cost rises by 1.
	rate []float64
}

func (q *Queue) demand() demand {
	// A queue cannot want what its limits do not let it have.
	allowed := 1.0
	for r, limit := range q.limits {
		if q.wanted[r] > 0 {
			allowed = min(allowed, max(0, float64(limit-q.held[r]))/q.wanted[r])
		}
	}
	d := demand{queue: q, rate: make([]float64, len(q.held))}
	for r, total := range q.queues.total {
		if total > 0 {
			d.rate[r] = (float64(q.held[r]) + allowed*q.wanted[r]) / total
			d.cost = max(d.cost, d.rate[r]/q.weight)
		}
	}
	for r := range d.rate {
		d.rate[r] /= max(d.cost, tolerance)
	}
	return d
}

// isFinished reports whether, at a cost, the queue has all that it wants, or a resource that it uses has run out.
func (d demand) isFinished(cost float64, left []float64) bool {
	for r := range left {
		if d.rate[r] > 0 && left[r] <= tolerance {
			return true
		}
	}
	return d.cost <= cost*(1+tolerance)
}

// shareOut sets each queue's fair cost by dominant-resource fairness. All queues' costs rise together, and each
// stops when the queue has what it wants, or a resource that it uses has run out.
//
// For example, three queues of equal weight want 10, 100 and 100 of 100 GPUs. Their fair shares are 10, 45 and 45.
func (qs *Queues) shareOut() {
	var rising []demand
	for _, q := range qs.all {
		rising = append(rising, q.demand())
	}
	left := slices.Repeat([]float64{1}, len(qs.total))
	for r, total := range qs.total {
		if total > 0 {
			left[r] = max(0, 1-float64(qs.occupied[r])/total)
		}
	}
	qs.fairCostSum = 0
	for cost := 0.0; len(rising) > 0; {
		cost += takeNextStep(rising, cost, left)
		unfinished := rising[:0]
		for _, d := range rising {
			if d.isFinished(cost, left) {
				d.queue.fairCost = cost
				qs.fairCostSum += cost
			} else {
				unfinished = append(unfinished, d)
			}
		}
		rising = unfinished
	}
}

// takeNextStep returns how far the queues' common cost can rise before one queue has all that it wants, or a resource
// runs out. left is the fraction of each resource that is not yet shared out, and the step's use is subtracted from it.
func takeNextStep(rising []demand, cost float64, left []float64) (step float64) {
	step = math.Inf(1)
	totalRate := make([]float64, len(left))
	for _, d := range rising {
		step = min(step, d.cost-cost)
		for r := range totalRate {
			totalRate[r] += d.rate[r]
		}
	}
	for r := range totalRate {
		if totalRate[r] > 0 {
			step = min(step, left[r]/totalRate[r])
		}
	}
	for r := range totalRate {
		left[r] -= step * totalRate[r]
	}
	return step
}
