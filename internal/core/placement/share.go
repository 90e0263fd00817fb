package placement

import (
	"maps"
	"math"
	"slices"
)

// slack keeps rounding from putting a queue on the wrong side of its share.
const slack = 1e-9

// fairCost is the cost up to which a queue is owed room.
//
// It depends on what queues want, not on who holds it, so a preemption does not
// move it. Since only a queue that stays within it may preempt for fair share, and
// only from queues above theirs, no victim can take its room back.
func (e *Engine) fairCost(q *queue) float64 {
	e.fairSum()
	return q.fair * (1 + slack)
}

func (e *Engine) overShare(q *queue) bool { return q.cost > e.fairCost(q) }

// owed reports whether a queue would stay within its fair share with a gang's minimum.
func (e *Engine) owed(q *queue, f *form) bool {
	most := e.fairCost(q) * q.weight
	for r, total := range e.total {
		if total > 0 && (float64(q.held[r])+f.asks[r])/total > most {
			return false
		}
	}
	return true
}

// fairSum brings every queue's fair cost up to date. The sum shows when one has changed.
func (e *Engine) fairSum() float64 { return e.fair.at(e.version, e.shareOut) }

// demand is what a queue wants in all, as fractions of the pool.
type demand struct {
	queue *queue
	cost  float64
	// rate is how much of each resource it takes as its cost rises by 1.
	rate []float64
}

func (e *Engine) demand(q *queue) demand {
	d, part := demand{queue: q, rate: make([]float64, len(e.total))}, 1.0
	for r, limit := range q.limits { // it cannot want what it may not have
		if q.wanted[r] > 0 {
			part = min(part, max(0, float64(limit-q.held[r]))/q.wanted[r])
		}
	}
	for r, total := range e.total {
		if total > 0 {
			d.rate[r] = (float64(q.held[r]) + part*q.wanted[r]) / total
		}
	}
	d.cost = slices.Max(d.rate) / q.weight
	for r := range d.rate {
		d.rate[r] /= max(d.cost, slack)
	}
	return d
}

// shareOut is dominant-resource fairness: all queues' costs rise together, and each
// stops when it has what it wants, or a resource that it uses has run out.
func (e *Engine) shareOut() (sum float64) {
	var rising []demand
	for _, name := range slices.Sorted(maps.Keys(e.queues)) {
		rising = append(rising, e.demand(e.queues[name]))
	}
	left, rate := slices.Repeat([]float64{1}, len(e.total)), make([]float64, len(e.total))
	for r, total := range e.total { // what occupants hold is not there to be shared
		if total > 0 {
			left[r] = max(0, 1-float64(e.occupied[r])/total)
		}
	}
	for cost := 0.0; len(rising) > 0; {
		clear(rate)
		step := math.Inf(1)
		for _, d := range rising {
			step = min(step, d.cost-cost)
			for r := range rate {
				rate[r] += d.rate[r]
			}
		}
		for r := range rate {
			if rate[r] > 0 {
				step = min(step, left[r]/rate[r])
			}
		}
		for r := range rate {
			left[r] -= step * rate[r]
		}
		cost += step
		rising = slices.DeleteFunc(rising, func(d demand) bool {
			stops := d.cost <= cost*(1+slack)
			for r := range left {
				stops = stops || d.rate[r] > 0 && left[r] <= slack
			}
			if stops {
				d.queue.fair, sum = cost, sum+cost
			}
			return stops
		})
	}
	return sum
}
