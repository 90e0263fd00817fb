package share

import (
	"cmp"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Gang is what the order of the line depends on.
type Gang struct {
	ID    string
	Queue *Queue
	Class model.PriorityClass
	// Priority is Armada's: within a queue and class, lower goes first.
	Priority float64
	Arrival  uint64
	// Joiner numbers a gang's joiners from 1. It is 0 for the gang itself.
	Joiner int
	// Replacement marks a joiner without which its gang is below its minimum.
	Replacement bool
}

// Compare is the order of the line. It is [CompareInQueue], except that within a class the queue with the lower cost goes first.
//
// The gang's own size is not added to its queue's cost, unlike in Armada. If it were, a large gang would
// stay behind any stream of small ones from another queue.
func (qs *Queues) Compare(a, b *Gang) int {
	queuesCompete := a.Queue != b.Queue && a.Class.Value == b.Class.Value && !a.Replacement && !b.Replacement
	if queuesCompete {
		if order := cmp.Compare(qs.costInLine(a.Queue), qs.costInLine(b.Queue)); order != 0 {
			return order
		}
	}
	return CompareInQueue(a, b)
}

// CompareInQueue orders the gangs of one queue.
func CompareInQueue(a, b *Gang) int {
	switch {
	case a.Replacement && !b.Replacement: // the rest of its gang idles without it
		return -1
	case b.Replacement && !a.Replacement:
		return 1
	case a.Class.Value != b.Class.Value:
		return cmp.Compare(b.Class.Value, a.Class.Value)
	case a.Priority != b.Priority:
		return cmp.Compare(a.Priority, b.Priority)
	}
	return CompareArrival(a, b)
}

// CompareArrival puts the earlier gang first. The gangs of one file arrive together, and have ids in the file's order.
func CompareArrival(a, b *Gang) int {
	if a.Arrival != b.Arrival {
		return cmp.Compare(a.Arrival, b.Arrival)
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Joiner, b.Joiner))
}

// SetHead says that the line has a new head, in the given queue, or none if that is nil. The new head is not protected yet.
func (qs *Queues) SetHead(q *Queue) {
	qs.head = q
	qs.headProtected = false
	qs.resetExtremes()
}

func (qs *Queues) resetExtremes() {
	for _, q := range qs.all {
		q.highestCost = q.cost
		q.lowestCost = q.cost
	}
}

// ProtectHead keeps the head from being passed just because room is being left idle for it.
// Until the next [Queues.SetHead], other queues are ordered by their highest cost since this head was chosen,
// and the head's queue by its lowest.
//
// For example, queue a holds 3 of 8 nodes, and its gang, the head, needs 4 more. Queue b holds the other 5.
// Once three of b's one-node gangs have ended, b holds less than a, so its next gang would go first and
// take a node back. That could go on for ever. So b goes on counting as holding 5.
func (qs *Queues) ProtectHead() { qs.headProtected = qs.head != nil }

// HeadIsProtected reports whether [Queues.ProtectHead] is in force.
func (qs *Queues) HeadIsProtected() bool { return qs.headProtected }

func (qs *Queues) costInLine(q *Queue) float64 {
	switch {
	case !qs.headProtected:
		return q.cost
	case q == qs.head:
		return q.lowestCost
	}
	return q.highestCost
}
