package placement

import (
	"cmp"
	"math"
)

// queue is a tenant's part in the pool.
type queue struct {
	name    string
	weight  float64
	limits  []int64 // by resource; nil if it has none
	gangs   int
	line    []*entry  // in turn
	held    []int64   // by resource
	forGood []int64   // the part of that which its services hold
	wanted  []float64 // by its line, by resource
	// cost is its dominant share over its weight, and peak and trough are the
	// extremes of that since the head of the line was chosen.
	cost, peak, trough float64
	fair               float64 // the cost that it is owed; see Engine.fairCost
	quota              quota
}

func (e *Engine) queue(name string) *queue {
	q := e.queues[name]
	if q == nil {
		settings := e.settings.Queues[name]
		q = &queue{name: name, weight: cmp.Or(settings.Weight, 1), wanted: make([]float64, len(e.resources))}
		q.held, q.forGood = make([]int64, len(e.resources)), make([]int64, len(e.resources))
		for r := 0; r < len(e.resources) && len(settings.Limits) > 0; r++ {
			limit, set := settings.Limits[e.resources[r]]
			q.limits = append(q.limits, limit)
			if !set {
				q.limits[r] = math.MaxInt64
			}
		}
		e.queues[name] = q
	}
	return q
}

func (q *queue) join(g *entry) {
	q.line = insert(q.line, g, inTurn)
	for r, amount := range g.form.asks {
		q.wanted[r] += amount
	}
}

func (q *queue) leave(g *entry) {
	q.line = remove(q.line, g, inTurn)
	for r, amount := range g.form.asks {
		q.wanted[r] -= amount
		if len(q.line) == 0 {
			q.wanted[r] = 0 // rounding must not leave it wanting
		}
	}
}

func addSeats(amounts []int64, seats []seat, sign int64) {
	for i := range seats {
		for r, amount := range seats[i].shape.asks {
			amounts[r] += sign * amount
		}
	}
}

func (e *Engine) charge(q *queue, seats []seat, sign int64) {
	addSeats(q.held, seats, sign)
	q.cost = dominant(e.inventory, q.held) / q.weight
	q.peak, q.trough = max(q.peak, q.cost), min(q.trough, q.cost)
}

// standing is the cost by which a queue takes its turn.
//
// While room is being gathered for the head of the line, the other queues' costs
// fall for that very reason. If that let them pass it, it would never start. So
// they stand at their peak, and only a queue that was owed more anyway gets by.
func (e *Engine) standing(q *queue) float64 {
	switch {
	case !e.gathering:
		return q.cost
	case q == e.head.queue:
		return q.trough
	}
	return q.peak
}
