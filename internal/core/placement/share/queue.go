package share

import (
	"cmp"
	"math"
	"slices"
)

// Queue is one queue's account in a pool. The caller must not change the amounts that its methods return.
type Queue struct {
	queues *Queues
	name   string
	// number counts the pool's queues from 0, in the order in which they were first asked for.
	number int
	weight float64
	// limits is nil if the queue has none. It has noLimit for a resource without one.
	limits []int64

	held []int64
	// heldByLongRunning is the part of held that has no known end.
	heldByLongRunning []int64
	// wanted adds up the minimums of the waiting gangs.
	wanted       []float64
	waitingGangs int

	// revision rises with any change to the fields above.
	revision int
}

const noLimit = math.MaxInt64

// update is the only way in which a queue changes.
func (q *Queue) update(change func()) {
	change()
	q.revision++
}

// Revision rises whenever what the queue holds, wants or may have changes.
func (q *Queue) Revision() int { return q.revision }

func (q *Queue) reset() {
	resources := len(q.queues.resources)
	q.held = make([]int64, resources)
	q.heldByLongRunning = make([]int64, resources)
	q.wanted = make([]float64, resources)
	q.waitingGangs = 0
	q.readSettings()
}

func (q *Queue) readSettings() {
	settings := q.queues.settings[q.name]
	q.weight = cmp.Or(settings.Weight, 1)
	q.limits = nil
	if len(settings.Limits) == 0 {
		return
	}
	for _, resource := range q.queues.resources {
		limit, isSet := settings.Limits[resource]
		if !isSet {
			limit = noLimit
		}
		q.limits = append(q.limits, limit)
	}
}

// Name is the queue's name.
func (q *Queue) Name() string { return q.name }

// Held is what the queue's gangs hold, nominations included.
func (q *Queue) Held() []int64 { return q.held }

// HeldByLongRunning is the part of [Queue.Held] that has no known end.
func (q *Queue) HeldByLongRunning() []int64 { return q.heldByLongRunning }

// AddHeld adds amounts, which may be negative, to what the queue holds. byLongRunning is the part of them that long-running gangs hold.
func (q *Queue) AddHeld(amounts, byLongRunning []int64) {
	q.update(func() {
		for r := range q.held {
			q.held[r] += amounts[r]
			q.heldByLongRunning[r] += byLongRunning[r]
		}
	})
}

// AddWaiting counts more waiting gangs that each need the given minimum, or fewer if gangs is negative.
func (q *Queue) AddWaiting(minimum []float64, gangs int) {
	q.update(func() {
		q.waitingGangs += gangs
		for r, amount := range minimum {
			q.wanted[r] += float64(gangs) * amount
		}
		if q.waitingGangs == 0 {
			clear(q.wanted) // rounding must not leave the queue wanting
		}
	})
}

// HasLimits reports whether any resource is limited.
func (q *Queue) HasLimits() bool { return q.limits != nil }

// IsLimited reports whether one resource is.
func (q *Queue) IsLimited(resource int) bool { return q.HasLimits() && q.limits[resource] != noLimit }

// Limit is the queue's limit for one resource. The queue must have limits.
func (q *Queue) Limit(resource int) int64 { return q.limits[resource] }

// Headroom is how much more the queue may hold. The queue must have limits.
func (q *Queue) Headroom() []int64 {
	headroom := slices.Clone(q.limits)
	for r, held := range q.held {
		headroom[r] -= held
	}
	return headroom
}

// ExceededLimit returns the index of the first resource whose limit a gang's minimum would exceed, if the queue held the given amounts.
// If held is nil, the queue is taken to be empty. A resource that the gang does not need is never exceeded.
func (q *Queue) ExceededLimit(held []int64, minimum []float64) (resourceIndex int, exceeded bool) {
	for r, limit := range q.limits {
		total := minimum[r]
		if held != nil {
			total += float64(held[r])
		}
		if minimum[r] > 0 && total > float64(limit) {
			return r, true
		}
	}
	return 0, false
}

// WithinLimits reports whether [Queue.ExceededLimit] finds nothing.
func (q *Queue) WithinLimits(held []int64, minimum []float64) bool {
	_, exceeded := q.ExceededLimit(held, minimum)
	return !exceeded
}

// Excess is by how much a gang's minimum would put the queue over its limits, by resource. It is nil if it would not.
func (q *Queue) Excess(minimum []float64) (excess []int64) {
	if q.WithinLimits(q.held, minimum) {
		return nil
	}
	excess = make([]int64, len(q.limits))
	for r, limit := range q.limits {
		if minimum[r] > 0 && limit != noLimit {
			excess[r] = max(0, q.held[r]+int64(minimum[r])-limit)
		}
	}
	return excess
}
