package placement

import "slices"

// quota is a reservation within a queue's limits, for the first gang in this
// round that they held back, or for the head of the line. Without one, the queue's small gangs would pass its
// large ones for ever.
type quota struct {
	round int
	gang  *entry
	// due is when the gang will be within the limits, and held is what the queue
	// will hold then, with the gang. They are worked out when first needed.
	due  instant
	held []int64
}

// over is the first resource in which held and a gang's minimum pass the limits, or -1.
func (q *queue) over(held []int64, f *form) int {
	for r, limit := range q.limits {
		if f.asks[r] > 0 && float64(held[r])+f.asks[r] > float64(limit) {
			return r
		}
	}
	return -1
}

// withinLimits reports whether a gang's minimum may start, as far as its queue goes.
func (r *round) withinLimits(g *entry) bool {
	q := g.queue
	if g.replaces() {
		return true
	} else if q.over(q.held, g.form) >= 0 {
		return false
	}
	if !r.hasQuota(q) || inTurn(g, q.quota.gang) < 0 {
		return true
	}
	if q.quota.held == nil {
		q.quota.due, q.quota.held = r.dueWithinLimits(q.quota.gang)
		if f := r.reservation(); f != nil && q.quota.gang == r.head {
			q.quota.due = f.due
		}
	}
	return r.endsBy(g, q.quota.due) || q.over(q.quota.held, g.form) < 0
}

func (e *Engine) hasQuota(q *queue) bool {
	return q.quota.round == e.rounds && q.quota.gang != nil && q.quota.gang.kind != nil
}

// dueWithinLimits is when enough of its queue's gangs will have ended for g to
// start, and what the queue will then hold, with g.
func (e *Engine) dueWithinLimits(g *entry) (due instant, held []int64) {
	due, held = soon, slices.Clone(g.queue.held)
	for _, other := range e.holders {
		if g.queue.over(held, g.form) < 0 {
			break
		}
		if other.queue == g.queue {
			addSeats(held, other.seats, -1)
			due = other.end
		}
	}
	for r, amount := range g.form.asks {
		held[r] += int64(amount)
	}
	return due, held
}

// allowance is how many members of each part the queue's limits leave room for.
func (e *Engine) allowance(g *entry) []int {
	f, q := g.form, g.queue
	if q.limits == nil {
		return f.all
	} else if e.hasQuota(q) {
		return f.least
	}
	want, left := slices.Clone(f.least), make([]int64, len(q.limits))
	for r, limit := range q.limits {
		left[r] = limit - q.held[r] - int64(f.asks[r])
	}
	for part, s := range f.shapes {
		extras := int64(f.all[part] - f.least[part])
		for r, amount := range s.asks {
			if amount > 0 {
				extras = max(0, min(extras, left[r]/amount))
			}
		}
		extras -= extras % int64(max(f.topology.Segment, 1))
		for r, amount := range s.asks {
			left[r] -= extras * amount
		}
		want[part] += int(extras)
	}
	return want
}
