package share

import "math"

// tolerance keeps rounding from putting a queue on the wrong side of its fair share.
const tolerance = 1e-9

// FairCosts has the cost of each queue's fair share.
type FairCosts map[*Queue]float64

// demand is what a queue holds and wants, in all.
type demand struct {
	queue *Queue
	// cost is the queue's cost if it had all of its demand.
	cost float64
	// rate is the fraction of each resource that the queue takes as its cost rises by 1.
	rate []float64
}

func (a *Account) demand(q *Queue, wanted []float64) demand {
	// A queue cannot want what its limits do not let it have.
	allowed := 1.0
	for r, amount := range wanted {
		if q.HasLimits() && amount > 0 {
			allowed = min(allowed, max(0, float64(q.limits[r]-q.held[r]))/amount)
		}
	}
	d := demand{queue: q, rate: make([]float64, len(a.total))}
	for r, held := range a.Held(q) {
		amount := float64(held)
		if wanted != nil {
			amount += allowed * wanted[r]
		}
		if a.total[r] > 0 {
			d.rate[r] = amount / a.total[r]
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

// Divide shares amounts out by dominant-resource fairness, among what the queues hold in the account and what they want there.
// All queues' costs rise together, and each stops when the queue has what it wants, or a resource that it uses has run out.
//
// For example, three queues of equal weight want 10, 100 and 100 of 100 GPUs. Their fair shares are 10, 45 and 45.
func (a *Account) Divide(amounts []float64, wanted map[*Queue][]float64) FairCosts {
	var rising []demand
	for _, q := range a.queues.all {
		rising = append(rising, a.demand(q, wanted[q]))
	}
	left := make([]float64, len(a.total))
	for r, total := range a.total {
		if total > 0 {
			left[r] = max(0, amounts[r]/total)
		}
	}
	fair := FairCosts{}
	for cost := 0.0; len(rising) > 0; {
		cost += takeNextStep(rising, cost, left)
		unfinished := rising[:0]
		for _, d := range rising {
			if d.isFinished(cost, left) {
				fair[d.queue] = cost
			} else {
				unfinished = append(unfinished, d)
			}
		}
		rising = unfinished
	}
	return fair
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
